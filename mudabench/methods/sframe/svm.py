"""A linear SVM with the squared hinge loss, fitted by Newton's method.

It stands in for liblinear, which takes many minutes on sFRAME's features.
"""

import itertools

import numpy as np
import scipy  # Its parts load on first use, so that the runs of other methods do not wait for them.
from numpy.typing import NDArray

from mudabench.interface.base import Matrix

_TOLERANCE = 1e-10
# Full Newton steps converge far sooner than steps with a line search, but may cycle. So only this many are taken.
_FULL_STEPS = 30


def one_against_rest(x: Matrix, labels: NDArray[np.int64], cost: float) -> Matrix:
    """Return a column w for each label that occurs, which minimises ½|w|² + cost Σ max(0, 1 − ±x·w)²."""
    signs = np.where(labels[:, None] == np.unique(labels), 1.0, -1.0)
    starts = _ridge(x, signs, cost)  # this is the first step from 0, which all classes can take at once
    columns = [_descend(x, class_signs, start, cost) for class_signs, start in zip(signs.T, starts.T, strict=True)]
    return np.stack(columns, axis=1)


def _descend(x: Matrix, signs: Matrix, w: Matrix, cost: float) -> Matrix:
    """Minimise one class's loss, starting from `w`.

    On the samples inside the margin, the loss is that of ridge regression. Each step moves towards the minimum of
    that, until the set of those samples stops changing.
    """
    slack = 1 - signs * (x @ w)
    for taken in itertools.count():
        inside = slack > 0
        direction = _ridge(x[inside], signs[inside], cost) - w
        gain = signs * (x @ direction)
        line = (float(w @ direction), float(direction @ direction), slack, gain, cost)
        if _slope(0, *line) > -_TOLERANCE * (w @ w + cost * np.square(slack[inside]).sum()):
            break
        needs_line_search = taken >= _FULL_STEPS and _slope(1, *line) > 0
        step = scipy.optimize.brentq(_slope, 0, 1, args=line) if needs_line_search else 1
        w = w + step * direction
        slack = slack - step * gain
    return w


def _slope(step: float, start: float, curvature: float, slack: Matrix, gain: Matrix, cost: float) -> float:
    """Return the derivative of the loss along the search direction, at a distance of `step`."""
    return float(start + step * curvature - 2 * cost * gain @ np.maximum(slack - step * gain, 0))


def _ridge(x: Matrix, targets: Matrix, cost: float) -> Matrix:
    """Solve ridge regression, in the dual form if there are fewer samples than features."""
    wide = len(x) < x.shape[1]
    gram = x @ x.T if wide else x.T @ x
    gram[np.diag_indices_from(gram)] += 1 / (2 * cost)
    factor = scipy.linalg.cho_factor(gram.T, overwrite_a=True)
    if wide:
        return np.asarray(x.T @ scipy.linalg.cho_solve(factor, targets))
    return np.asarray(scipy.linalg.cho_solve(factor, x.T @ targets))
