"""The two kinds of samples, image files and rows of an array, and putting them in the order of their content."""

import hashlib
import itertools
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mudabench.data.cache import cached_array
from mudabench.data.dataset import Samples
from mudabench.data.images import MOST_FILE_BYTES, BadImage, decode, resized
from mudabench.errors import MudabenchError

_Result = TypeVar("_Result")

_BLOCK = 64
_THREADS = min(16, os.cpu_count() or 1)  # Pillow and hashlib release the interpreter's lock


def _in_blocks(work: Callable[[int], _Result], count: int) -> Iterator[list[_Result]]:
    """`work` on 0 to count − 1, a block at a time, so that memory does not grow with the count."""
    with ThreadPoolExecutor(_THREADS) as threads:
        for start in range(0, count, _BLOCK):
            with warnings.catch_warnings(action="ignore"):  # Pillow's, on large images and odd EXIF data
                block = list(threads.map(work, range(start, min(start + _BLOCK, count))))
            yield block


def _resized_cache(samples: Samples, side: int, image: Callable[[int], Image.Image]) -> NDArray[Any]:
    return cached_array(
        f"pixels {samples.fingerprint} {side}",
        (len(samples), side, side, 3),
        np.uint8,
        lambda: map(np.stack, _in_blocks(lambda row: resized(image(row), side), len(samples))),
    )


class ImageFiles(Samples):
    def __init__(self, names: Sequence[str], digests: Sequence[bytes], paths: Sequence[Path]) -> None:
        super().__init__(names, digests)
        self._paths = paths

    def array(self, side: int) -> NDArray[Any]:
        return _resized_cache(self, side, self._image)

    def faults(self) -> dict[int, str]:
        """Why each undecodable row is so. Every image is decoded the first time; after that, only the bad ones."""

        def fault(row: int) -> str:
            try:
                self._image(row)
            except BadImage as error:
                return str(error)
            return ""

        def flags() -> Iterator[NDArray[np.bool]]:
            return (np.array(list(map(bool, block))) for block in _in_blocks(fault, len(self)))

        suspects = np.flatnonzero(cached_array(f"bad {self.fingerprint}", (len(self),), bool, flags)).tolist()
        reasons = itertools.chain(*_in_blocks(lambda i: fault(suspects[i]), len(suspects)))
        return {row: reason for row, reason in zip(suspects, reasons, strict=True) if reason}

    def _image(self, row: int) -> Image.Image:
        path = self._paths[row]
        content = path.read_bytes() if path.is_file() else None
        # Checked again here, or an edit since the hashing would be cached under the old content's key.
        if content is None or hashlib.sha256(content).digest() != self.digests[row]:
            raise MudabenchError(f"{path} changed while the data set was being read. Repeat the command.")
        return decode(content)


class ArrayRows(Samples):
    """uint8 images (n, height, width[, 3]), or float32 features (n, width)."""

    def __init__(self, names: Sequence[str], digests: Sequence[bytes], rows: NDArray[Any]) -> None:
        super().__init__(names, digests)
        self._rows = rows

    def array(self, side: int) -> NDArray[Any]:
        if self._rows.ndim == 2:
            return self._rows
        return _resized_cache(self, side, lambda row: Image.fromarray(self._rows[row]))


def order_by_content(
    content: Sequence[Path] | NDArray[Any], names: Sequence[str], ties: Sequence[Any]
) -> tuple[Samples, list[int], dict[str, str]]:
    """The usable samples, each one's position among those given, and why each of the others is unusable, by name.

    Folder order would give the classes away. Identical samples go in the order of `ties`, which no network can see.
    """

    def in_order(digests: dict[int, bytes]) -> tuple[list[int], list[str], list[bytes]]:
        order = sorted(digests, key=lambda i: (digests[i], ties[i], names[i]))
        return order, [names[i] for i in order], [digests[i] for i in order]

    if isinstance(content, np.ndarray):
        shape = repr(content.shape[1:]).encode()
        hashed = {i: hashlib.sha256(shape + row.tobytes()).digest() for i, row in enumerate(content)}
        order, ordered_names, ordered_digests = in_order(hashed)
        return ArrayRows(ordered_names, ordered_digests, content[order]), order, {}

    def files(digests: dict[int, bytes]) -> tuple[ImageFiles, list[int]]:
        order, ordered_names, ordered_digests = in_order(digests)
        return ImageFiles(ordered_names, ordered_digests, [content[i] for i in order]), order

    outcomes = dict(enumerate(itertools.chain(*_in_blocks(lambda i: _digest_or_fault(content[i]), len(content)))))
    samples, order = files({i: digest for i, digest in outcomes.items() if isinstance(digest, bytes)})
    if order and (faults := samples.faults()):
        outcomes |= {order[row]: reason for row, reason in faults.items()}
        samples, order = files({i: digest for i, digest in outcomes.items() if isinstance(digest, bytes)})
    return samples, order, {names[i]: reason for i, reason in outcomes.items() if isinstance(reason, str)}


def _digest_or_fault(path: Path) -> bytes | str:
    try:
        if path.stat().st_size > MOST_FILE_BYTES:
            return f"it is larger than {MOST_FILE_BYTES // 2**20} MB, the limit; shrink it"
        return hashlib.sha256(path.read_bytes()).digest()
    except OSError as error:
        return f"it cannot be opened ({error.strerror})"
