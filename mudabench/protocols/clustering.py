"""k-means and adjusted mutual information, for the selection rule `cluster`.

Both run at every evaluation point, so they must take milliseconds. Merely importing scikit-learn's versions would take
longer than a small run can spend on them.
"""

import math

import numpy as np
from numpy.typing import NDArray

_MOST_ROUNDS = 20


def k_means(points: NDArray[np.float32], clusters: int) -> NDArray[np.intp]:
    """Return each point's cluster, by Lloyd's algorithm from a greedy k-means++ start with a fixed seed."""
    points = points - points.mean(axis=0)
    squares = np.einsum("ij,ij->i", points, points)
    centres = points[_starting_rows(points, squares, clusters)]
    assigned = np.full(len(points), -1)
    for _ in range(_MOST_ROUNDS):
        # A point's own squared length is left out, since it is the same for every centre.
        distances = np.einsum("ij,ij->i", centres, centres) - 2 * points @ centres.T
        nearest = distances.argmin(axis=1)
        if np.array_equal(nearest, assigned):
            break
        assigned = nearest
        members = (np.unique(assigned)[:, None] == assigned).astype(points.dtype)
        centres = members @ points / members.sum(axis=1, keepdims=True)
    return assigned


def _starting_rows(points: NDArray[np.float32], squares: NDArray[np.float32], clusters: int) -> list[int]:
    """Return the rows that greedy k-means++ picks as the first centres. `squares` holds their squared lengths."""
    distances = np.maximum(squares[:, None] + squares - 2 * (points @ points.T), 0)
    random = np.random.default_rng(0)
    tries = 2 + int(math.log(clusters))
    rows = [0]
    to_nearest = distances[0]
    while len(rows) < clusters and to_nearest.any():
        running = to_nearest.cumsum(dtype=np.float64)
        candidates = running.searchsorted(random.random(tries) * running[-1])
        outcomes = np.minimum(to_nearest, distances[candidates])
        best = outcomes.sum(axis=1).argmin()
        rows.append(candidates[best])
        to_nearest = outcomes[best]
    return rows


def adjusted_mutual_information(first: NDArray[np.integer], second: NDArray[np.integer]) -> float:
    """Return how well two groupings of the same points agree, corrected for chance.

    The score is (MI − E[MI]) / (the mean of the two entropies − E[MI]), as in Vinh et al., 2010. It is 0 if either
    grouping has a single group.
    """
    total = len(first)
    _, rows, row_sizes = np.unique(first, return_inverse=True, return_counts=True)
    _, columns, column_sizes = np.unique(second, return_inverse=True, return_counts=True)
    if len(row_sizes) == 1 or len(column_sizes) == 1:
        return 0.0
    entropies = _entropy(row_sizes) + _entropy(column_sizes)
    _, cell_sizes = np.unique(rows * total + columns, return_counts=True)
    mutual = entropies - _entropy(cell_sizes)
    expected = _expected_by_chance(row_sizes, column_sizes)
    most_above_chance = entropies / 2 - expected
    if most_above_chance > 1e-9:
        return (mutual - expected) / most_above_chance
    return 1.0  # each point is alone in its group, in both groupings


def _entropy(sizes: NDArray[np.integer]) -> float:
    shares = sizes / sizes.sum()
    return float(-shares @ np.log(shares))


def _expected_by_chance(row_sizes: NDArray[np.integer], column_sizes: NDArray[np.integer]) -> float:
    """Return E[MI], the mean mutual information of random groupings with these group sizes.

    The chance that groups of a and b points have n points in common is hypergeometric.
    """
    total = int(row_sizes.sum())
    log_factorial = np.concatenate([[0], np.log(np.arange(1, total + 1)).cumsum()])

    def log_choose(whole: NDArray[np.integer] | int, part: NDArray[np.integer]) -> NDArray[np.float64]:
        return np.asarray(log_factorial[whole] - log_factorial[part] - log_factorial[whole - part])

    a, a_times = np.unique(row_sizes, return_counts=True)
    b, b_times = np.unique(column_sizes, return_counts=True)
    n = np.arange(1, min(a[-1], b[-1]) + 1)
    most_in_common = np.minimum.outer(a, b)[..., None]
    fewest_in_common = np.add.outer(a, b)[..., None] - total
    i, j, k = np.nonzero((n <= most_in_common) & (n >= fewest_in_common))
    a, b, n = a[i], b[j], n[k]
    probability = np.exp(log_choose(a, n) + log_choose(total - a, b - n) - log_choose(total, b))
    return float(np.sum(a_times[i] * b_times[j] * probability * n / total * np.log(total * n / (a * b))))
