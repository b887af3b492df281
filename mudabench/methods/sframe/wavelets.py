"""sFRAME's Gabor wavelets, and an image's responses to them.

Responses have the shape (orientation, phase, y, x, image). The images come last so that a shift in y or x moves long
runs of memory, which is fast.
"""

import functools
import math

import numpy as np
import scipy  # Its parts load on first use, so that the runs of other methods do not wait for them.
import torch
from numpy.typing import NDArray
from torch.nn.functional import conv2d, pad

from mudabench.interface.base import Matrix

Maps = NDArray[np.float32]

ORIENTATIONS = 16
RADIUS = 8  # a wavelet's radius, in pixels
SHIFT = 3  # how many pixels a wavelet may move along its normal
_SCALE = 0.7
_VARIANCE = 10  # of a normalised image
_WINDOW = 33  # the side of the square over which responses are normalised
_FLOOR = 0.01  # the least divisor in that normalisation, as a share of the image's largest
_LUMA = np.array([0.299, 0.587, 0.114])
_BLANK = 1e-6  # a smaller spread is rounding error
_ANGLES = np.pi * np.arange(ORIENTATIONS) / ORIENTATIONS
_NORMALS = np.stack([np.sin(_ANGLES), np.cos(_ANGLES)], axis=1)

# The moves in y and x along each wavelet's normal, of shape (orientation, step, 2).
MOVES = np.rint(np.arange(-SHIFT, SHIFT + 1)[:, None] * _NORMALS[:, None]).astype(np.int64)


@functools.cache
def wavelets() -> Maps:
    """Return the wavelets as (orientation, phase, y, x). The phases are cosine and sine, with mean 0 and norm 1."""
    y, x = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1]
    cos = np.cos(_ANGLES)[:, None, None]
    sin = np.sin(_ANGLES)[:, None, None]
    across = (x * cos + y * sin) / _SCALE
    along = (y * cos - x * sin) / _SCALE
    envelope = np.exp(-(4 * across**2 + along**2) / 100) * (x**2 + y**2 <= RADIUS**2)
    pairs = envelope[:, None] * np.stack([np.cos(across), np.sin(across)], axis=1)
    pairs[:, 0] -= envelope * (pairs[:, 0].sum(axis=(1, 2)) / envelope.sum(axis=(1, 2)))[:, None, None]
    return np.asarray(pairs / np.linalg.norm(pairs, axis=(2, 3), keepdims=True), np.float32)


@functools.cache
def overlaps() -> Maps:
    """Return, at [orientation, phase], all wavelets' responses to that wavelet, at every shift where they overlap."""
    bank = _bank()
    responses = conv2d(bank, bank, padding=2 * RADIUS).numpy()
    return responses.reshape(ORIENTATIONS, 2, ORIENTATIONS, 2, *responses.shape[2:])


def _bank() -> torch.Tensor:
    """Return the wavelets as the filters of a convolution."""
    return torch.from_numpy(wavelets()).flatten(0, 1)[:, None]


def grey_images(rows: Matrix) -> Maps:
    """Turn rows of RGB pixels into grey images of shape (image, y, x), each with mean 0 and variance 10."""
    side = math.isqrt(rows.shape[1] // 3)
    grey = np.einsum("ncyx,c->nyx", rows.reshape(len(rows), 3, side, side), _LUMA)
    grey -= grey.mean(axis=(1, 2), keepdims=True)
    spread = grey.std(axis=(1, 2), keepdims=True)
    return np.asarray(grey * math.sqrt(_VARIANCE) / np.where(spread > _BLANK, spread, np.inf), np.float32)


def respond(images: Maps) -> Maps:
    """Return the images' responses to every wavelet. The border is repeated outwards, so it does not act as an edge."""
    padded = pad(torch.from_numpy(images)[:, None], [RADIUS] * 4, mode="replicate")
    responses = conv2d(padded, _bank()).permute(1, 2, 3, 0).contiguous()
    return responses.unflatten(0, (ORIENTATIONS, 2)).numpy()  # type: ignore[no-any-return]


def normalised(responses: Maps) -> Maps:
    """Return each response's magnitude, relative to the root mean square of all channels around it."""
    power = np.einsum("opyxn,opyxn->yxn", responses, responses).astype(np.float64) / (2 * ORIENTATIONS)
    local = np.sqrt(scipy.ndimage.uniform_filter(power, (_WINDOW, _WINDOW, 1), mode="reflect").clip(min=0))
    floor = np.maximum(_FLOOR * local.max(axis=(0, 1)), _BLANK)
    magnitudes: Maps = np.abs(responses)
    magnitudes *= (math.sqrt(_VARIANCE) / np.maximum(local, floor)).astype(np.float32)
    return magnitudes


def deformed(maps: Maps) -> Maps:
    """Return the largest value that each wavelet finds by moving along its normal, and turning by one orientation.

    `maps` is not negative, and has the shape (orientation, ..., y, x, image).
    """
    height, width = maps.shape[-3:-1]
    padded = np.zeros((*maps.shape[1:-3], height + 2 * SHIFT, width + 2 * SHIFT, maps.shape[-1]), maps.dtype)
    turned = padded[..., SHIFT:-SHIFT, SHIFT:-SHIFT, :]  # this is a view, so writing to it fills `padded`
    largest = np.zeros_like(maps)
    for orientation, moves in enumerate((MOVES + SHIFT).tolist()):
        best = largest[orientation]
        np.maximum(maps[orientation - 1], maps[(orientation + 1) % ORIENTATIONS], out=turned)
        np.maximum(turned, maps[orientation], out=turned)
        for top, left in moves:
            np.maximum(best, padded[..., top : top + height, left : left + width, :], out=best)
    return largest
