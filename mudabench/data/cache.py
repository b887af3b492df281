"""Keeps arrays that are slow to make on disk, each under a key that names its content."""

import functools
import hashlib
import logging
import os
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import platformdirs
from filelock import FileLock
from numpy.typing import DTypeLike, NDArray

from mudabench.core.errors import MudabenchError
from mudabench.core.files import PARTIAL_SUFFIX, atomic_path

Fill = Callable[[], Iterable[NDArray[Any]]]

_CHECKSUM_BYTES = 4  # a CRC-32, which follows the array
_BLOCK_BYTES = 2**20
_TEXT_BYTES = 4096


_only_looking = ContextVar("only_looking", default=False)
_temporary_arrays: ContextVar[dict[str, NDArray[Any]] | None] = ContextVar("temporary_arrays", default=None)


class NotCached(Exception):
    """Raised under `only_looking`, in place of making an array."""


@contextmanager
def only_looking() -> Iterator[None]:
    """Within this context, only check that arrays are cached, and raise `NotCached` if one is not.

    A cluster's login node needs this, since it must neither make the arrays nor read them through.
    """
    token = _only_looking.set(True)
    try:
        yield
    finally:
        _only_looking.reset(token)


@contextmanager
def temporary_cache() -> Iterator[None]:
    """Within this context, leave nothing in the cache.

    This is for data that is not on disk. Arrays go in files with no name, which not even a killed process leaves
    behind.
    """
    token = _temporary_arrays.set({})
    try:
        yield
    finally:
        _temporary_arrays.reset(token)


def cache_dir() -> Path:
    return Path(os.environ.get("MUDABENCH_CACHE") or platformdirs.user_cache_dir("mudabench")).expanduser()


def cached_array(
    key: str, shape: tuple[int, ...], dtype: DTypeLike, fill: Fill, order: Sequence[int] | None = None
) -> NDArray[Any]:
    """Return a cached array as a read-only memory map.

    If it is missing or damaged, one process writes it from the blocks of rows that `fill` yields. If those do not
    come from first to last, `order` has the position of each.
    """
    temporary = _temporary_arrays.get()
    if temporary is None:
        return _kept_array(key, shape, dtype, fill, order)
    if key not in temporary:
        with _explaining_failures(int(np.prod(shape)) * np.dtype(dtype).itemsize):
            cache_dir().mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=cache_dir()) as file:
                _write_rows(file, dtype, fill, order)
                file.flush()
                temporary[key] = np.asarray(np.memmap(file, dtype, mode="r", shape=shape))
    return temporary[key]


def _kept_array(
    key: str, shape: tuple[int, ...], dtype: DTypeLike, fill: Fill, order: Sequence[int] | None = None
) -> NDArray[Any]:
    path = _path(key)
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if _only_looking.get():
        if not (path.is_file() and path.stat().st_size == size + _CHECKSUM_BYTES):
            raise NotCached
    elif not _is_whole(path, size):
        with _explaining_failures(size):
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):
                if not _is_whole(path, size):
                    if path.exists():
                        logging.getLogger(__name__).warning(
                            "Warning: the cache's %s is damaged. Making it again.", path
                        )
                    _write(path, size, dtype, fill, order)
    return np.asarray(np.memmap(path, dtype, mode="r", shape=shape))


@contextmanager
def _explaining_failures(size: int) -> Iterator[None]:
    """Turn a failure to write `size` bytes to the cache into an error with advice."""
    try:
        yield
    except OSError as error:
        raise MudabenchError(
            f"{size / 2**20:,.0f} MB could not be written to the cache in {cache_dir()}: "
            f"{error.strerror or error}. Make room there, or set MUDABENCH_CACHE to another folder."
        ) from error


def cached_text(key: str, make: Callable[[], str]) -> str:
    """Return a short text from the cache, and call `make` only if it is not there."""

    def fill() -> list[NDArray[np.uint8]]:
        return [np.frombuffer(make().encode().ljust(_TEXT_BYTES), np.uint8)]

    return _kept_array(key, (_TEXT_BYTES,), np.uint8, fill).tobytes().decode().rstrip()


def cached_bytes(key: str, size: int, make: Callable[[], bytes]) -> bytes:
    """Return `size` bytes from the cache, and call `make` only if they are not there. They must hold no user's data."""
    return _kept_array(key, (size,), np.uint8, lambda: [np.frombuffer(make(), np.uint8)]).tobytes()


def forget(key: str) -> None:
    _path(key).unlink(missing_ok=True)


def _path(key: str) -> Path:
    return cache_dir() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.bin"


def _is_whole(path: Path, size: int) -> bool:
    """Return whether a cache file has the right size and checksum."""
    if not path.is_file():
        return False
    stat = path.stat()
    return stat.st_size == size + _CHECKSUM_BYTES and _checksum_holds(path, size, (stat.st_ino, stat.st_ctime_ns))


@functools.cache
def _checksum_holds(path: Path, size: int, _version: tuple[int, int]) -> bool:
    """Return whether a file's checksum is right. `_version` makes a process read each version only once."""
    with path.open("rb") as file:
        return _checksum(file, size) == file.read()


def _checksum(file: IO[bytes], size: int) -> bytes:
    """Read a file's first `size` bytes, and return their checksum."""
    file.seek(0)
    checksum = 0
    for start in range(0, size, _BLOCK_BYTES):
        checksum = zlib.crc32(file.read(min(_BLOCK_BYTES, size - start)), checksum)
    return checksum.to_bytes(_CHECKSUM_BYTES)


def _write(path: Path, size: int, dtype: DTypeLike, fill: Fill, order: Sequence[int] | None) -> None:
    for abandoned in path.parent.glob(f".{path.name}.*{PARTIAL_SUFFIX}"):  # left by a writer that was killed
        abandoned.unlink()
    with atomic_path(path) as scratch, scratch.open("w+b") as file:
        _write_rows(file, dtype, fill, order)
        checksum = _checksum(file, size)
        file.seek(0, os.SEEK_END)
        file.write(checksum)


def _write_rows(file: IO[bytes], dtype: DTypeLike, fill: Fill, order: Sequence[int] | None) -> None:
    # These are plain writes because, through a memory map, a full disk would kill the process with SIGBUS.
    blocks = (np.ascontiguousarray(block, dtype) for block in fill())
    if order is None:
        file.writelines(block.data for block in blocks)
        return
    for position, row in zip(order, chain.from_iterable(blocks), strict=True):
        file.seek(position * row.nbytes)
        file.write(row.data)
