"""Images as samples: hashing and examining their files, and caching their resized pixels."""

import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray
from PIL import Image

from mudabench.core.errors import MudabenchError
from mudabench.data.cache import cached_array
from mudabench.data.dataset import Samples
from mudabench.data.layouts.found import FoundSplit
from mudabench.data.parquet_images import ParquetImage, stored_order, with_bytes
from mudabench.data.samples import Ordered, Subset, content_order
from mudabench.data.settings import PixelRange
from mudabench.modalities.images.decoding import BadImage, Facts, decode, examine, image_digest, read_file, resized

_Result = TypeVar("_Result")

_BLOCK = 64
_THREADS = min(16, os.cpu_count() or 1)  # Threads help, since Pillow and hashlib release the interpreter's lock.


def in_blocks(work: Callable[..., _Result], *arguments: Iterable[Any]) -> Iterator[list[_Result]]:
    """Yield the results of `map(work, *arguments)` a block at a time, so that memory does not grow with their count."""
    calls = zip(*arguments, strict=True)
    with ThreadPoolExecutor(_THREADS) as threads:
        while some_calls := list(itertools.islice(calls, _BLOCK)):
            # Pillow warns of large images and odd EXIF data.
            with warnings.catch_warnings(action="ignore"):
                block = list(threads.map(lambda call: work(*call), some_calls))
            yield block


class ImageFiles(Samples):
    """Images that stay in their own files, or in Parquet files, until their pixels are needed."""

    def __init__(
        self,
        names: Sequence[str],
        digests: Sequence[bytes],
        places: Sequence[Path | ParquetImage],
        scale: PixelRange | None = None,
        ids: Sequence[str] = (),
    ) -> None:
        super().__init__(names, digests, repr(scale) if scale else "", ids)
        self._places = places
        self._scale = scale

    def pixels(self, key: str, side: int) -> NDArray[np.uint8]:
        """Return the resized images, which are cached under `key`."""
        return self._cached(key, (side, side, 3), np.uint8, lambda file: resized(decode(file, self._scale)[0], side))

    def thumbnails(self, rows: Sequence[int], side: int) -> list[Image.Image]:
        """Decode a few images, and shrink each to fit a square."""
        as_stored = sorted(rows, key=self._places.__getitem__)
        blocks = self._in_blocks(lambda file: _shrunk(decode(file, self._scale)[0], side), as_stored)
        by_row = dict(zip(as_stored, itertools.chain(*blocks), strict=True))
        return [by_row[row] for row in rows]

    def survey(self) -> tuple[NDArray[np.float64], dict[int, str]]:
        """Return a row of `Facts` for each image, and the reason for each row that cannot be decoded.

        The facts are cached, so after the first time only the undecodable files are decoded.
        """
        key = f"facts {self.fingerprint}"
        facts = self._cached(key, (len(Facts._fields),), np.float64, lambda file: _examine(file)[0])
        # An undecodable image has no width.
        suspects = sorted(np.flatnonzero(facts[:, 0] == 0).tolist(), key=self._places.__getitem__)
        outcomes = itertools.chain(*self._in_blocks(_examine, suspects))
        reasons = {row: reason for row, (_, reason) in zip(suspects, outcomes, strict=True) if reason}
        return facts, reasons

    def _cached(self, key: str, shape: tuple[int, ...], dtype: DTypeLike, work: Callable[[bytes], Any]) -> NDArray[Any]:
        """Return a cached array with the result of `work` for each image.

        A Parquet file can be read quickly only from front to back, so its images are taken in that order.
        """
        order = stored_order(self._places)
        rows = order or range(len(self))
        return cached_array(key, (len(self), *shape), dtype, lambda: map(np.array, self._in_blocks(work, rows)), order)

    def _in_blocks(self, work: Callable[[bytes], _Result], rows: Sequence[int]) -> Iterator[list[_Result]]:
        files = with_bytes(self._places[row] for row in rows)
        return in_blocks(lambda row, file: work(self._content(row, file)), rows, files)

    def _content(self, row: int, file: Path | bytes) -> bytes:
        if isinstance(file, Path) and file.is_file():
            file = file.read_bytes()
        # The digest is checked again, or an edit since the hashing would be cached under the old content's key.
        if isinstance(file, Path) or image_digest(file) != self.digests[row]:
            raise MudabenchError(f"{self._places[row]} changed while the data set was being read. Repeat the command.")
        return file


