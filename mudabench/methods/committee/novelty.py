"""The novelty score, which finds the samples that are like nothing in the sources.

A sample is measured against prototypes, each of which is the mean of at least five similar samples. It is unfamiliar,
and scores above 1, in either of two cases. It may lie far outside the sources, as a faulty reading does. Or it may
point away from them while the vote is in doubt, which is how a new class shows among hundreds of features.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from mudabench.interface.base import Matrix
from mudabench.methods.committee.views import FEWEST, FeatureMatrix, Positions, PreparedSources, Scaler, rooted

_SOURCE_PROTOTYPES = 300
_SITE_PROTOTYPES = 200
_NEAR_SHARE = 0.25  # this share of a site's samples shows how far it lies as a whole, even if most are of a new class
_FAR = 3  # the limit of distance, as a multiple of that
_USUAL_SHARE = 0.99
_DEVIATIONS = 3  # the limit of angle, in median absolute deviations above the site's median
_MOST_MARKED = 0.04
_TINY = 1e-3


@dataclass(frozen=True, kw_only=True)
class Novelty:
    """The prototypes of the sources and of one site, and the limits of the two measures."""

    centre: Matrix  # this and `spread` are the pooled scaling, under which all else is measured
    spread: Matrix
    prototypes: NDArray[np.float32]
    directions: NDArray[np.float32]  # of the same groups of samples, once rooted
    site_centre: Matrix
    site_directions: NDArray[np.float32]
    site_angles: Matrix  # the mean angle of each of the site's groups
    limits: Matrix  # of the distance and of the angle

    @classmethod
    def fit(cls, prepared: PreparedSources, site: FeatureMatrix, voted: Matrix) -> Self:
        """Find the prototypes, and set the limits from what is usual at the site and in the sources."""
        scaled = prepared.scaled["pooled"]
        reduced = prepared.rows["pooled", "linear"]
        size = max(FEWEST, len(scaled) // _SOURCE_PROTOTYPES)
        groups = []
        for label in np.unique(prepared.y):
            groups += _similar_groups(reduced, np.flatnonzero(prepared.y == label), size)

        site_scaled = prepared.pooled(site)
        site_reduced = prepared.projections["pooled", "linear"](site_scaled)
        site_groups = _similar_groups(site_reduced, np.arange(len(site)), max(FEWEST, len(site) // _SITE_PROTOTYPES))
        site_rooted = rooted(site_scaled)
        directions = _unit_means(rooted(scaled), groups)
        own_angles = _angles(site_rooted, directions)
        unlimited = cls(
            centre=prepared.pooled.centre,
            spread=prepared.pooled.spread,
            prototypes=_means(scaled, groups),
            directions=directions,
            site_centre=np.zeros(1),
            site_directions=_unit_means(site_rooted, site_groups),
            site_angles=_means(own_angles, site_groups),
            limits=np.ones(2),
        )
        distances, angles = unlimited.measures(site, voted)
        usual = _around(_distances(scaled, unlimited.prototypes), _USUAL_SHARE)
        distance_limit = max(_FAR * _around(distances, _NEAR_SHARE), 1.5 * usual, _TINY)
        middle = _around(angles, 0.5)
        angle_limit = middle + _DEVIATIONS * _around(np.abs(angles - middle), 0.5)
        return replace(unlimited, limits=np.array([distance_limit, max(angle_limit, _TINY)]))

    def __call__(self, x: FeatureMatrix, voted: Matrix) -> Matrix:
        """Return the novelty scores of rows for which the vote gave these probabilities."""
        return np.asarray((self.measures(x, voted) / self.limits[:, None]).max(axis=0))

    def measures(self, x: FeatureMatrix, voted: Matrix) -> Matrix:
        scaled = Scaler(self.centre, self.spread)(x).astype(np.float32)
        unit = rooted(scaled)
        # A new class comes as a cluster, so the angle of the site's nearest group counts too.
        of_group = self.site_angles[(unit @ self.site_directions.T).argmax(axis=1)]
        angles = (_angles(unit, self.directions) + 2 * of_group) / 3
        return np.stack([_distances(scaled, self.prototypes), angles * (2 - voted.max(axis=1))])


def _similar_groups(x: Matrix, rows: Positions, size: int) -> list[Positions]:
    """Divide the rows into groups of at least `size`, by cutting them again and again across their longest axis.

    No row is in two groups, so no difference between prototypes can single one out.
    """
    if len(rows) < 2 * size:
        return [rows]
    centred = x[rows] - x[rows].mean(axis=0)
    along = centred @ centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(3):  # power iteration
        along = centred @ (along / (np.abs(along).max() + 1e-30) @ centred)
    cut = int(np.clip((along < 0).sum(), max(size, len(rows) // 10), len(rows) - max(size, len(rows) // 10)))
    low, high = np.split(rows[np.argsort(along)], [cut])
    return _similar_groups(x, low, size) + _similar_groups(x, high, size)


def _means(x: FeatureMatrix, groups: list[Positions]) -> FeatureMatrix:
    return np.stack([x[group].mean(axis=0) for group in groups])


def _unit_means(x: FeatureMatrix, groups: list[Positions]) -> FeatureMatrix:
    means = _means(x, groups)
    return np.asarray(means / (np.linalg.norm(means, axis=1, keepdims=True) + 1e-12))


def _around(values: Matrix, share: float) -> float:
    """Return the mean of the five values around a quantile. The quantile itself would be one sample's value."""
    start = int(np.clip(share * len(values) - FEWEST / 2, 0, len(values) - FEWEST))
    return float(np.sort(values)[start : start + FEWEST].mean())


def _angles(unit: FeatureMatrix, directions: FeatureMatrix) -> Matrix:
    """Return each unit row's angle to the nearest direction, as the length of the chord."""
    return np.asarray(np.sqrt((2 - 2 * (unit @ directions.T).max(axis=1)).clip(min=0)), np.float64)


def _distances(x: FeatureMatrix, prototypes: FeatureMatrix) -> Matrix:
    """Return each row's distance to the nearest prototype."""
    closeness = (x @ prototypes.T - np.square(prototypes).sum(axis=1) / 2).max(axis=1)
    return np.asarray(np.sqrt((np.square(x, dtype=np.float64).sum(axis=1) - 2 * closeness).clip(min=0)))
