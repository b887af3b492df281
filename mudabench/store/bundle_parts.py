"""A bundle too large for one file: `runs.zip` is written as `runs.1of3.zip` to `runs.3of3.zip`, each a whole bundle."""

import glob
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from mudabench.files import atomic_path
from mudabench.store.bundle import BadBundle, TooLarge, bundle_order, pack, unpack
from mudabench.store.runs import StoredRun

_PART_STEM = re.compile(r"(.*)\.\d+of([1-9]\d*)")


def write_parts(runs: Sequence[StoredRun], destination: Path) -> list[Path]:
    """Replace the bundle of that name, in however many files it was and is. Return the files."""
    contents = list(_packed(sorted(runs, key=bundle_order)))
    files = [destination] if len(contents) == 1 else _part_names(destination, len(contents))
    with ExitStack() as written:
        for file, content in zip(files, contents, strict=True):
            written.enter_context(atomic_path(file)).write_bytes(content)
    for earlier in {destination, *_parts_on_disk(destination)} - set(files):
        earlier.unlink(missing_ok=True)
    return files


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
