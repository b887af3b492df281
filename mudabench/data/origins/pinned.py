"""Checks an origin's files against their pinned checksums, and hands them to their converter."""

import hashlib
import pickle
import shutil
from pathlib import Path

from mudabench.catalog.records.record import GitHubFiles
from mudabench.core.errors import MudabenchError
from mudabench.data.layouts.tree import children, is_clutter
from mudabench.data.origins import converters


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


def clone_commands(origin: GitHubFiles) -> str:
    """Return the shell line that clones an origin at its commit. By default, git on Windows would change line ends."""
    return f"git clone -c core.autocrlf=false {origin.address} && git -C {origin.clone_name} checkout {origin.commit}"


def find_clone(folder: Path, origin: GitHubFiles) -> Path | None:
    """Return the folder, or the one inside its wrappers, that has any of the origin's files under their paths."""
    while not any(matching(folder, pattern) for pattern in origin.files):
        inner, _ = children(folder)
        if len(inner) != 1:
            return None
        folder = inner[0]
    return folder


def check_files(clone: Path, origin: GitHubFiles) -> None:
    """Refuse a clone in which a pinned file is missing or has changed."""
    for pattern, pinned in origin.files.items():
        count = len(matching(clone, pattern))
        if count == 0:
            raise MudabenchError(f"It lacks {pattern}.")
        if checksum(clone, pattern) == pinned:
            continue
        if "*" in pattern:
            raise MudabenchError(
                f"Its {count:,} files {pattern} do not match their pinned checksum, so one of them is changed, "
                "added or missing."
            )
        raise MudabenchError(f"Its file {pattern} does not match the pinned checksum.")


def convert(clone: Path, origin: GitHubFiles, folder: Path) -> None:
    """Fill an empty folder with the data set. The converter sees copies of the pinned files, and no others."""
    copies = folder.with_name("origin") if origin.converter else folder
    for pattern in origin.files:
        for path in matching(clone, pattern):
            copy_file(clone / path, copies / path)
    check_files(copies, origin)
    if origin.converter:
        try:
            getattr(converters, origin.converter)(copies, folder)
        except pickle.UnpicklingError as error:
            raise MudabenchError(f"Its files cannot be converted: {error}.") from error


def copy_file(file: Path, copy: Path) -> None:
    """Copy a file, and make the folders above the copy. `shutil.copyfile` would blame the source for a full disk."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    with file.open("rb") as original, copy.open("wb") as written:
        shutil.copyfileobj(original, written)
