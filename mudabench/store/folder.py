"""One run's folder. `run.json` is written last, so its presence means that the rest is whole."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import BaseFileLock, FileLock, Timeout
from numpy.typing import NDArray
from pydantic import ValidationError

from mudabench.errors import MudabenchError
from mudabench.files import PARTIAL_SUFFIX, atomic_path
from mudabench.names import RULES, Rule
from mudabench.store.arrays import ClassIndices, Embeddings, RunArrays
from mudabench.store.record import SCHEMA_VERSION, Curves, Description, RunRecord

RECORD = "run.json"
CURVES = "curves.json"
PREDICTIONS = "predictions.npz"
CONFIDENCES = "confidences.npz"
TARGET = "target.npz"
EMBEDDINGS = "embeddings.npz"
MODEL = "model.safetensors"
CHECKPOINT = "checkpoint.safetensors"


class DamagedRun(MudabenchError):
    """A stored run cannot be read as what it claims to be."""


def parse_record(content: bytes) -> RunRecord:
    """Read the bytes of a `run.json`, and check that its spec still has the recorded hash."""
    try:
        record = RunRecord.model_validate_json(content)
    except ValidationError as error:
        for problem in error.errors():
            if problem["loc"] == ("schema_version",) and problem["type"] == "literal_error":
                raise DamagedRun(
                    f"it has format {problem['input']!r} and this mudabench reads format {SCHEMA_VERSION}; upgrade it"
                ) from error
        first = error.errors()[0]
        raise DamagedRun(f"{'.'.join(map(str, first['loc'])) or RECORD}: {first['msg']}") from error
    if record.spec.digest() != record.spec_hash:
        raise DamagedRun("its settings do not match its hash")
    return record


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def of(cls, results_dir: Path, run_id: str) -> Self:
        return cls(results_dir / "runs" / run_id)

    def lock(self) -> BaseFileLock:
        """The lock held while this run trains. The system releases it when its holder dies."""
        return FileLock(self._lock_path)

    def is_running(self) -> bool:
        if not self._lock_path.exists():  # asking must not create it
            return False
        try:
            with self.lock().acquire(blocking=False):
                return False
        except Timeout:
            return True

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def record(self) -> RunRecord:
        return parse_record((self.path / RECORD).read_bytes())

    def curves(self) -> Curves:
        return Curves.model_validate_json((self.path / CURVES).read_bytes())

    def predictions(self) -> dict[Rule, ClassIndices]:
        return self._by_rule(PREDICTIONS)

    def confidences(self) -> dict[Rule, NDArray[np.floating]]:
        return self._by_rule(CONFIDENCES)

    def labels(self) -> ClassIndices | None:
        with np.load(self.path / TARGET) as arrays:
            labels: ClassIndices | None = arrays.get("labels")
            return labels

    def names(self) -> list[str]:
        with np.load(self.path / TARGET) as arrays:
            return list(json.loads(arrays["names"].tobytes()))

    def embeddings(self) -> Embeddings | None:
        if not self.has(EMBEDDINGS):
            return None
        with np.load(self.path / EMBEDDINGS) as arrays:
            return Embeddings(**arrays)

    def write(
        self,
        record: RunRecord,
        curves: Curves | None = None,
        arrays: RunArrays | None = None,
        model: bytes | None = None,
    ) -> None:
        """Store an outcome in place of any earlier one. A failed run has only its record."""
        (self.path / RECORD).unlink(missing_ok=True)
        if model is not None:
            with atomic_path(self.path / MODEL) as scratch:
                scratch.write_bytes(model)
        if curves is not None:
            with atomic_path(self.path / CURVES) as scratch:
                scratch.write_text(curves.model_dump_json(), encoding="utf-8")
        if arrays is not None:
            self._write_arrays(arrays)
        self._write_record(record)
        if record.status != "crashed":  # a crashed run is retried, from its checkpoint
            (self.path / CHECKPOINT).unlink(missing_ok=True)
        for leftover in self.path.glob(f".*{PARTIAL_SUFFIX}"):
            leftover.unlink()

    def rename(self, names: Sequence[str], description: Description) -> None:
        """Give a finished run its images' and data set's present names, which are no part of its identity."""
        record = self.record()
        if list(names) != self.names():
            with self.lock():
                self._write_target(names, self.labels())
        if description.dataset != record.description.dataset:
            with self.lock():
                self._write_record(record.model_copy(update={"description": description}))

    @property
    def _lock_path(self) -> Path:
        return self.path.parent.parent / "locks" / f"{self.path.name}.lock"

    def _write_record(self, record: RunRecord) -> None:
        with atomic_path(self.path / RECORD) as scratch:
            scratch.write_text(record.model_dump_json(indent=1), encoding="utf-8")

    def _write_target(self, names: Sequence[str], labels: ClassIndices | None) -> None:
        # Names are JSON bytes: a NumPy string array would pad each to the longest, at four bytes a character.
        target: dict[str, NDArray[Any]] = {"names": np.frombuffer(json.dumps(list(names)).encode(), np.uint8)}
        if labels is not None:
            target["labels"] = labels
        self._save(TARGET, target)

    def _write_arrays(self, arrays: RunArrays) -> None:
        self._write_target(arrays.names, arrays.labels)
        self._save(PREDICTIONS, arrays.predictions)
        self._save(CONFIDENCES, arrays.confidences)
        if arrays.embeddings is not None:
            self._save(EMBEDDINGS, vars(arrays.embeddings))

    def _save(self, name: str, arrays: Mapping[Any, Any]) -> None:
        with atomic_path(self.path / name) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, **arrays)

    def _by_rule(self, name: str) -> dict[Rule, NDArray[Any]]:
        with np.load(self.path / name) as arrays:
            return {rule: arrays[rule] for rule in RULES if rule in arrays}
