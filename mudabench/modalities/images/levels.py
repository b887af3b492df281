"""Decides which pixel values are black and white, and checks whether images make use of that scale."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mudabench.data.settings import PixelRange

# These are shares of the scale from black to white.
_DARK = 0.25  # an image that uses 14 bits of 16 stays just under this
_FLAT = 0.1
_OVERSHOOT = 0.5


def usual_white(values: NDArray[Any]) -> int:
    """Return the usual value of white for pixels that are not 8-bit integers.

    Floats run to 255 or to 1, which resampling often overshoots a little. Integers run to 65535.
    """
    if values.dtype.kind in "bf":
        return 1 if values.max() < 2 else 255
    return 65535


def eight_bit(values: NDArray[Any], scale: PixelRange) -> NDArray[np.uint8]:
    """Map values from the scale (black, white) to 0 to 255, and clip those outside it."""
    black, white = scale
    lifted = values - np.float64(black) if black else values
    scaled: NDArray[np.uint8] = np.rint(lifted * np.float32(255 / (white - black))).clip(0, 255).astype(np.uint8)
    return scaled


def misfits(lows: NDArray[Any], highs: NDArray[Any], black: Any, white: Any) -> NDArray[np.bool]:
    """Return whether this scale leaves each image nearly black, nearly flat or clipped, given its extremes."""
    low, high = ((ends.astype(float) - black) / (white - black) for ends in (lows, highs))
    unfit = (high <= _DARK) | (high - low <= _FLAT) | (high > 1 + _OVERSHOOT) | (low < -_OVERSHOOT / 5)
    return np.asarray(unfit & (low < high))  # a blank image says nothing of its scale


def describe_misfit(low: float, high: float, scale: PixelRange) -> str:
    effect = "clipped" if low < scale[0] or high > scale[1] else "nearly black or blank"
    return f"pixels run from {low:g} to {high:g}, so on a scale of {scale[0]:g} to {scale[1]:g} they are {effect}"


def likely_range(low: float, high: float) -> str:
    """Propose a value for `pixel_range`: a sensor's bit depth if the values fill one, and otherwise their extremes."""
    depth = next((2**bits - 1 for bits in (10, 12, 14, 16) if 255 < high < 2**bits), None)
    return f"[0, {depth}]" if depth and 0 <= low < depth / 4 else f"[{low:g}, {high:g}]"


def better_range(lows: NDArray[Any], highs: NDArray[Any], unfit: NDArray[np.bool]) -> str | None:
    """Propose a range for the `unfit` images, or return None if as many of all the images would not fit that either."""
    likely = likely_range(float(lows[unfit].min()), float(highs[unfit].max()))
    black, white = json.loads(likely)
    return likely if black < white and misfits(lows, highs, black, white).sum() < unfit.sum() else None
