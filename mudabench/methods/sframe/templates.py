"""Learning sparse FRAME templates, and scoring images with them. A template is half as wide as the image."""

import numpy as np
import scipy  # Its parts load on first use, so that the runs of other methods do not wait for them.
import torch
from numpy.typing import NDArray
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
    """Choose a template's wavelet pairs by shared matching pursuit, from the responses of aligned crops.

    Each round picks the pair with the most energy over all crops, and subtracts it from each at that crop's best shift.
    """
    side = crops.shape[2]
    reach = 2 * RADIUS
    residuals = np.moveaxis(crops, -1, 0).copy()
    places = []
    energy = np.square(crops).sum(axis=1)
    for _ in range(pairs):
        totals = deformed(energy) @ np.ones(len(residuals), np.float32)
        orientation, y, x = np.unravel_index(totals.argmax(), totals.shape)
        places.append((orientation, y, x))
        near = _nearby_places(int(orientation), int(y), int(x), side)
        best_by_image = near[energy[tuple(near.T)].argmax(axis=0)]
        for image, (angle, row, column) in enumerate(best_by_image.tolist()):
            # Responses are linear in the image, so taking a pair out of a crop needs no new convolution.
            change = np.tensordot(residuals[image, angle, :, row, column], overlaps()[angle], axes=1)
            top, left = max(row - reach, 0), max(column - reach, 0)
            window = np.s_[..., top : row + reach + 1, left : column + reach + 1]
            touched = residuals[image][window]
            change = change[..., top - row + reach :, left - column + reach :]
            touched -= change[..., : touched.shape[-2], : touched.shape[-1]]
            energy[..., image][window] = np.einsum("opyx,opyx->oyx", touched, touched)
    return np.array(places, np.int64)


def _nearby_places(orientation: int, y: int, x: int, side: int) -> Positions:
    """Return the places inside a crop that a wavelet can reach by moving along its normal and turning one step."""
    near = []
    for turn in (-1, 0, 1):
        for down, right in MOVES[orientation]:
            if 0 <= y + down < side and 0 <= x + right < side:
                near.append(((orientation + turn) % ORIENTATIONS, y + down, x + right))
    return np.array(near)


def fit_weights(means: Matrix) -> Matrix:
    """Return the λ at which the density ∝ exp(λ|r|) φ(r) gives |r| these means: λ + φ(λ)/Φ(λ) = mean."""
    means = np.maximum(means, _LEAST_MEAN)

    def expected(weights: Matrix) -> Matrix:
        return np.asarray(weights + np.sqrt(2 / np.pi) / erfcx(-weights / np.sqrt(2)))

    def variance(weights: Matrix) -> Matrix:
        return 1 - expected(weights) * (expected(weights) - weights)

    return np.asarray(scipy.optimize.newton(lambda weights: expected(weights) - means, means, variance))


def log_normaliser(weights: Matrix) -> Matrix:
    """Return ln Z of each template, for weights of shape (template, pair, phase)."""
    return np.asarray((weights**2 / 2 + np.log(2) + log_ndtr(weights)).sum(axis=(1, 2)))


def score(evidence: Maps, places: Positions, weights: Matrix) -> Matrix:
    """Return each template's log-likelihood ratio against noise, at every `STRIDE`-th position of its corner.

    The result has the shape (template, y, x, image).
    """
    side, images = evidence.shape[-2:]
    corners = np.arange(0, side - template_side(side) + 1, STRIDE)
    orientation, y, x = np.moveaxis(places, -1, 0)[..., None]
    cells = np.ravel_multi_index((orientation, np.arange(2), y, x), evidence.shape[:-1]).reshape(len(places), 1, -1)
    cells = cells + (side * corners[:, None] + corners).reshape(-1, 1)
    # `embedding_bag` takes a weighted sum of rows without holding all of them in memory.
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
    """Return the wavelets' places and weights for one class's templates, learnt by hard EM.

    Each round learns each template from its images' crops, and then moves each image to its best template and position.
    """
    responses = respond(images)
    evidence = deformed(normalised(responses))
    templates = min(templates, len(images))
    size = template_side(images.shape[1])
    assignments = torch.randperm(len(images)).numpy() % templates
    corners = np.full((len(images), 2), (images.shape[1] - size) // 2)
    places = np.zeros((templates, pairs, 3), np.int64)
    weights = np.zeros((templates, pairs, 2))

    def crops(maps: Maps, template: int) -> Maps:
        members = np.flatnonzero(assignments == template)
        cut = [
            maps[..., y : y + size, x : x + size, image]
            for image, (y, x) in zip(members, corners[members], strict=True)
        ]
        return np.stack(cut, axis=-1)

    for _ in range(rounds):
        for template in np.unique(assignments):  # a template that has lost all its images stays as it was
            places[template] = pursue(crops(responses, template), pairs)
            orientation, y, x = places[template].T
            mean_evidence = crops(evidence, template)[orientation, :, y, x].mean(axis=-1, dtype=float)
            weights[template] = fit_weights(mean_evidence)
        scores = score(evidence, places, weights)
        assignments, *position = np.unravel_index(scores.reshape(-1, len(images)).argmax(axis=0), scores.shape[:-1])
        corners = STRIDE * np.stack(position, axis=1)
    return places, weights
