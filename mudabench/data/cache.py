"""Arrays that are slow to make, kept on disk under a key that names their content."""

import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
from filelock import FileLock
from numpy.typing import DTypeLike, NDArray

from mudabench.errors import MudabenchError
from mudabench.files import PARTIAL_SUFFIX, atomic_path

Fill = Callable[[], Iterable[NDArray[Any]]]


def cache_dir() -> Path:
    return Path(os.environ.get("MUDABENCH_CACHE") or platformdirs.user_cache_dir("mudabench")).expanduser()


def cached_array(key: str, shape: tuple[int, ...], dtype: DTypeLike, fill: Fill) -> NDArray[Any]:
    """A read-only memory map. If it is missing, one process writes it from the blocks of rows that `fill` yields."""
    path = cache_dir() / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.bin"
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize

    def whole() -> bool:
        return path.is_file() and path.stat().st_size == size

    if not whole():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.with_suffix(".lock")):
                if not whole():
                    _write(path, dtype, fill)
        except OSError as error:
            raise MudabenchError(
                f"{size / 2**20:,.0f} MB could not be written to the cache in {path.parent}: "
                f"{error.strerror or error}. Make room there, or set MUDABENCH_CACHE to another folder."
            ) from error
    return np.asarray(np.memmap(path, dtype, mode="r", shape=shape))


def _write(path: Path, dtype: DTypeLike, fill: Fill) -> None:
    for abandoned in path.parent.glob(f".{path.name}.*{PARTIAL_SUFFIX}"):  # by a writer that was killed
        abandoned.unlink()
    # Plain writes: through a memory map, a full disk would kill the process with SIGBUS.
    with atomic_path(path) as scratch, scratch.open("wb") as file:
        for block in fill():
            file.write(np.ascontiguousarray(block, dtype).data)
