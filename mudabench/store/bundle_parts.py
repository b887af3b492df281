"""A bundle too large for one file: `runs.zip` is written as `runs.1of3.zip` to `runs.3of3.zip`, each a whole bundle."""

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
    """The place of a bundle, in however many files it was and will be. Making one applies the rule for outputs."""

    def __init__(self, path: Path, inputs: Callable[[], Iterable[Path]], *, force: bool) -> None:
        self._path, self._inputs, self._force = path, inputs, force
        whole = self._claim(path)
        self._is_stream = whole.is_stream
        self._claimed = {path: whole}
        for part in [] if whole.is_stream else _parts_on_disk(path):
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
        write_together(dict(zip(outputs, contents, strict=True)) | dict.fromkeys(outdated))
        for output in outdated:
            log.warning("Removed %s, which this bundle replaces.", output.path)
        for other in sorted(_parts_on_disk(self._path).keys() - files):
            log.warning("Warning: %s is named like a part of %s, but is none. Move it away.", other, self._path)
        return files

    def _claim(self, file: Path) -> Output:
        return claim_output(file, "bundle", inputs=self._inputs(), force=self._force)


def bundle_files(path: Path) -> list[Path]:
    return [path] if path.is_file() else list(_parts_on_disk(path))


def is_bundle(path: Path) -> bool:
    return path.is_file() or (not path.exists() and bool(_parts_on_disk(path)))


def read_parts(path: Path) -> tuple[list[StoredRun], list[str]]:
    """As `unpack`, for a file or for all the parts that were written in its place."""
    files = [path]
    if not path.is_file():
        if fault := _not_whole(path):
            raise BadBundle(fault)
        files = _part_names(path, len(_parts_on_disk(path)))
    unpacked = [unpack(file) for file in files]
    return [run for runs, _ in unpacked for run in runs], [line for _, damaged in unpacked for line in damaged]


def missing_parts(files: Iterable[Path]) -> list[str]:
    """A line on each bundle of which these are only some parts."""
    wholes = {file.with_name(match[1] + file.suffix) for file in files if (match := _PART_STEM.fullmatch(file.stem))}
    return [fault for whole in sorted(wholes) if (fault := _not_whole(whole))]


def _not_whole(path: Path) -> str | None:
    found = _parts_on_disk(path)
    if len(found) == (count := max(found.values())) and set(found) == set(_part_names(path, count)):
        return None
    return (
        f"{path} was written in {count} parts, and its folder has {', '.join(file.name for file in found)}. "
        "Put all parts, and no others, side by side."
    )


def _packed(runs: Sequence[StoredRun]) -> Iterator[bytes]:
    try:
        yield pack(runs)
    except TooLarge as error:
        if len(runs) == 1:
            raise
        each = min(len(runs) - 1, max(1, int(0.9 * len(runs) / error.excess)))
        for start in range(0, len(runs), each):
            yield from _packed(runs[start : start + each])


def _part_names(path: Path, count: int) -> list[Path]:
    return [path.with_name(f"{path.stem}.{number}of{count}{path.suffix or '.zip'}") for number in range(1, count + 1)]


def _parts_on_disk(path: Path) -> dict[Path, int]:
    """Each part, with the number of parts that its name gives."""
    stems = {file: _PART_STEM.fullmatch(file.stem) for file in sorted(path.parent.glob(f"{glob.escape(path.stem)}.*"))}
    return {
        file: int(m[2]) for file, m in stems.items() if m and (m[1], file.suffix) == (path.stem, path.suffix or ".zip")
    }
