"""Writing files so that readers see all or nothing, and the locks that show whether a writer is at work."""

import errno
import os
import shutil
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from mudabench.core.errors import MudabenchError

PARTIAL_SUFFIX = ".partial"

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_SCRATCH_PREFIX = ".mudabench-"
_MOST_SECONDS_FOR_A_LOCK = 20


@contextmanager
def naming_failures(destination: str | Path) -> Iterator[None]:
    """Make an error about a lack of disk space name `destination`.

    The system names no file when a write finds no room, and a scratch file's name would mean nothing to a user.
    """
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM and (error.filename is None or PARTIAL_SUFFIX in str(error.filename)):
            raise OSError(error.errno, error.strerror, str(destination)) from error
        raise


@contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """Yield a scratch path beside `destination`, which replaces it only if the block succeeds."""
    scratch = _scratch_beside(destination)
    try:
        with naming_failures(destination):
            yield scratch
            flush(scratch)
            scratch.replace(destination)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def atomic_folder(destination: Path) -> Iterator[Path]:
    """Yield an empty scratch folder, which becomes `destination` only if the block succeeds."""
    scratch = _scratch_beside(destination)
    try:
        with naming_failures(destination):
            scratch.mkdir()
            yield scratch
            for file in scratch.iterdir():
                flush(file)
            scratch.replace(destination)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """Yield an empty hidden folder in `parent`, and clear away those that killed processes left there."""
    parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix=_SCRATCH_PREFIX, suffix=PARTIAL_SUFFIX, dir=parent) as scratch,
        Path(scratch, "lock").open("wb") as lock,
    ):
        # Without locks, a running process's folder cannot be told from a leftover, so all of them stay.
        with suppress(OSError):
            _try_lock(lock, hold=True)
            for other in list(parent.glob(f"{_SCRATCH_PREFIX}*{PARTIAL_SUFFIX}/work")):
                if not is_locked(other.with_name("lock")):
                    shutil.rmtree(other.parent, ignore_errors=True)
        work = Path(scratch, "work")
        work.mkdir()  # It is made only now, so that no folder is cleared away before its lock is held.
        yield work


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Keep other commands out of this block while it runs. The lock is on the folder itself, and so leaves no file.

    The block runs without the lock where folders cannot be locked, or if another program never lets it go.
    """
    with ExitStack() as held:
        if sys.platform != "win32":
            with suppress(OSError):
                descriptor = os.open(folder, os.O_RDONLY)
                held.callback(os.close, descriptor)
                _wait_for_lock(descriptor)
        yield


def _wait_for_lock(descriptor: int) -> None:
    import fcntl

    deadline = time.monotonic() + _MOST_SECONDS_FOR_A_LOCK
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        time.sleep(0.01)


def _scratch_beside(destination: Path) -> Path:
    destination.parent.mkdir(parents=True, exist_ok=True)
    return destination.with_name(f".{destination.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")


def flush(file: Path) -> None:
    """Wait until the file's content is on the disk."""
    with file.open("rb+") as written:
        os.fsync(written.fileno())


def is_locked(path: Path) -> bool:
    """Return whether a `FileLock` is held.

    This tries the system's lock directly, because filelock would open the file for writing.
    """
    try:
        file = path.open("rb")
    except (FileNotFoundError, PermissionError):
        return False
    with file:
        try:
            _try_lock(file)
        except OSError as error:  # Any error but these two means that the file system has no locks.
            return isinstance(error, BlockingIOError | PermissionError)
    return False


def require_locks(folder: Path, remedy: str) -> None:
    """Refuse a folder whose file system has no locks."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as file:
        try:
            _try_lock(file)
        except OSError as error:
            raise MudabenchError(f"The file system of {folder} has no locks ({error.strerror}). {remedy}") from error


def _try_lock(file: IO[bytes], *, hold: bool = False) -> None:
    """Raise `OSError` if the file cannot be locked at once. `hold` keeps others out until the file is closed."""
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        if not hold:
            msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)
    else:
        import fcntl

        fcntl.flock(file, (fcntl.LOCK_EX if hold else fcntl.LOCK_SH) | fcntl.LOCK_NB)
