"""One run's folder. `run.json` is written last, so its presence means that the rest is whole."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import BaseFileLock, FileLock
from numpy.typing import NDArray
from pydantic import ValidationError

from mudabench.core.errors import MudabenchError
from mudabench.core.files import PARTIAL_SUFFIX, atomic_folder, atomic_path, is_locked
from mudabench.core.names import RuleName
from mudabench.core.options import explain
from mudabench.protocols.metrics import ClassIndices
from mudabench.store.arrays import Embeddings, RunArrays, SampleNames
from mudabench.store.asked import last_asked
from mudabench.store.formats import NEWEST_FORMAT
from mudabench.store.record import Curves, Description, RunRecord

RECORD = "run.json"
CURVES = "curves.json"
PREDICTIONS = "predictions.npz"
CONFIDENCES = "confidences.npz"
TARGET = "target.npz"
EMBEDDINGS = "embeddings.npz"
MODEL = "model.safetensors"
CHECKPOINT = "checkpoint.safetensors"

# A reader passes over any that it does not know.
_BESIDE_NAMES = ("labels", "in_sources", "source_mix", "strangeness")
_EARLIER_NAMES = "earlier_names"  # what a run from before format 4 called its samples until they were renamed
_FORMAT_OF_TODAYS_NAMES = 4
_WAITING = ".new"  # holds a whole outcome until its files have been moved up


class DamagedRun(MudabenchError):
    """A stored run cannot be read as what it claims to be."""


def parse_record(content: bytes) -> RunRecord:
    """Read the bytes of a `run.json`, and check that its spec still has the recorded hash."""
    try:
        record = RunRecord.from_json(content)
    except ValidationError as error:
        raise DamagedRun(explain(error)) from error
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
        """Asking writes nothing, so it works in a read-only folder."""
        return is_locked(self._lock_path)

    def file(self, name: str) -> Path:
        """Where the latest outcome's file of that name lies."""
        waiting = self.path / _WAITING / name
        return waiting if waiting.exists() else self.path / name

    def has(self, name: str) -> bool:
        return self.file(name).is_file()

    def record(self) -> RunRecord:
        return parse_record(self.file(RECORD).read_bytes())

    def curves(self) -> Curves:
        return Curves.model_validate_json(self.file(CURVES).read_bytes())

    def predictions(self) -> dict[RuleName, ClassIndices]:
        return self._by_rule(PREDICTIONS)

    def confidences(self) -> dict[RuleName, NDArray[np.floating]]:
        return self._by_rule(CONFIDENCES)

    def labels(self) -> ClassIndices | None:
        return self._of_target("labels")

    def in_sources(self) -> list[int]:
        """Return the positions of the samples that a source has a copy of. A run of format 1 may not record them."""
        positions = self._of_target("in_sources")
        return [] if positions is None else positions.tolist()

    def checksums(self) -> list[str]:
        """Return an empty list for a run that did not record them."""
        return self._short_texts("checksums")

    def feature_checksums(self) -> list[str]:
        return self._short_texts("feature_checksums")

    def ids(self) -> list[str]:
        found = self._of_target("ids")
        return [] if found is None else list(json.loads(found.tobytes()))

    def samples(self) -> SampleNames:
        return SampleNames(
            names=self.names(), ids=self.ids(), checksums=self.checksums(), feature_checksums=self.feature_checksums()
        )

    def earlier_samples(self) -> SampleNames | None:
        """Return the names and checksums that the run gave to sheets before format 4, or None for a newer run."""
        kept = self._of_target(_EARLIER_NAMES)
        if kept is None and self.record().schema_version >= _FORMAT_OF_TODAYS_NAMES:
            return None
        names = self.names() if kept is None else json.loads(kept.tobytes())
        return SampleNames(names=names, checksums=self.feature_checksums() or self.checksums())

    def source_mix(self) -> NDArray[np.floating] | None:
        return self._of_target("source_mix")

    def strangeness(self) -> NDArray[np.floating] | None:
        return self._of_target("strangeness")

    def asked(self, source_digest: str) -> str | None:
        return last_asked(self.path.parent.parent, source_digest)

    def names(self) -> list[str]:
        with np.load(self.file(TARGET)) as arrays:
            return list(json.loads(arrays["names"].tobytes()))

    def embeddings(self) -> Embeddings | None:
        if not self.has(EMBEDDINGS):
            return None
        with np.load(self.file(EMBEDDINGS)) as arrays:
            return Embeddings(**arrays)

    def write(
        self,
        record: RunRecord,
        curves: Curves | None = None,
        arrays: RunArrays | None = None,
        model: bytes | None = None,
    ) -> None:
        """Store an outcome in place of any earlier one. A failed run has only its record. The caller holds the lock.

        All files are written aside. One rename then makes them the outcome, so a full disk or a kill at any moment
        leaves either the earlier outcome or this one, whole.
        """
        self.settle()
        with atomic_folder(self.path / _WAITING) as scratch:
            aside = RunFolder(scratch)
            if model is not None:
                (scratch / MODEL).write_bytes(model)
            if curves is not None:
                (scratch / CURVES).write_text(curves.to_json(), encoding="utf-8")
            if arrays is not None:
                aside._write_arrays(arrays)
            aside._write_record(record)
        if record.status != "crashed":  # a crashed run is retried, from its checkpoint
            self.remove_checkpoints()
        self.settle()

    def checkpoints(self) -> list[Path]:
        """The ceiling has one for each fold."""
        return list(self.path.glob(f"*{CHECKPOINT}"))

    def remove_checkpoints(self) -> None:
        for file in self.checkpoints():
            file.unlink()

    def settle(self) -> None:
        """Move a new outcome's files into place, and clear what a killed writer left. The caller holds the lock."""
        if (waiting := self.path / _WAITING).is_dir():
            for file in sorted(waiting.iterdir(), key=lambda file: file.name == RECORD):
                file.replace(self.path / file.name)
            waiting.rmdir()
        for leftover in self.path.glob(f".*{PARTIAL_SUFFIX}"):
            if leftover.is_dir():
                shutil.rmtree(leftover)
            else:
                leftover.unlink()

    def update_names(self, samples: SampleNames, description: Description) -> None:
        """Give a finished run its images' and data set's present names, which are no part of its identity."""
        record = self.record()
        if (self.path / _WAITING).exists():
            with self.lock():
                self.settle()
        if samples != self.samples():
            with self.lock():
                self._write_target(samples, self._kept_beside_names())
        if description.dataset != record.description.dataset:
            with self.lock():
                self._write_record(record.model_copy(update={"description": description}))

    def update_findings(self, in_sources: NDArray[np.integer], leaked: int, findings: tuple[str, ...]) -> None:
        """Give a finished run what is now known of its data. A run that has it already is not written to."""
        if in_sources.tolist() != self.in_sources():
            beside = self._kept_beside_names()
            with self.lock():
                self._write_target(self.samples(), beside | {"in_sources": in_sources})
        record = self.record()
        if (leaked, findings) != (record.leaked, record.findings):
            # Under its old number, an earlier version would call the record damaged and not newer.
            update = {"leaked": leaked, "findings": findings, "schema_version": NEWEST_FORMAT}
            with self.lock():
                self._write_record(record.model_copy(update=update))

    @property
    def _lock_path(self) -> Path:
        return self.path.parent.parent / "locks" / f"{self.path.name}.lock"

    def _write_record(self, record: RunRecord) -> None:
        with atomic_path(self.file(RECORD)) as scratch:
            scratch.write_text(record.to_json(indent=1), encoding="utf-8")

    def _of_target(self, name: str) -> NDArray[Any] | None:
        with np.load(self.file(TARGET)) as arrays:
            found: NDArray[Any] | None = arrays.get(name)
            return found

    def _kept_beside_names(self) -> dict[str, NDArray[Any] | None]:
        """Return the target's arrays that must outlast a change of its samples' names."""
        kept = {name: self._of_target(name) for name in (*_BESIDE_NAMES, _EARLIER_NAMES)}
        if kept[_EARLIER_NAMES] is None and self.record().schema_version < _FORMAT_OF_TODAYS_NAMES:
            kept[_EARLIER_NAMES] = self._of_target("names")
        return kept

    def _short_texts(self, name: str) -> list[str]:
        found = self._of_target(name)
        return [] if found is None else found.astype(str).tolist()

    def _write_target(self, samples: SampleNames, beside: Mapping[str, NDArray[Any] | None]) -> None:
        # Names are JSON bytes: a NumPy string array would pad each to the longest, at four bytes a character.
        texts = {"names": samples.names, "ids": samples.ids}
        checksums = {"checksums": samples.checksums, "feature_checksums": samples.feature_checksums}
        target = {
            **{name: np.frombuffer(json.dumps(each).encode(), np.uint8) for name, each in texts.items() if each},
            **{name: np.array(each, np.bytes_) for name, each in checksums.items() if each},
            **beside,
        }
        self._save(TARGET, {name: array for name, array in target.items() if array is not None})

    def _write_arrays(self, arrays: RunArrays) -> None:
        self._write_target(arrays.samples, {name: getattr(arrays, name) for name in _BESIDE_NAMES})
        self._save(PREDICTIONS, arrays.predictions)
        self._save(CONFIDENCES, arrays.confidences)
        if arrays.embeddings is not None:
            self._save(EMBEDDINGS, vars(arrays.embeddings))

    def _save(self, name: str, arrays: Mapping[Any, Any]) -> None:
        with atomic_path(self.file(name)) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, **arrays)

    def _by_rule(self, name: str) -> dict[RuleName, NDArray[Any]]:
        with np.load(self.file(name)) as arrays:
            return dict(arrays)
