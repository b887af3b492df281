"""Describes what was read from the files, and finds images whose pixels do not fit the scale that they are read on."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mudabench.core.text import counted, some_of
from mudabench.data.dataset import Kind
from mudabench.data.layouts.found import FoundSplit
from mudabench.data.levels import better_range, describe_misfit, likely_range, misfits
from mudabench.data.samples import Ordered
from mudabench.data.settings import SETTINGS_FILE, PixelRange, by_domain


def summarise(layout: str, kind: Kind, splits: Sequence[tuple[FoundSplit, Ordered]], classes: Sequence[str]) -> str:
    """Return one line on the layout, the number and shape of the samples, their values and the classes."""
    shapes: set[tuple[int, ...]] = set()
    extremes: list[float] = []
    for split, ordered in splits:
        if ordered.facts is None:
            shapes.add(split.shape)
            extremes += split.extremes
        else:
            sizes = np.unique(ordered.facts[:, :2], axis=0).astype(int).tolist()
            shapes |= {(height, width) for width, height in sizes}
            extremes += [ordered.facts[:, 2].min(), ordered.facts[:, 3].max()]
    written = ["×".join(map(str, shape)) for shape in sorted(shapes)]
    if kind == "features":
        width = int(np.prod(min(shapes)))
        content = counted(width, "feature")
        if written != [str(width)]:
            content += f" (stored as {some_of(written, 2)})"
    else:
        content = f"images of {' or '.join(written)}" if len(written) <= 3 else f"images of {len(written):,} sizes"
    scales = sorted({split.pixel_range for split, _ in splits if split.pixel_range and kind != "features"})
    scale = "".join(f", scaled from {black:g} to {white:g}" for black, white in scales)
    return (
        f"Read from {layout}: {counted(sum(len(ordered.samples) for _, ordered in splits), 'sample')}; {content}; "
        f"values {min(extremes):.6g} to {max(extremes):.6g}{scale}; {len(classes):,} classes ({some_of(classes)})."
    )


def pixel_misfit(
    domain: str, names: Sequence[str], facts: NDArray[np.float64] | None, scale: PixelRange | None
) -> tuple[str, bool]:
    """Return a warning if image files of more than 8 bits do not fit their scale, and whether most do not.

    The warning is empty if all fit. `facts` has a row of `images.Facts` for each image.
    """
    if facts is None:
        return "", False
    deep = np.flatnonzero(facts[:, -1])  # the images of more than 8 bits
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
    # Any stated range lifts a refusal, but only a range that fits ends a warning.
    likely = likely_range(low, high) if most and not scale else better_range(lows, highs, unfit)
    if likely:
        finding += (
            f" Give black and white in {SETTINGS_FILE}: pixel_range = {likely} for all domains, or "
            f"{by_domain('pixel_range', [domain], likely)}."
        )
    else:
        finding += " Bring them to that scale, or remove them."
    return finding, most
