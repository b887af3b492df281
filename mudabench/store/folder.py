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

# The arrays in target.npz other than the samples' names. A reader ignores any that it does not know.
_TARGET_ARRAYS = ("labels", "in_sources", "source_mix", "strangeness")
_STAGING = ".new"  # This subfolder holds a complete outcome until its files have been moved up.
_EARLIER_NAMES = "earlier_names"  # what a run from before format 4 called its samples until they were renamed
_FORMAT_OF_TODAYS_NAMES = 4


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
    """The folder of one run, which may be finished, under way or not yet started."""

    path: Path

    @classmethod
    def of(cls, results_dir: Path, run_id: str) -> Self:
        return cls(results_dir / "runs" / run_id)

    def lock(self) -> BaseFileLock:
        """Return the lock that is held while this run trains. The system releases it when its holder dies."""
        return FileLock(self._lock_path)

    def is_running(self) -> bool:
        """Return whether a process holds the run's lock. This writes nothing, so it works in a read-only folder."""
        return is_locked(self._lock_path)

    def file(self, name: str) -> Path:
        """Return the path of a file of the latest outcome, which may still be in the staging folder."""
        staged = self.path / _STAGING / name
        return staged if staged.exists() else self.path / name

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
        return self._target_array("labels")

    def in_sources(self) -> list[int]:
        """Return the positions of the samples that a source has a copy of. A run of format 1 may not record them."""
        positions = self._target_array("in_sources")
        return [] if positions is None else positions.tolist()

    def checksums(self) -> list[str]:
        """Return each sample's checksum, or an empty list if the run did not record them."""
        return self._short_texts("checksums")

    def feature_checksums(self) -> list[str]:
        return self._short_texts("feature_checksums")

    def ids(self) -> list[str]:
        found = self._target_array("ids")
        return [] if found is None else list(json.loads(found.tobytes()))

    def samples(self) -> SampleNames:
        return SampleNames(
            names=self.names(), ids=self.ids(), checksums=self.checksums(), feature_checksums=self.feature_checksums()
        )

    def earlier_samples(self) -> SampleNames | None:
        """Return the names and checksums that the run gave to sheets before format 4, or None for a newer run."""
        kept = self._target_array(_EARLIER_NAMES)
        if kept is None and self.record().schema_version >= _FORMAT_OF_TODAYS_NAMES:
            return None
        names = self.names() if kept is None else json.loads(kept.tobytes())
        return SampleNames(names=names, checksums=self.feature_checksums() or self.checksums())

    def source_mix(self) -> NDArray[np.floating] | None:
        return self._target_array("source_mix")

    def strangeness(self) -> NDArray[np.floating] | None:
        """Return each sample's novelty score, or None if the method gives none."""
        return self._target_array("strangeness")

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

        All files are first written to a temporary folder. One rename then makes them the outcome, so a full disk or
        a kill at any moment leaves either the earlier outcome or this one, complete.
        """
        self.settle()
        with atomic_folder(self.path / _STAGING) as scratch:
            staging = RunFolder(scratch)
            if model is not None:
                (scratch / MODEL).write_bytes(model)
            if curves is not None:
                (scratch / CURVES).write_text(curves.to_json(), encoding="utf-8")
            if arrays is not None:
                staging._write_arrays(arrays)
            staging._write_record(record)
        if record.status != "crashed":  # A crashed run is retried from its checkpoint.
            self.remove_checkpoints()
        self.settle()

    def checkpoints(self) -> list[Path]:
        """Return the run's checkpoint files. The ceiling has one for each fold."""
        return list(self.path.glob(f"*{CHECKPOINT}"))

    def remove_checkpoints(self) -> None:
        for file in self.checkpoints():
            file.unlink()

    def settle(self) -> None:
        """Move a new outcome's files into place, and clear what a killed writer left. The caller holds the lock."""
        staged = self.path / _STAGING
        if staged.is_dir():
            record_last = sorted(staged.iterdir(), key=lambda file: file.name == RECORD)
            for file in record_last:
                file.replace(self.path / file.name)
            staged.rmdir()
        for leftover in self.path.glob(f".*{PARTIAL_SUFFIX}"):
            if leftover.is_dir():
                shutil.rmtree(leftover)
            else:
                leftover.unlink()

    def update_names(self, samples: SampleNames, description: Description) -> None:
        """Store the present names of a finished run's samples and data set. They are not part of its identity."""
        record = self.record()
        if (self.path / _STAGING).exists():
            with self.lock():
                self.settle()
        if samples != self.samples():
            with self.lock():
                self._write_target(samples, self._other_target_arrays())
        if description.dataset != record.description.dataset:
            with self.lock():
                self._write_record(record.model_copy(update={"description": description}))

    def update_findings(self, in_sources: NDArray[np.integer], leaked: int, findings: tuple[str, ...]) -> None:
        """Store what is now known about a finished run's data. Nothing is written if it has not changed."""
        if in_sources.tolist() != self.in_sources():
            others = self._other_target_arrays()
            with self.lock():
                self._write_target(self.samples(), others | {"in_sources": in_sources})
        record = self.record()
        if (leaked, findings) != (record.leaked, record.findings):
            # If the record kept its old format number, an earlier mudabench would call it damaged instead of newer.
            update = {"leaked": leaked, "findings": findings, "schema_version": NEWEST_FORMAT}
            with self.lock():
                self._write_record(record.model_copy(update=update))

    @property
    def _lock_path(self) -> Path:
        return self.path.parent.parent / "locks" / f"{self.path.name}.lock"

    def _write_record(self, record: RunRecord) -> None:
        with atomic_path(self.file(RECORD)) as scratch:
            scratch.write_text(record.to_json(indent=1), encoding="utf-8")

    def _target_array(self, name: str) -> NDArray[Any] | None:
        with np.load(self.file(TARGET)) as arrays:
            found: NDArray[Any] | None = arrays.get(name)
            return found

    def _other_target_arrays(self) -> dict[str, NDArray[Any] | None]:
        """Return the target's arrays that must outlast a change of its samples' names."""
        kept = {name: self._target_array(name) for name in (*_TARGET_ARRAYS, _EARLIER_NAMES)}
        if kept[_EARLIER_NAMES] is None and self.record().schema_version < _FORMAT_OF_TODAYS_NAMES:
            kept[_EARLIER_NAMES] = self._target_array("names")
        return kept

    def _short_texts(self, name: str) -> list[str]:
        found = self._target_array(name)
        return [] if found is None else found.astype(str).tolist()

    def _write_target(self, samples: SampleNames, others: Mapping[str, NDArray[Any] | None]) -> None:
        target: dict[str, NDArray[Any]] = {}
        for name, texts in (("names", samples.names), ("ids", samples.ids)):
            # They are JSON bytes, since a NumPy string array pads each to the longest, at four bytes a character.
            if texts:
                target[name] = np.frombuffer(json.dumps(texts).encode(), np.uint8)
        for name, checksums in (("checksums", samples.checksums), ("feature_checksums", samples.feature_checksums)):
            if checksums:
                target[name] = np.array(checksums, np.bytes_)
        target |= {name: array for name, array in others.items() if array is not None}
        self._save(TARGET, target)

    def _write_arrays(self, arrays: RunArrays) -> None:
        self._write_target(arrays.samples, {name: getattr(arrays, name) for name in _TARGET_ARRAYS})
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
