"""The two kinds of samples, image files and rows of an array, and putting them in the order of their content."""

import hashlib
import itertools
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mudabench.core.errors import MudabenchError
from mudabench.data.arrays.sparse import SparseRows
from mudabench.data.cache import cached_array
from mudabench.data.dataset import Samples
from mudabench.data.images import BadImage, Facts, decode, examine, image_digest, read_file, resized
from mudabench.data.layouts.found import FoundSplit
from mudabench.data.settings import PixelRange

_Result = TypeVar("_Result")

_BLOCK = 64
_THREADS = min(16, os.cpu_count() or 1)  # Pillow and hashlib release the interpreter's lock


def in_blocks(work: Callable[[int], _Result], count: int) -> Iterator[list[_Result]]:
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
        lambda: map(np.stack, in_blocks(lambda row: resized(image(row), side), len(samples))),
    )


class ImageFiles(Samples):
    def __init__(
        self, names: Sequence[str], digests: Sequence[bytes], paths: Sequence[Path], scale: PixelRange | None = None
    ) -> None:
        super().__init__(names, digests, repr(scale) if scale else "")
        self._paths, self._scale = paths, scale

    def array(self, side: int) -> NDArray[Any]:
        return _resized_cache(self, side, lambda row: decode(self._content(row), self._scale)[0])

    def survey(self) -> tuple[NDArray[np.float64], dict[int, str]]:
        """Each row's `Facts`, and why each undecodable row is so. Only those are decoded after the first time."""

        def outcome(row: int) -> tuple[Facts, str]:
            try:
                return examine(self._content(row)), ""
            except BadImage as error:
                return Facts(), str(error)

        def blocks() -> Iterator[NDArray[np.float64]]:
            return (np.array([facts for facts, _ in block], float) for block in in_blocks(outcome, len(self)))

        facts = cached_array(f"facts {self.fingerprint}", (len(self), len(Facts._fields)), np.float64, blocks)
        suspects = np.flatnonzero(facts[:, 0] == 0).tolist()
        again = itertools.chain(*in_blocks(lambda i: outcome(suspects[i]), len(suspects)))
        return facts, {row: reason for row, (_, reason) in zip(suspects, again, strict=True) if reason}

    def _content(self, row: int) -> bytes:
        path = self._paths[row]
        content = path.read_bytes() if path.is_file() else None
        # Checked again here, or an edit since the hashing would be cached under the old content's key.
        if content is None or image_digest(content) != self.digests[row]:
            raise MudabenchError(f"{path} changed while the data set was being read. Repeat the command.")
        return content


class ArrayRows(Samples):
    """uint8 images (n, height, width[, 3]), or float32 features (n, width)."""

    def __init__(
        self, names: Sequence[str], digests: Sequence[bytes], rows: NDArray[Any] | SparseRows, ids: Sequence[str] = ()
    ) -> None:
        super().__init__(names, digests, ids=ids)
        self._rows = rows

    def array(self, side: int) -> NDArray[Any]:
        if self._rows.ndim == 2:
            return cast("NDArray[Any]", self._rows)
        return _resized_cache(self, side, lambda row: Image.fromarray(self._rows[row]))


class Ordered(NamedTuple):
    samples: Samples  # the usable ones
    order: list[int]  # each one's position among those given
    bad_files: dict[str, str]  # why each of the others is unusable, by name
    facts: NDArray[np.float64] | None = None  # for image files, a row of `Facts` for each


def order_by_content(split: FoundSplit, ties: Sequence[Any]) -> Ordered:
    """Folder order would give the classes away. Identical samples go in the order of `ties`, which no network sees."""
    content, names = split.content, split.names

    def in_order(digests: dict[int, bytes]) -> tuple[list[int], list[str], list[bytes]]:
        order = sorted(digests, key=lambda i: (digests[i], ties[i], names[i]))
        return order, [names[i] for i in order], [digests[i] for i in order]

    if not isinstance(content, list):
        shape = repr(content.shape[1:]).encode()
        rows = content.row_bytes() if isinstance(content, SparseRows) else (row.tobytes() for row in content)
        order, ordered_names, digests = in_order(
            {i: hashlib.sha256(shape + row).digest() for i, row in enumerate(rows)}
        )
        ordered = SparseRows(content.matrix[order]) if isinstance(content, SparseRows) else content[order]
        ids = [split.ids[i] for i in order] if split.ids else []
        return Ordered(ArrayRows(ordered_names, digests, ordered, ids), order, {})

    def files(scale: PixelRange | None) -> tuple[ImageFiles, list[int]]:
        order, ordered_names, digests = in_order({i: d for i, d in outcomes.items() if isinstance(d, bytes)})
        return ImageFiles(ordered_names, digests, [content[i] for i in order], scale), order

    outcomes = dict(enumerate(itertools.chain(*in_blocks(lambda i: _digest_or_fault(content[i]), len(content)))))
    samples, order = files(None)
    facts, faults = samples.survey() if order else (np.empty((0, len(Facts._fields))), {})
    outcomes |= {order[row]: reason for row, reason in faults.items()}
    facts = np.delete(facts, list(faults), axis=0)
    # A range that changes no image leaves the fingerprint alone.
    usual = {(0, white) for white in facts[:, -1].tolist() if white}
    samples, order = files(split.pixel_range if usual - {split.pixel_range} else None)
    return Ordered(samples, order, {names[i]: why for i, why in outcomes.items() if isinstance(why, str)}, facts)


def _digest_or_fault(path: Path) -> bytes | str:
    try:
        return image_digest(read_file(path))
    except BadImage as error:
        return str(error)
