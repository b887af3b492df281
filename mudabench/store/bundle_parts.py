"""A bundle too large for one file: `runs.zip` is written as `runs.1of3.zip` to `runs.3of3.zip`, each a whole bundle."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from mudabench.files import atomic_path
from mudabench.store.bundle import BadBundle, TooLarge, bundle_order, pack, unpack
from mudabench.store.runs import StoredRun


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
        found = _parts_on_disk(path)
        count = max(found.values())
        if len(found) != count or set(found) != set(files := _part_names(path, count)):
            raise BadBundle(
                f"{path} was written in {count} parts, and its folder has {', '.join(file.name for file in found)}. "
                "Put all parts, and no others, side by side."
            )
    unpacked = [unpack(file) for file in files]
    return [run for runs, _ in unpacked for run in runs], [line for _, damaged in unpacked for line in damaged]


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
    return [path.with_name(f"{path.stem}.{number}of{count}{path.suffix}") for number in range(1, count + 1)]


def _parts_on_disk(path: Path) -> dict[Path, int]:
    """Each part, with the number of parts that its name gives."""
    pattern = re.compile(rf"{re.escape(path.stem)}\.\d+of([1-9]\d*){re.escape(path.suffix)}")
    candidates = sorted(path.parent.glob(f"{glob.escape(path.stem)}.*"))
    return {file: int(match[1]) for file in candidates if (match := pattern.fullmatch(file.name))}