def _examine(content: bytes) -> tuple[Facts, str]:
    """Return an image's facts and no reason, or empty facts and why it cannot be decoded."""
    try:
        return examine(content), ""
    except BadImage as error:
        return Facts(), str(error)


def resized_pixels(samples: Samples, side: int) -> NDArray[np.uint8]:
    """Return the samples as RGB images of shape (n, side, side, 3). This may be a read-only map of the cache."""
    if isinstance(samples, Subset):
        return resized_pixels(samples.whole, side)[samples.rows]
    key = f"pixels {samples.fingerprint} {side}"
    if isinstance(samples, ImageFiles):
        return samples.pixels(key, side)

    def pixels(row: int) -> NDArray[np.uint8]:
        return resized(Image.fromarray(samples.array()[row]), side)

    shape = (len(samples), side, side, 3)
    return cached_array(key, shape, np.uint8, lambda: map(np.stack, in_blocks(pixels, range(len(samples)))))


def thumbnails(samples: Samples, rows: Sequence[int], side: int) -> list[Image.Image]:
    """Return a few of the images in their own proportions, each at most `side` pixels high and wide."""
    if isinstance(samples, Subset):
        return thumbnails(samples.whole, samples.rows[list(rows)].tolist(), side)
    if isinstance(samples, ImageFiles):
        return samples.thumbnails(rows, side)
    return [_shrunk(Image.fromarray(samples.array()[row]), side) for row in rows]


def _shrunk(image: Image.Image, side: int) -> Image.Image:
    image.thumbnail((side, side))
    return image


def order_files(
    places: Sequence[Path | ParquetImage], split: FoundSplit, ties: Sequence[Any]
) -> tuple[Ordered, NDArray[np.float64]]:
    """Return a split's readable image files in the order of their content, and a row of `Facts` for each."""
    digests: dict[int, bytes] = {}
    reasons: dict[int, str] = {}
    positions = stored_order(places) or range(len(places))
    outcomes = itertools.chain(*in_blocks(_digest_or_reason, with_bytes(places[i] for i in positions)))
    for position, outcome in zip(positions, outcomes, strict=True):
        if isinstance(outcome, bytes):
            digests[position] = outcome
        else:
            reasons[position] = outcome

    def files(order: Sequence[int], scale: PixelRange | None) -> ImageFiles:
        names = [split.names[i] for i in order]
        ids = [split.ids[i] for i in order] if split.ids else []
        return ImageFiles(names, [digests[i] for i in order], [places[i] for i in order], scale, ids)

    order = content_order(digests, ties, split.names)
    facts = np.empty((0, len(Facts._fields)))
    if order:
        facts, undecodable = files(order, None).survey()
        facts = np.delete(facts, list(undecodable), axis=0)
        reasons |= {order[row]: reason for row, reason in undecodable.items()}
        order = [position for position in order if position not in reasons]

    widths, heights, lows, highs, whites = facts.T
    # A pixel range that changes no image is left out, so that it does not change the fingerprint.
    usual_ranges = {(0, white) for white in whites.tolist() if white}
    scale = split.pixel_range if usual_ranges - {split.pixel_range} else None
    ordered = Ordered(
        samples=files(order, scale),
        order=order,
        bad_files={split.names[position]: reasons[position] for position in sorted(reasons)},
        shapes=set(zip(heights.astype(int).tolist(), widths.astype(int).tolist(), strict=True)),
        extremes=(lows.min(), highs.max()) if order else (0, 0),
    )
    return ordered, facts


def _digest_or_reason(file: Path | bytes) -> bytes | str:
    """Return a file's digest, or why it cannot be read."""
    try:
        return image_digest(read_file(file))
    except BadImage as error:
        return str(error)
