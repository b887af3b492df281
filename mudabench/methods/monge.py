"""The linear Monge map: optimal transport between two Gaussians."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from mudabench.interface.base import Matrix, MethodConfig, Search, SourceFeatures
from mudabench.interface.registry import register
from mudabench.methods.logistic import Logistic, domain_of_rows
from mudabench.nn.logistic_regression import choose_penalty, fit_logistic

_ROWS_FOR_PCA = 5_000
_NEGLIGIBLE_EIGENVALUE = 1e-14  # as a share of the largest


@register("monge")
class Monge(Logistic):
    """Move each source onto the target's mean and covariance by the shortest linear map, then fit `logistic`."""

    title = "Monge map"
    citation = (
        "Flamary et al., 2019. Concentration Bounds for Linear Monge Mapping Estimation "
        "and Optimal Transport Domain Adaptation"
    )
    version = 1
    model_holds = "each feature's mean and spread over the moved sources and its weights, and no sample."

    class Config(MethodConfig):
        shrinkage: Annotated[float, Search(0.01, 0.9, log=True)] = Field(
            default=0.1, ge=0, le=1, description="how far each covariance is moved toward a sphere"
        )
        dimensions: Annotated[int, Search(64, 512, log=True)] = Field(
            default=256, ge=1, description="wider features are reduced to this many by PCA"
        )

    def fit(self, sources: Sequence[SourceFeatures], target: Matrix) -> None:
        domains = [*(source.x for source in sources), target]
        is_wide = target.shape[1] > self.config.dimensions
        if is_wide:
            basis = _principal_directions(domains, self.config.dimensions)
            domains = [rows @ basis for rows in domains]
        moved = np.concatenate([transport(rows, domains[-1], self.config.shrinkage) for rows in domains[:-1]])
        y = np.concatenate([source.y for source in sources])
        # The map hides each source's class mix, so moved sources can favour a penalty that leaves one answer for all.
        # Standardising principal components would give the faintest as much say as the first.
        penalty = choose_penalty(np.concatenate(domains[:-1]), y, domain_of_rows(sources), may_standardize=not is_wide)
        model = fit_logistic(moved, y, penalty)
        if is_wide:
            # The projection is linear, so it can be folded into the weights.
            weights = (model.weights / model.spread) @ basis.T
            model = replace(model, mean=basis @ model.mean, spread=np.ones(len(basis)), weights=weights)
        self.keep(model)


def transport(source: Matrix, target: Matrix, shrinkage: float) -> Matrix:
    """Map the source's rows by x ↦ m_t + A(x − m_s), where A = C_t^½ (C_t^½ C_s C_t^½)^−½ C_t^½.

    m and C are each domain's mean and shrunk covariance. If either domain has no spread, only the mean is moved.
    """
    centred = source - source.mean(axis=0)
    if np.ptp(source, axis=0).any() and np.ptp(target, axis=0).any():
        target_root = _matrix_power(_shrunk_covariance(target, shrinkage), 0.5)
        middle = _matrix_power(target_root @ _shrunk_covariance(source, shrinkage) @ target_root, -0.5)
        centred = centred @ (target_root @ middle @ target_root)
    moved: Matrix = centred + target.mean(axis=0)
    return moved


def _shrunk_covariance(rows: Matrix, shrinkage: float) -> Matrix:
    """Return (1 − s)·C + s·tr(C)/d·I, for the rows' covariance C and the shrinkage s."""
    covariance = np.atleast_2d(np.cov(rows, rowvar=False, bias=True))
    sphere = np.trace(covariance) / len(covariance) * np.eye(len(covariance))
    shrunk: Matrix = (1 - shrinkage) * covariance + shrinkage * sphere
    return shrunk


def _matrix_power(matrix: Matrix, exponent: float) -> Matrix:
    """Raise a symmetric matrix with no negative eigenvalue to a power. Eigenvalues of 0 stay 0."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > _NEGLIGIBLE_EIGENVALUE * values[-1]
    power: Matrix = (vectors[:, kept] * values[kept] ** exponent) @ vectors[:, kept].T
    return power


def _principal_directions(domains: Sequence[Matrix], count: int) -> Matrix:
    """Return, as columns, the leading principal directions of evenly spaced rows of all the domains."""
    from sklearn.utils.extmath import randomized_svd  # slow to import

    stride = math.ceil(sum(map(len, domains)) / _ROWS_FOR_PCA)
    rows = np.concatenate([domain[::stride] for domain in domains])
    rows -= rows.mean(axis=0)
    _, _, directions = randomized_svd(rows.astype(np.float32), min(count, len(rows)), n_iter=2, random_state=0)
    return np.asarray(directions.T, np.float64)
