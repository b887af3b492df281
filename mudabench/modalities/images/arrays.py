"""Tells an array of images from one of signals, and converts it to 8 bits."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError
from mudabench.data.layouts.found import Reading
from mudabench.data.settings import SETTINGS_FILE, PixelRange
from mudabench.modalities.images.levels import (
    better_range,
    describe_misfit,
    eight_bit,
    likely_range,
    misfits,
    usual_white,
)

_AS_FEATURES = f'To read each sample as one row of features, write arrays = "features" in {SETTINGS_FILE}.'
_AS_SIGNALS = 'For (samples, channels, length), write arrays = "signals".'
_SMALLEST_SIDE = 8
_EXAMINED = 64


def as_pictures(
    reading: Reading, where: str, x: NDArray[Any], lows: NDArray[Any], highs: NDArray[Any], scale: PixelRange | None
) -> NDArray[np.uint8]:
    """Return an array as 8-bit images of the shape (n, height, width[, 3]).

    `lows` and `highs` are each sample's extremes, `scale` is the pixel range from the settings, and `where` names the
    array in messages.
    """
    where = f"{where} has the shape {x.shape}"
    as_features = "" if reading.modality else f" {_AS_FEATURES}"
    if x.ndim == 4 and x.shape[3] not in (1, 3) and x.shape[1] in (1, 3):
        x = x.transpose(0, 2, 3, 1)
    if x.ndim == 4 and x.shape[3] == 1:
        x = x[..., 0]
    if x.shape[3:] not in ((), (3,)):
        raise MudabenchError(f"{where}, and images have 1 or 3 channels. Keep 1 or 3.{as_features}")

    low, high = float(lows.min()), float(highs.max())
    if x.dtype in (np.uint8, bool) and scale and scale[1] > 255:  # meant for another domain's deeper pixels
        scale = None
    settled = reading.settings.arrays or scale or reading.modality
    if not settled and not _look_like_pictures(x):
        doubt = f"{where}, which may be signals or images. "
        doubt += f'{_AS_FEATURES} {_AS_SIGNALS} For images, write arrays = "images".'
        if not _could_be_pictures(x):
            raise MudabenchError(doubt)
        reading.warnings.append(f"{doubt} It is read as images.")

    is_deep = x.dtype.kind in "bf" or (x.dtype == np.uint16 and high > 255)  # not on the 8-bit scale as it is
    used = scale or (0, usual_white(highs.astype(x.dtype)) if is_deep else 255)
    is_beyond_scale = scale is None and (low < 0 or high > max(used[1], 255))
    unfit = misfits(lows, highs, *used)
    if is_beyond_scale or 2 * unfit.sum() > len(x):
        rounded = used[1] != 255 or not _whole(x[:_EXAMINED])  # small whole numbers are dark, but lose nothing
        is_refused = is_beyond_scale or (rounded and scale is None and reading.modality is None)
        finding = f"{where}, and its {describe_misfit(low, high, used)}. Bring them to that scale"
        likely = likely_range(low, high) if is_refused else better_range(lows, highs, unfit)
        if likely:
            finding += f" or, for a file, give black and white in {SETTINGS_FILE}, as in pixel_range = {likely}"
        if is_refused:
            raise MudabenchError(f"{finding}.{as_features}")
        reading.warnings.append(f"{finding}.{as_features}")
    return np.ascontiguousarray(eight_bit(x, used) if is_deep or scale else x, np.uint8)


def _look_like_pictures(x: NDArray[Any]) -> bool:
    """Return whether the samples show two of three signs of being images.

    The signs are a photograph's proportions, values on 256 levels, and neighbours that are alike in both directions.
    """
    short, long = sorted(x.shape[1:3])
    some = x[:: math.ceil(len(x) / _EXAMINED)].astype(np.float64)
    signs = (long <= 2 * short, _whole(some) or _whole(some * 255), _smooth(some))
    return bool(short >= _SMALLEST_SIDE and sum(signs) >= 2)


def _could_be_pictures(x: NDArray[Any]) -> bool:
    """Return whether the samples are square, or have three channels and one more sign of being images."""
    short, long = sorted(x.shape[1:3])
    colour = x.ndim == 4 and (long <= 2 * short or (short >= _SMALLEST_SIDE and x.dtype == np.uint8))
    return bool(short >= _SMALLEST_SIDE // 2 and (short == long or colour))


def _whole(values: NDArray[Any]) -> bool:
    """Return whether all values are whole numbers, or very nearly so."""
    return values.dtype.kind != "f" or bool((np.abs(values - np.rint(values)) < 0.05).all())


def _smooth(images: NDArray[np.float64]) -> bool:
    """Return whether neighbouring pixels correlate by more than a half, once the mean image is subtracted."""
    varying = images - images.mean(axis=0)
    steps = (np.square(np.diff(varying, axis=axis)).sum() for axis in (1, 2))
    return bool(max(steps) < np.square(varying).sum())
