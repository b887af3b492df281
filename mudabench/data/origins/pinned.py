"""Checks an origin's files against their pinned checksums, and hands them to their converter."""

import hashlib
import pickle
import shutil
from pathlib import Path

from mudabench.catalog.records.record import GitHubFiles
from mudabench.core.errors import MudabenchError
from mudabench.data.layouts.tree import children, is_clutter
from mudabench.data.origins import converters

_PRIME = 2**61 - 1


def file_checksum(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def matching(clone: Path, pattern: str) -> list[str]:
    """Return the sorted paths, within a clone, of the files that a path or pattern stands for."""
    paths = [file.relative_to(clone) for file in clone.glob(pattern) if file.is_file()]
    return sorted(path.as_posix() for path in paths if not any(map(is_clutter, path.parts)))


def checksum(clone: Path, pattern: str) -> str:
    """Return the SHA-256 of a file. That of a pattern is the SHA-256 of what `sha256sum` prints for its files."""
    if "*" not in pattern:
        return file_checksum(clone / pattern)
    lines = [f"{file_checksum(clone / path)}  {path}\n" for path in matching(clone, pattern)]
    return hashlib.sha256("".join(lines).encode(errors="surrogateescape")).hexdigest()


def file_sums(clone: Path, pattern: str) -> tuple[int, int]:
    """Return two sums of a pattern's checksums: a plain one, and one in which each is weighted by its file's path.

    If one file changes, the second sum moves by that file's weight times as much as the first. So two numbers are
    enough to name it, where a list of all the checksums would take megabytes.
    """
    numbers = {path: int(file_checksum(clone / path), 16) for path in matching(clone, pattern)}
    plain = sum(numbers.values())
    weighted = sum(_weight(path) * number for path, number in numbers.items())
    return plain % _PRIME, weighted % _PRIME


def _weight(path: str) -> int:
    return int(hashlib.sha256(path.encode(errors="surrogateescape")).hexdigest(), 16)


def _changed_file(clone: Path, pattern: str, pinned_sums: tuple[int, int]) -> str | None:
    """Return the one file that is changed or added. Return None if several are, or if one is missing."""
    plain, weighted = file_sums(clone, pattern)
    plain_change = plain - pinned_sums[0]
    weighted_change = weighted - pinned_sums[1]
    for path in matching(clone, pattern):
        if plain_change and (_weight(path) * plain_change - weighted_change) % _PRIME == 0:
            return path
    return None


def clone_commands(origin: GitHubFiles) -> str:
    """Return the shell line that clones an origin at its commit."""
    return f"git clone {origin.address} && git -C {origin.clone_name} checkout {origin.commit}"


def find_clone(folder: Path, origin: GitHubFiles) -> Path | None:
    """Return the folder, or the one inside its wrappers, that has any of the origin's files under their paths."""
    while not any(matching(folder, pattern) for pattern in origin.files):
        inner, _ = children(folder)
        if len(inner) != 1:
            return None
        folder = inner[0]
    return folder


def has_pinned_file(folder: Path, origin: GitHubFiles) -> bool:
    """Return whether a folder is a clone in which at least one path or pattern has its pinned checksum."""
    clone = find_clone(folder, origin)
    return clone is not None and any(
        matching(clone, pattern) and checksum(clone, pattern) == pinned for pattern, pinned in origin.files.items()
    )


def check_files(clone: Path, origin: GitHubFiles) -> None:
    """Refuse a clone in which a pinned file is missing or has changed."""
    for pattern, pinned in origin.files.items():
        count = len(matching(clone, pattern))
        if count == 0:
            raise MudabenchError(f"It lacks {pattern}.")
        if checksum(clone, pattern) == pinned:
            continue
        if "*" not in pattern:
            raise MudabenchError(f"Its file {pattern} does not match the pinned checksum.")
        if origin.sums and (path := _changed_file(clone, pattern, origin.sums)):
            raise MudabenchError(f"Its file {path} is changed or added, and so does not match the pinned checksum.")
        raise MudabenchError(
            f"Its {count:,} files {pattern} do not match their pinned checksum, so some are changed, added or missing."
        )


def convert(clone: Path, origin: GitHubFiles, folder: Path) -> None:
    """Fill an empty folder with the data set. The converter sees copies of the pinned files, and no others."""
    copies = folder.with_name("origin") if origin.converter else folder
    for pattern, pinned in origin.files.items():
        for path in matching(clone, pattern):
            copy_file(clone / path, copies / path)
            if path == pattern:
                _restore_line_ends(copies / path, pinned)
    check_files(copies, origin)
    if origin.converter:
        try:
            getattr(converters, origin.converter)(copies, folder)
        except pickle.UnpicklingError as error:
            raise MudabenchError(f"Its files cannot be converted: {error}.") from error


def _restore_line_ends(file: Path, pinned: str) -> None:
    """Undo the CRLF line ends that git on Windows writes, if that gives the pinned file."""
    if file_checksum(file) != pinned:
        restored = file.read_bytes().replace(b"\r\n", b"\n")
        if hashlib.sha256(restored).hexdigest() == pinned:
            file.write_bytes(restored)


def copy_file(file: Path, copy: Path) -> None:
    """Copy a file, and make the folders above the copy. `shutil.copyfile` would blame the source for a full disk."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    with file.open("rb") as original, copy.open("wb") as written:
        shutil.copyfileobj(original, written)
