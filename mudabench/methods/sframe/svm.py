"""A linear SVM with the squared hinge, by Newton's method. liblinear takes many minutes on sFRAME's features."""

import itertools

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import brentq

from mudabench.interface.base import Matrix

_TOLERANCE = 1e-10
_FULL_STEPS = 30  # they settle far sooner than steps with a line search, but may go round in a circle


def one_against_rest(x: Matrix, labels: NDArray[np.int64], cost: float) -> Matrix:
    """A column w for each label that occurs, which minimises ½|w|² + cost Σ max(0, 1 − ±x·w)²."""
    signs = np.where(labels[:, None] == np.unique(labels), 1.0, -1.0)
    starts = _ridge(x, signs, cost)  # the first step from 0, which all classes can take at once
    return np.stack([_descend(x, *column, cost) for column in zip(signs.T, starts.T, strict=True)], axis=1)


def _descend(x: Matrix, signs: Matrix, w: Matrix, cost: float) -> Matrix:
    """On the samples inside the margin, the loss is ridge regression's. Move towards its minimum until they settle."""
    slack = 1 - signs * (x @ w)
    for taken in itertools.count():
        inside = slack > 0
        direction = _ridge(x[inside], signs[inside], cost) - w
        gain = signs * (x @ direction)
        line = (float(w @ direction), float(direction @ direction), slack, gain, cost)
        if _slope(0, *line) > -_TOLERANCE * (w @ w + cost * np.square(slack[inside]).sum()):
            break
        step = brentq(_slope, 0, 1, args=line) if taken >= _FULL_STEPS and _slope(1, *line) > 0 else 1
        w, slack = w + step * direction, slack - step * gain
    return w


def _slope(step: float, start: float, curvature: float, slack: Matrix, gain: Matrix, cost: float) -> float:
    return float(start + step * curvature - 2 * cost * gain @ np.maximum(slack - step * gain, 0))


def _ridge(x: Matrix, targets: Matrix, cost: float) -> Matrix:
    """Solved among the samples or among the features, whichever are fewer."""
    wide = len(x) < x.shape[1]
    gram = x @ x.T if wide else x.T @ x
    gram[np.diag_indices_from(gram)] += 1 / (2 * cost)
    factor = cho_factor(gram.T, overwrite_a=True)
    return np.asarray(x.T @ cho_solve(factor, targets) if wide else cho_solve(factor, x.T @ targets))
