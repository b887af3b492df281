"""Geometry for the subspace methods: PCA bases, geodesics and means. A subspace is given by orthonormal columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]

_SAME_DIRECTION = 1e-7  # arccos cannot resolve a smaller angle


def principal_subspaces(domains: Sequence[Matrix], dimensions: int) -> list[Matrix]:
    """Return a PCA basis for each domain, all of one size.

    The size is `dimensions`, but at most half the number of features, and less than any domain's number of rows.
    """
    fewest_rows = min(len(rows) for rows in domains)
    size = max(1, min(dimensions, domains[0].shape[1] // 2, fewest_rows - 1))
    bases = []
    for rows in domains:
        _, _, directions = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)
        bases.append(directions[:size].T)
    return bases


@dataclass(frozen=True)
class Geodesic:
    """The shortest path between two subspaces: Φ(t) = start · cos(tθ) + normal · sin(tθ).

    θ holds the principal angles. Φ spans the first subspace at t = 0, and the second at t = 1.
    """

    start: Matrix
    normal: Matrix
    angles: Matrix

    @classmethod
    def between(cls, first: Matrix, second: Matrix) -> "Geodesic":
        left, cosines, right = np.linalg.svd(first.T @ second)
        angles = np.arccos(cosines.clip(0, 1))
        start = first @ left
        away = second @ right.T - start * cosines
        normal = np.divide(away, np.sin(angles), out=np.zeros_like(away), where=angles > _SAME_DIRECTION)
        return cls(start, normal, angles)

    def at(self, t: float) -> Matrix:
        """Return Φ(t), a basis of the subspace at a share `t` of the way."""
        basis: Matrix = self.start * np.cos(t * self.angles) + self.normal * np.sin(t * self.angles)
        return basis


def karcher_mean(subspaces: Sequence[Matrix], iterations: int = 100) -> Matrix:
    """Return the subspace with the least sum of squared geodesic distances to the given ones."""
    mean = subspaces[0]
    for _ in range(iterations):
        paths = [Geodesic.between(mean, subspace) for subspace in subspaces]
        tangent = np.mean([(path.normal * path.angles) @ (path.start.T @ mean) for path in paths], axis=0)
        directions, angles, rotation = np.linalg.svd(tangent, full_matrices=False)
        if angles[0] < 1e-6:
            break
        mean = Geodesic(mean @ rotation.T, directions, angles).at(1)
    return mean


def unit_rows(x: Matrix) -> Matrix:
    """Return the rows scaled to unit length. A row of zeros stays as it is."""
    scaled: Matrix = x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12)
    return scaled
