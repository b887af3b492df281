"""Bundles in several files. If `runs.zip` would be too large, it is written as `runs.1of3.zip` to `runs.3of3.zip`.

Each part is a whole bundle.
"""

import glob
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from mudabench.core.errors import UsageError
from mudabench.core.outputs import Output, claim_output, is_among, is_unchanged_output, write_together
from mudabench.store.bundle import (
    BadBundle,
    TooLarge,
    bundle_order,
    pack,
    unpack,
)
from mudabench.store.stored_run import StoredRun

log = logging.getLogger(__name__)

_PART_STEM = re.compile(r"(.*)\.\d+of([1-9]\d*)")


class BundleOutput:
    """The file or files that a bundle is written to. Creating one checks that they may be replaced."""

    def __init__(self, path: Path, inputs: Callable[[], Iterable[Path]], *, force: bool) -> None:
        self._path = path
        self._inputs = inputs
        self._force = force
        whole = self._claim(path)
        self._is_stream = whole.is_stream
        self._claimed = {path: whole}
        if whole.is_stream:
            return
        for part in _parts_on_disk(path):
            if is_among(part, inputs()):
                raise UsageError(f"{part} is an input, and a part of {path}. Choose another name for the output.")
            if is_unchanged_output(part, "bundle"):
                self._claimed[part] = self._claim(part)

    def write(self, runs: Sequence[StoredRun]) -> list[Path]:
        """Replace the earlier bundle of this name, and return the files."""
        contents = list(_packed(sorted(runs, key=bundle_order)))
        if len(contents) > 1 and self._is_stream:
            raise UsageError(f"These runs need {len(contents)} files, so {self._path} cannot take them. Name a file.")
        files = [self._path] if len(contents) == 1 else _part_names(self._path, len(contents))
        outputs = [self._claimed.get(file) or self._claim(file) for file in files]
        outdated = [output for file, output in self._claimed.items() if file not in files and file.exists()]
        removals = dict.fromkeys(outdated)
        write_together(dict(zip(outputs, contents, strict=True)) | removals)
        for output in outdated:
            log.warning("Removed %s, which this bundle replaces.", output.path)
        for other in sorted(_parts_on_disk(self._path).keys() - files):
            log.warning("Warning: %s is named like a part of %s, but is none. Move it away.", other, self._path)
        return files

    def _claim(self, file: Path) -> Output:
        return claim_output(file, "bundle", inputs=self._inputs(), force=self._force)


def bundle_files(path: Path) -> list[Path]:
    """Return a bundle's file, or its parts."""
    return [path] if path.is_file() else list(_parts_on_disk(path))


def is_bundle(path: Path) -> bool:
    return path.is_file() or (not path.exists() and bool(_parts_on_disk(path)))


def read_parts(path: Path) -> tuple[list[StoredRun], list[str]]:
    """Unpack a bundle, whether it is one file or was written in parts."""
    files = [path]
    if not path.is_file():
        if fault := _fault_of_parts(path):
            raise BadBundle(fault)
        files = _part_names(path, len(_parts_on_disk(path)))
    runs: list[StoredRun] = []
    damaged: list[str] = []
    for file in files:
        part_runs, part_damaged = unpack(file)
        runs += part_runs
        damaged += part_damaged
    return runs, damaged


def missing_parts(files: Iterable[Path]) -> list[str]:
    """Return a message for each bundle that these files are parts of, if its set of parts is incomplete."""
    bundles = set()
    for file in files:
        if match := _PART_STEM.fullmatch(file.stem):
            bundles.add(file.with_name(match[1] + file.suffix))
    faults = map(_fault_of_parts, sorted(bundles))
    return [fault for fault in faults if fault]


def _fault_of_parts(path: Path) -> str | None:
    """Describe what is wrong with a bundle's set of parts, or return None if it is complete."""
    found = _parts_on_disk(path)
    count = max(found.values())
    if len(found) == count and set(found) == set(_part_names(path, count)):
        return None
    return (
        f"{path} was written in {count} parts, and its folder has {', '.join(file.name for file in found)}. "
        "Put all parts, and no others, side by side."
    )


def _packed(runs: Sequence[StoredRun]) -> Iterator[bytes]:
    """Yield the runs as one zip, or as several if they do not fit in one."""
    try:
        yield pack(runs)
    except TooLarge as error:
        if len(runs) == 1:
            raise
        fitting = int(0.9 * len(runs) / error.excess)  # A tenth is spare, since runs differ in size.
        per_part = min(len(runs) - 1, max(1, fitting))
        for start in range(0, len(runs), per_part):
            yield from _packed(runs[start : start + per_part])


def _part_names(path: Path, count: int) -> list[Path]:
    return [path.with_name(f"{path.stem}.{number}of{count}{path.suffix or '.zip'}") for number in range(1, count + 1)]


def _parts_on_disk(path: Path) -> dict[Path, int]:
    """Return each part of a bundle that exists, with the number of parts that its name gives."""
    parts = {}
    for file in sorted(path.parent.glob(f"{glob.escape(path.stem)}.*")):
        match = _PART_STEM.fullmatch(file.stem)
        if match and match[1] == path.stem and file.suffix == (path.suffix or ".zip"):
            parts[file] = int(match[2])
    return parts
