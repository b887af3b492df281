"""Learning sparse FRAME templates, and scoring images with them. A template is half as wide as the image."""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import newton
from scipy.special import erfcx, log_ndtr
from torch.nn.functional import embedding_bag

from mudabench.interface.base import Matrix
from mudabench.methods.sframe.wavelets import (
    MOVES,
    ORIENTATIONS,
    RADIUS,
    Maps,
    deformed,
    normalised,
    overlaps,
    respond,
)

Positions = NDArray[np.int64]  # (..., pair, 3): an orientation, and y and x from the template's corner

STRIDE = 4
_LEAST_MEAN = 0.05  # the weight for a mean response of 0 would be −∞


def pursue(crops: Maps, pairs: int) -> Positions:
    """Shared matching pursuit, on the responses of aligned crops."""
    side, reach = crops.shape[2], 2 * RADIUS
    residuals, places = np.moveaxis(crops, -1, 0).copy(), []
    energy = np.square(crops).sum(axis=1)
    for _ in range(pairs):
        totals = deformed(energy) @ np.ones(len(residuals), np.float32)
        orientation, y, x = np.unravel_index(totals.argmax(), totals.shape)
        places.append((orientation, y, x))
        near = np.array(
            [
                ((orientation + turn) % ORIENTATIONS, y + down, x + right)
                for turn in (-1, 0, 1)
                for down, right in MOVES[orientation]
                if 0 <= y + down < side and 0 <= x + right < side
            ]
        )
        for image, (angle, row, column) in enumerate(near[energy[tuple(near.T)].argmax(axis=0)].tolist()):
            # Responses are linear in the image, so taking a pair out of a crop needs no new convolution.
            change = np.tensordot(residuals[image, angle, :, row, column], overlaps()[angle], axes=1)
            top, left = max(row - reach, 0), max(column - reach, 0)
            window = np.s_[..., top : row + reach + 1, left : column + reach + 1]
            touched = residuals[image][window]
            change = change[..., top - row + reach :, left - column + reach :]
            touched -= change[..., : touched.shape[-2], : touched.shape[-1]]
            energy[..., image][window] = np.einsum("opyx,opyx->oyx", touched, touched)
    return np.array(places, np.int64)


def fit_weights(means: Matrix) -> Matrix:
    """The λ at which the density ∝ exp(λ|r|) φ(r) gives |r| these means: λ + φ(λ)/Φ(λ) = mean."""
    means = np.maximum(means, _LEAST_MEAN)

    def expected(weights: Matrix) -> Matrix:
        return np.asarray(weights + np.sqrt(2 / np.pi) / erfcx(-weights / np.sqrt(2)))

    def variance(weights: Matrix) -> Matrix:
        return 1 - expected(weights) * (expected(weights) - weights)

    return np.asarray(newton(lambda weights: expected(weights) - means, means, variance))


def log_normaliser(weights: Matrix) -> Matrix:
    """ln Z of each template, for weights of shape (template, pair, phase)."""
    return np.asarray((weights**2 / 2 + np.log(2) + log_ndtr(weights)).sum(axis=(1, 2)))


def score(evidence: Maps, places: Positions, weights: Matrix) -> Matrix:
    """(template, y, x, image): the log-likelihood ratio against noise, at every `STRIDE`-th position of the corner."""
    side, images = evidence.shape[-2:]
    corners = np.arange(0, side - template_side(side) + 1, STRIDE)
    orientation, y, x = np.moveaxis(places, -1, 0)[..., None]
    cells = np.ravel_multi_index((orientation, np.arange(2), y, x), evidence.shape[:-1]).reshape(len(places), 1, -1)
    cells = cells + (side * corners[:, None] + corners).reshape(-1, 1)
    # A weighted sum of rows, which never holds all the rows that it reads.
    sums = embedding_bag(
        torch.from_numpy(cells).flatten(0, 1),
        torch.from_numpy(evidence).reshape(-1, images),
        per_sample_weights=torch.from_numpy(weights).float().flatten(1).repeat_interleave(cells.shape[1], dim=0),
        mode="sum",
    )
    maps = sums.numpy().reshape(len(places), len(corners), len(corners), images)
    return np.asarray(maps - log_normaliser(weights)[:, None, None, None])


def template_side(side: int) -> int:
    return (side + 1) // 2


def learn_templates(images: Maps, *, templates: int, pairs: int, rounds: int) -> tuple[Positions, Matrix]:
    """Hard EM: learn each template from its crops, then move each image to its best template and position."""
    responses = respond(images)
    evidence = deformed(normalised(responses))
    templates, size = min(templates, len(images)), template_side(images.shape[1])
    owners = torch.randperm(len(images)).numpy() % templates
    corners = np.full((len(images), 2), (images.shape[1] - size) // 2)
    places, weights = np.zeros((templates, pairs, 3), np.int64), np.zeros((templates, pairs, 2))

    def crops(maps: Maps, template: int) -> Maps:
        members = np.flatnonzero(owners == template)
        cut = [
            maps[..., y : y + size, x : x + size, image]
            for image, (y, x) in zip(members, corners[members], strict=True)
        ]
        return np.stack(cut, axis=-1)

    for _ in range(rounds):
        for template in np.unique(owners):  # one that has lost all its images stays as it was
            places[template] = pursue(crops(responses, template), pairs)
            orientation, y, x = places[template].T
            weights[template] = fit_weights(crops(evidence, template)[orientation, :, y, x].mean(axis=-1, dtype=float))
        scores = score(evidence, places, weights)
        owners, *position = np.unravel_index(scores.reshape(-1, len(images)).argmax(axis=0), scores.shape[:-1])
        corners = STRIDE * np.stack(position, axis=1)
    return places, weights
