"""Images as samples: hashing and examining their files, and caching their resized pixels."""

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

from mudabench.core.errors import MudabenchError
from mudabench.data.cache import cached_array
from mudabench.data.dataset import Samples
from mudabench.data.layouts.found import FoundSplit
from mudabench.data.samples import Ordered, Subset, content_order
from mudabench.data.settings import PixelRange
from mudabench.modalities.images.decoding import BadImage, Facts, decode, examine, image_digest, read_file, resized

_Result = TypeVar("_Result")

_BLOCK = 64
_THREADS = min(16, os.cpu_count() or 1)  # Threads help, since Pillow and hashlib release the interpreter's lock.


def in_blocks(work: Callable[[int], _Result], count: int) -> Iterator[list[_Result]]:
    """Yield the results of `work` on 0 to count − 1, a block at a time, so that memory does not grow with the count."""
    with ThreadPoolExecutor(_THREADS) as threads:
        for start in range(0, count, _BLOCK):
            # Pillow warns of large images and odd EXIF data.
            with warnings.catch_warnings(action="ignore"):
                block = list(threads.map(work, range(start, min(start + _BLOCK, count))))
            yield block


class ImageFiles(Samples):
    """Images that stay in their files until their pixels are needed."""

    def __init__(
        self, names: Sequence[str], digests: Sequence[bytes], paths: Sequence[Path], scale: PixelRange | None = None
    ) -> None:
        super().__init__(names, digests, repr(scale) if scale else "")
        self._paths = paths
        self._scale = scale

    def image(self, row: int) -> Image.Image:
        return decode(self._content(row), self._scale)[0]

    def survey(self) -> tuple[NDArray[np.float64], dict[int, str]]:
        """Return a row of `Facts` for each image, and the reason for each row that cannot be decoded.

        The facts are cached, so after the first time only the undecodable files are decoded.
        """

        def blocks() -> Iterator[NDArray[np.float64]]:
            for block in in_blocks(self._examine, len(self)):
                yield np.array([facts for facts, _ in block], float)

        facts = cached_array(f"facts {self.fingerprint}", (len(self), len(Facts._fields)), np.float64, blocks)
        suspects = np.flatnonzero(facts[:, 0] == 0).tolist()  # An undecodable image has no width.
        outcomes = itertools.chain(*in_blocks(lambda i: self._examine(suspects[i]), len(suspects)))
        reasons = {row: reason for row, (_, reason) in zip(suspects, outcomes, strict=True) if reason}
        return facts, reasons

    def _examine(self, row: int) -> tuple[Facts, str]:
        """Return an image's facts and no reason, or empty facts and why it cannot be decoded."""
        try:
            return examine(self._content(row)), ""
        except BadImage as error:
            return Facts(), str(error)

    def _content(self, row: int) -> bytes:
        path = self._paths[row]
        content = path.read_bytes() if path.is_file() else None
        # The digest is checked again, or an edit since the hashing would be cached under the old content's key.
        if content is None or image_digest(content) != self.digests[row]:
            raise MudabenchError(f"{path} changed while the data set was being read. Repeat the command.")
        return content


def resized_pixels(samples: Samples, side: int) -> NDArray[np.uint8]:
    """Return the samples as RGB images of shape (n, side, side, 3). This may be a read-only map of the cache."""
    if isinstance(samples, Subset):
        return resized_pixels(samples.whole, side)[samples.rows]

    def pixels(row: int) -> NDArray[np.uint8]:
        image = samples.image(row) if isinstance(samples, ImageFiles) else Image.fromarray(samples.array()[row])
        return resized(image, side)

    return cached_array(
        f"pixels {samples.fingerprint} {side}",
        (len(samples), side, side, 3),
        np.uint8,
        lambda: map(np.stack, in_blocks(pixels, len(samples))),
    )


def order_files(paths: Sequence[Path], split: FoundSplit, ties: Sequence[Any]) -> tuple[Ordered, NDArray[np.float64]]:
    """Return a split's readable image files in the order of their content, and a row of `Facts` for each."""
    digests: dict[int, bytes] = {}
    reasons: dict[int, str] = {}
    outcomes = itertools.chain(*in_blocks(lambda i: _digest_or_reason(paths[i]), len(paths)))
    for position, outcome in enumerate(outcomes):
        if isinstance(outcome, bytes):
            digests[position] = outcome
        else:
            reasons[position] = outcome

    def files(order: Sequence[int], scale: PixelRange | None) -> ImageFiles:
        names = [split.names[i] for i in order]
        return ImageFiles(names, [digests[i] for i in order], [paths[i] for i in order], scale)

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


def _digest_or_reason(path: Path) -> bytes | str:
    """Return a file's digest, or why it cannot be read."""
    try:
        return image_digest(read_file(path))
    except BadImage as error:
        return str(error)
