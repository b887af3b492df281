"""Writing files so that readers see all or nothing, and asking whether a writer is at work."""

import os
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from mudabench.errors import MudabenchError, UsageError

PARTIAL_SUFFIX = ".partial"


def writable_file(output: str | Path) -> Path:
    if Path(output).is_dir():
        raise UsageError(f"{output} is a folder. Give -o the name of a file.")
    return Path(output)


@contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """Yield a scratch path beside `destination`, which replaces it only if the block succeeds."""
    scratch = _beside(destination)
    try:
        yield scratch
        _flush(scratch)
        scratch.replace(destination)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_folder(destination: Path) -> Iterator[Path]:
    """Yield an empty scratch folder, which becomes `destination` only if the block succeeds."""
    scratch = _beside(destination)
    try:
        scratch.mkdir()
        yield scratch
        for file in scratch.iterdir():
            _flush(file)
        scratch.replace(destination)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _beside(destination: Path) -> Path:
    destination.parent.mkdir(parents=True, exist_ok=True)
    return destination.with_name(f".{destination.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")


def _flush(file: Path) -> None:
    with file.open("rb+") as written:
        os.fsync(written.fileno())


def is_locked(path: Path) -> bool:
    """Whether a `FileLock` is held. This takes the same system lock, but filelock would open the file for writing."""
    try:
        file = path.open("rb")
    except (FileNotFoundError, PermissionError):
        return False
    with file:
        try:
            _try_lock(file)
        except OSError as error:  # any other means that the file system has no locks
            return isinstance(error, BlockingIOError | PermissionError)
    return False


def require_locks(folder: Path, remedy: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as file:
        try:
            _try_lock(file)
        except OSError as error:
            raise MudabenchError(f"The file system of {folder} has no locks ({error.strerror}). {remedy}") from error


def _try_lock(file: IO[bytes]) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
