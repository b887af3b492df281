"""A solver for logistic regression that is quick along a path of penalties.

It works in float32, flattens the features' leading principal directions, and starts each fit from the one before.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
Integers = NDArray[np.int64]
Rows = Any  # a NumPy array or a SciPy CSR array, with one row for each sample

_FLATTENED_DIRECTIONS = 128
_ROWS_FOR_DIRECTIONS = 4_000


@dataclass(frozen=True, kw_only=True)
class LogisticModel:
    """A fitted model. It has a row of weights and a bias for each of `classes`, and holds no sample."""

    classes: Integers
    mean: Matrix
    spread: Matrix
    weights: Matrix
    biases: Matrix


class Solver:
    """Fits one set of rows by L-BFGS, at one penalty after another."""

    def __init__(self, x: Rows, y: Integers, *, standardize: bool) -> None:
        self.num_rows = len(y)
        self._classes, self._y = np.unique(y, return_inverse=True)
        self._scale(x, standardize=standardize)
        self._find_directions()
        # With two classes only the second is scored, as in scikit-learn, whose C would otherwise mean twice as much.
        self._first_scored = int(len(self._classes) == 2)
        log_counts = np.log(np.bincount(self._y))
        self._biases = log_counts - log_counts[0]
        self._weights = np.zeros((len(self._classes), self._design.shape[1]))

    def _scale(self, x: Rows, *, standardize: bool) -> None:
        """Scale the columns that vary. Sparse rows stay sparse, and `_offset` is what centring would subtract."""
        is_dense = isinstance(x, np.ndarray)
        self._mean = np.asarray(x.mean(axis=0), np.float64)
        variance = x.var(axis=0, dtype=np.float64) if is_dense else x.power(2).mean(axis=0) - self._mean**2
        rounding_error = (1e-20 if is_dense else 1e-12) * self._mean**2
        self._varies = variance > rounding_error
        self._spread = np.ones(len(variance))
        if self._varies.any():
            varying = variance[self._varies]
            self._spread[self._varies] = np.sqrt(varying if standardize else varying.mean())
        mean = self._mean[self._varies]
        spread = self._spread[self._varies]
        self._total_variance = (variance[self._varies] / spread**2).sum()
        columns = x if self._varies.all() else x[:, self._varies]
        if is_dense:
            self._design = np.divide(columns - mean, spread, out=np.empty(columns.shape, np.float32))
            self._offset = np.zeros(len(mean), np.float32)
        else:
            self._design = columns.multiply(1 / spread).tocsr().astype(np.float32)
            self._offset = (mean / spread).astype(np.float32)

    def _find_directions(self) -> None:
        """Estimate the leading principal directions and their variances. They change the speed, and not the minimum."""
        rows = self._design[:: math.ceil(self.num_rows / _ROWS_FOR_DIRECTIONS)]
        width = rows.shape[1]
        count = min(_FLATTENED_DIRECTIONS, width, rows.shape[0])
        basis = np.eye(width, count, dtype=np.float32)
        if count < width:
            mixtures = np.random.default_rng(0).standard_normal((rows.shape[0], count), np.float32)
            basis = np.linalg.qr(rows.T @ mixtures - np.outer(self._offset, mixtures.sum(axis=0)))[0]
        projected = (rows @ basis - self._offset @ basis).astype(np.float64)
        variances, rotation = np.linalg.eigh(projected.T @ projected / len(projected))
        self._variances = variances.clip(min=0)
        self._directions = basis @ rotation.astype(np.float32)
        others = min(width, self.num_rows) - count
        self._other_variance = max(0, self._total_variance - variances.sum()) / others if others else 1.0

    def fit(self, strength: float, tolerances: dict[str, float]) -> LogisticModel:
        """Minimise the mean cross-entropy plus `strength` times half the squared weights, from the last solution."""
        from scipy.optimize import minimize

        # A step is stretched along each direction by about the inverse root of the loss's curvature there.
        other_stretch = (self._other_variance + 30 * strength) ** -0.5
        extra_stretch = ((self._variances + 30 * strength) ** -0.5 - other_stretch).astype(np.float32)
        scored = slice(self._first_scored, None)

        def stretched(rows: NDArray[Any]) -> NDArray[Any]:
            along = rows.astype(np.float32) @ self._directions
            return np.asarray(other_stretch * rows + (along * extra_stretch) @ self._directions.T)

        def after(flat_step: Matrix) -> tuple[Matrix, Matrix]:
            step = flat_step.reshape(len(self._classes) - self._first_scored, -1)
            weights = self._weights.copy()
            biases = self._biases.copy()
            weights[scored] += stretched(step[:, :-1])
            biases[scored] += step[:, -1]
            return weights, biases

        def loss_and_gradient(flat_step: Matrix) -> tuple[float, Matrix]:
            weights, biases = after(flat_step)
            loss, errors = self._cross_entropy(weights, biases)
            bias_gradient = errors[scored].sum(axis=1, dtype=np.float64)
            gradient = (
                errors[scored] @ self._design - np.outer(bias_gradient, self._offset) + strength * weights[scored]
            )
            loss += strength * np.vdot(weights, weights) / 2
            return loss, np.column_stack([stretched(gradient), bias_gradient]).ravel()

        start = np.zeros(self._weights[scored].size + self._biases[scored].size)
        step = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxcor": 5, **tolerances}).x
        self._weights, self._biases = after(step)
        weights = np.zeros((len(self._classes), len(self._mean)))
        weights[:, self._varies] = self._weights
        return LogisticModel(
            classes=self._classes, mean=self._mean, spread=self._spread, weights=weights, biases=self._biases
        )

    def _cross_entropy(self, weights: Matrix, biases: Matrix) -> tuple[float, NDArray[np.float32]]:
        """Return the mean cross-entropy, and its gradient in the scores, with shape (classes, rows)."""
        scored = slice(self._first_scored, None)
        rows = np.arange(self.num_rows)
        scores = np.zeros((len(weights), self.num_rows), np.float32)
        scores[scored] = weights[scored].astype(np.float32) @ self._design.T
        scores += (biases - weights @ self._offset).astype(np.float32)[:, None]
        scores -= scores.max(axis=0)
        errors = np.exp(scores.clip(min=-30))  # smaller numbers become denormal, and slow
        totals = errors.sum(axis=0)
        loss = (np.log(totals) - scores[self._y, rows]).mean(dtype=np.float64)
        errors /= totals
        errors[self._y, rows] -= 1
        errors /= self.num_rows
        return float(loss), errors
