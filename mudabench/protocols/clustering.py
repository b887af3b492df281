"""k-means, and how well two groupings agree. Both run at every evaluation point, so they must take milliseconds.

Importing scikit-learn's would take longer than a small run's whole share for them.
"""

import math

import numpy as np
from numpy.typing import NDArray

_MOST_ROUNDS = 20


def k_means(points: NDArray[np.float32], clusters: int) -> NDArray[np.intp]:
    """Each point's cluster, by Lloyd's rounds from a greedy k-means++ start with a fixed seed."""
    points = points - points.mean(axis=0)
    squares = np.einsum("ij,ij->i", points, points)
    centres = points[_starting_rows(points, squares, clusters)]
    assigned = np.full(len(points), -1)
    for _ in range(_MOST_ROUNDS):
        nearest = (np.einsum("ij,ij->i", centres, centres) - 2 * points @ centres.T).argmin(axis=1)
        if np.array_equal(nearest, assigned):
            break
        assigned = nearest
        members = (np.unique(assigned)[:, None] == assigned).astype(points.dtype)
        centres = members @ points / members.sum(axis=1, keepdims=True)
    return assigned


def _starting_rows(points: NDArray[np.float32], squares: NDArray[np.float32], clusters: int) -> list[int]:
    distances = np.maximum(squares[:, None] + squares - 2 * (points @ points.T), 0)
    random, tries = np.random.default_rng(0), 2 + int(math.log(clusters))
    rows, to_nearest = [0], distances[0]
    while len(rows) < clusters and to_nearest.any():
        running = to_nearest.cumsum(dtype=np.float64)
        candidates = running.searchsorted(random.random(tries) * running[-1])
        outcomes = np.minimum(to_nearest, distances[candidates])
        best = outcomes.sum(axis=1).argmin()
        rows.append(candidates[best])
        to_nearest = outcomes[best]
    return rows


def adjusted_mutual_information(first: NDArray[np.integer], second: NDArray[np.integer]) -> float:
    """(MI − E[MI]) / (the mean of the two entropies − E[MI]), as in Vinh et al., 2010. A single group scores 0."""
    total = len(first)
    (rows, row_sizes), (columns, column_sizes) = (
        np.unique(groups, return_inverse=True, return_counts=True)[1:] for groups in (first, second)
    )
    if len(row_sizes) == 1 or len(column_sizes) == 1:
        return 0.0
    entropies = _entropy(row_sizes) + _entropy(column_sizes)
    mutual = entropies - _entropy(np.unique(rows * total + columns, return_counts=True)[1])
    expected = _expected_by_chance(row_sizes, column_sizes)
    room = entropies / 2 - expected
    return (mutual - expected) / room if room > 1e-9 else 1.0  # no room: each point is alone in both


def _entropy(sizes: NDArray[np.integer]) -> float:
    shares = sizes / sizes.sum()
    return float(-shares @ np.log(shares))


def _expected_by_chance(row_sizes: NDArray[np.integer], column_sizes: NDArray[np.integer]) -> float:
    """Groups of a and b points have n in common with a hypergeometric probability."""
    total = int(row_sizes.sum())
    log_factorial = np.concatenate([[0], np.log(np.arange(1, total + 1)).cumsum()])

    def log_choose(whole: NDArray[np.integer] | int, part: NDArray[np.integer]) -> NDArray[np.float64]:
        return np.asarray(log_factorial[whole] - log_factorial[part] - log_factorial[whole - part])

    (a, a_times), (b, b_times) = (np.unique(sizes, return_counts=True) for sizes in (row_sizes, column_sizes))
    n = np.arange(1, min(a[-1], b[-1]) + 1)
    i, j, k = np.nonzero((n <= np.minimum.outer(a, b)[..., None]) & (n >= np.add.outer(a, b)[..., None] - total))
    a, b, n = a[i], b[j], n[k]
    probability = np.exp(log_choose(a, n) + log_choose(total - a, b - n) - log_choose(total, b))
    return float(np.sum(a_times[i] * b_times[j] * probability * n / total * np.log(total * n / (a * b))))
