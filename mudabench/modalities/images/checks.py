"""Checks that only images need: pixels that do not fit their range, and copies that were saved in another way."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from mudabench.data.checks.findings import leak_warning
from mudabench.data.contact_sheet import THUMBNAIL_SIDE
from mudabench.data.dataset import Samples
from mudabench.data.settings import SETTINGS_FILE, PixelRange, by_domain
from mudabench.modalities.images.levels import better_range, describe_misfit, likely_range, misfits
from mudabench.modalities.images.samples import resized_pixels


def pixel_misfit(
    domain: str, names: Sequence[str], facts: NDArray[np.float64], scale: PixelRange | None
) -> tuple[str, bool]:
    """Describe the image files of more than 8 bits that do not fit their range, and say whether most of them do not.

    The description is empty if all fit. `facts` has a row of `Facts` for each name.
    """
    deep = np.flatnonzero(facts[:, -1])
    if not len(deep):
        return "", False
    lows, highs, whites = facts[deep, 2:].T
    unfit = misfits(lows, highs, *(scale or (0, whites)))
    if not unfit.any():
        return "", False
    low = lows[unfit].min()
    high = highs[unfit].max()
    first = int(unfit.argmax())
    most = bool(2 * unfit.sum() > len(deep))
    finding = (
        f"In {unfit.sum():,} of {domain}'s images, such as {names[deep[first]]}, "
        f"{describe_misfit(low, high, scale or (0, whites[first]))}."
    )
    # Any range ends a refusal, but a warning is ended only by one that fits.
    likely = likely_range(low, high) if most and not scale else better_range(lows, highs, unfit)
    if likely:
        finding += (
            f" Give black and white in {SETTINGS_FILE}: pixel_range = {likely} for all domains, or "
            f"{by_domain('pixel_range', [domain], likely)}."
        )
    else:
        finding += " Bring them to that scale, or remove them."
    return finding, most


def resaved_copies(parts: Mapping[str, Samples]) -> Iterator[str]:
    """Yield the leaks that comparing bytes misses: the same pixels in another format, or with other metadata."""
    by_pixels: dict[str, dict[bytes, str]] = {part: {} for part in parts}
    seen: set[bytes] = set()
    for part, samples in parts.items():
        thumbnails = resized_pixels(samples, THUMBNAIL_SIDE)
        for thumbnail, digest, name in zip(thumbnails, samples.digests, samples.names, strict=True):
            if digest not in seen:
                by_pixels[part][hashlib.sha256(thumbnail.tobytes()).digest()] = name
        seen.update(samples.digests)
    for (first, ours), (second, theirs) in combinations(by_pixels.items(), 2):
        pairs = [f"{ours[pixels]} = {theirs[pixels]}" for pixels in ours.keys() & theirs.keys()]
        if pairs:
            yield leak_warning(first, second, pairs, "picture(s) saved in different ways")
