"""Holds samples as image files or as rows of an array, and sorts them by the hash of their content."""

import hashlib
import itertools
import os
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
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
    """Call `work` on 0 to count − 1 in threads, and yield the results in blocks, so that little memory is needed."""
    with ThreadPoolExecutor(_THREADS) as threads:
        for start in range(0, count, _BLOCK):
            with warnings.catch_warnings(action="ignore"):  # Pillow warns about large images and odd EXIF data
                block = list(threads.map(work, range(start, min(start + _BLOCK, count))))
            yield block


def _resized_cache(samples: Samples, side: int, image: Callable[[int], Image.Image]) -> NDArray[Any]:
    """Return all images resized to `side`, from the cache if they are there. `image` gives the image in a row."""
    return cached_array(
        f"pixels {samples.fingerprint} {side}",
        (len(samples), side, side, 3),
        np.uint8,
        lambda: map(np.stack, in_blocks(lambda row: resized(image(row), side), len(samples))),
    )


class ImageFiles(Samples):
    """Samples that are image files. They are decoded only when their pixels are needed."""

    def __init__(
        self, names: Sequence[str], digests: Sequence[bytes], paths: Sequence[Path], scale: PixelRange | None = None
    ) -> None:
        super().__init__(names, digests, repr(scale) if scale else "")
        self._paths = paths
        self._scale = scale

    def array(self, side: int) -> NDArray[Any]:
        return _resized_cache(self, side, lambda row: decode(self._content(row), self._scale)[0])

    def survey(self) -> tuple[NDArray[np.float64], dict[int, str]]:
        """Return each image's `Facts`, and by row the reason why any image cannot be decoded.

        The facts are cached, so later calls decode only the bad images.
        """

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
        """Return the bytes of an image file."""
        path = self._paths[row]
        content = path.read_bytes() if path.is_file() else None
        # The hash is checked again, or an edit since the hashing would be cached under the old content's key.
        if content is None or image_digest(content) != self.digests[row]:
            raise MudabenchError(f"{path} changed while the data set was being read. Repeat the command.")
        return content


class ArrayRows(Samples):
    """Samples that are the rows of an array: uint8 images (n, height, width[, 3]) or float32 features (n, width)."""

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
    """A split's samples in content order, with what was learnt while they were sorted."""

    samples: Samples  # the usable ones
    order: list[int]  # each one's position among those given
    bad_files: dict[str, str]  # why each of the others is unusable, by name
    facts: NDArray[np.float64] | None = None  # for image files, a row of `Facts` for each


def order_by_content(split: FoundSplit, ties: Sequence[Any]) -> Ordered:
    """Sort a split's samples by the hash of their content, since the order of folders would give the classes away.

    Identical samples are sorted by `ties`. A network cannot see that order, because the samples are the same.
    """
    if isinstance(split.content, list):
        return _order_files(split, split.content, ties)
    return _order_rows(split, split.content, ties)


def _sorted_positions(digests: Mapping[int, bytes], ties: Sequence[Any], names: Sequence[str]) -> list[int]:
    return sorted(digests, key=lambda at: (digests[at], ties[at], names[at]))


def _order_rows(split: FoundSplit, content: NDArray[Any] | SparseRows, ties: Sequence[Any]) -> Ordered:
    shape = repr(content.shape[1:]).encode()
    rows = content.row_bytes() if isinstance(content, SparseRows) else (row.tobytes() for row in content)
    digests = {at: hashlib.sha256(shape + row).digest() for at, row in enumerate(rows)}
    order = _sorted_positions(digests, ties, split.names)
    ordered = SparseRows(content.matrix[order]) if isinstance(content, SparseRows) else content[order]
    names = [split.names[at] for at in order]
    ids = [split.ids[at] for at in order] if split.ids else []
    return Ordered(ArrayRows(names, [digests[at] for at in order], ordered, ids), order, {})


def _order_files(split: FoundSplit, paths: list[Path], ties: Sequence[Any]) -> Ordered:
    """Sort image files, and set aside those that cannot be read or decoded."""
    outcomes = list(itertools.chain(*in_blocks(lambda at: _digest_or_fault(paths[at]), len(paths))))
    digests = {at: outcome for at, outcome in enumerate(outcomes) if isinstance(outcome, bytes)}
    faults = {at: outcome for at, outcome in enumerate(outcomes) if isinstance(outcome, str)}

    def image_files(positions: list[int], scale: PixelRange | None) -> ImageFiles:
        names = [split.names[at] for at in positions]
        return ImageFiles(names, [digests[at] for at in positions], [paths[at] for at in positions], scale)

    order = _sorted_positions(digests, ties, split.names)
    facts, undecodable = image_files(order, None).survey() if order else (np.empty((0, len(Facts._fields))), {})
    faults |= {order[row]: reason for row, reason in undecodable.items()}
    order = [at for at in order if at not in faults]
    facts = np.delete(facts, list(undecodable), axis=0)

    # A pixel range that changes no image is dropped, so that it leaves the fingerprint alone.
    usual_ranges = {(0, white) for white in facts[:, -1].tolist() if white}
    scale = split.pixel_range if usual_ranges - {split.pixel_range} else None
    bad_files = {split.names[at]: faults[at] for at in sorted(faults)}
    return Ordered(image_files(order, scale), order, bad_files, facts)


def _digest_or_fault(path: Path) -> bytes | str:
    """Return the hash of an image file, or the reason why it cannot be read."""
    try:
        return image_digest(read_file(path))
    except BadImage as error:
        return str(error)
