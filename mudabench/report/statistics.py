"""Welch's and the paired test, Holm's correction and the interval that also counts the sampling of images."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtr, stdtrit

ALPHA = 0.05
ROUNDING = 1e-9  # accuracies closer than this differ only by the order in which floats were added


@dataclass(frozen=True)
class Sample:
    """One value per seed, summarised."""

    mean: float
    sd: float | None  # with ddof=1; None for one seed
    n: int

    @classmethod
    def of(cls, values: Collection[float]) -> Self:
        n = len(values)
        mean = math.fsum(values) / n
        if n == 1:
            return cls(mean, None, 1)
        sd = math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (n - 1))
        return cls(mean, sd if sd > ROUNDING else 0.0, n)

    @property
    def variance_of_mean(self) -> float:
        return (self.sd or 0.0) ** 2 / self.n


@dataclass(frozen=True)
class Test:
    """A two-sided p-value, and the 95% interval of the difference."""

    p: float
    low: float
    high: float


def why_untestable(*samples: Sample) -> str | None:
    if min(sample.n for sample in samples) < 2:
        return "one seed"
    return None if any(sample.sd for sample in samples) else "no variance"


def welch(a: Sample, b: Sample, image_differences: Sequence[NDArray[np.floating]] = ()) -> Test | None:
    """Test a.mean − b.mean, or give None where there is one seed or nothing varies.

    `image_differences` has, for each task, every image's difference in seed-averaged correctness, in points. Each
    task then adds its own variance term, and the degrees of freedom are Satterthwaite's over all the terms.
    """
    return _t_test(a.mean - b.mean, [a, b], image_differences)


def paired(differences: Sample, image_differences: Sequence[NDArray[np.floating]] = ()) -> Test | None:
    """As `welch`, for two rows whose runs with one seed are not independent."""
    return _t_test(differences.mean, [differences], image_differences)


def _t_test(gain: float, samples: Sequence[Sample], image_differences: Sequence[NDArray[np.floating]]) -> Test | None:
    if min(sample.n for sample in samples) < 2:
        return None
    terms = [(sample.variance_of_mean, sample.n - 1) for sample in samples]
    terms += [
        (float(task.var(ddof=1)) / len(task) / len(image_differences) ** 2, len(task) - 1)
        for task in image_differences
        if len(task) > 1
    ]
    variance = sum(term for term, _ in terms)
    if variance < ROUNDING**2:
        return None
    freedom = variance**2 / sum(term**2 / degrees for term, degrees in terms)
    error = math.sqrt(variance)
    reach = float(stdtrit(freedom, 1 - ALPHA / 2)) * error
    return Test(float(2 * stdtr(freedom, -abs(gain) / error)), gain - reach, gain + reach)


def within_classes(differences: NDArray[np.floating], labels: NDArray[np.integer]) -> NDArray[np.floating]:
    """Values whose s²/n is the variance of a class mean, Σ_c s_c²/n_c over K². A class's lone image counts whole."""
    counts = np.bincount(labels)
    own = counts[labels]
    means = np.bincount(labels, differences)[labels] / own
    residuals = np.where(own > 1, (differences - means) * np.sqrt(own / np.maximum(own - 1, 1)), differences)
    return np.asarray(residuals * math.sqrt(len(labels) * (len(labels) - 1)) / (np.count_nonzero(counts) * own))


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's adjusted p-values. A comparison that had no test is no member of the family."""
    adjusted = iter(_holm(np.array([p for p in p_values if p is not None])).tolist())
    return [None if p is None else next(adjusted) for p in p_values]


def _holm(p_values: NDArray[np.float64]) -> NDArray[np.float64]:
    order = np.argsort(p_values)
    adjusted = np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(p_values), 0, -1))
    return np.minimum(adjusted, 1)


def best_and_tied(samples: Sequence[Sample | None]) -> tuple[set[int], set[int]]:
    """Where the best mean is, and those that Welch's test, corrected over all pairs, cannot tell from it."""
    present = {position: sample for position, sample in enumerate(samples) if sample}
    if len(present) < 2:
        return set(), set()
    top = max(sample.mean for sample in present.values())
    best = {position for position, sample in present.items() if top - sample.mean < ROUNDING}

    # As `welch`, but for all pairs at once: a call for each would make a large table's time quadratic in Python.
    repeated = {position: sample for position, sample in present.items() if sample.n > 1}
    positions = np.array(list(repeated), int)
    mean, variance, n = np.array([(s.mean, s.variance_of_mean, s.n) for s in repeated.values()]).reshape(-1, 3).T
    a, b = np.triu_indices(len(repeated), 1)
    varies = variance[a] + variance[b] > 0
    a, b = a[varies], b[varies]
    pooled = variance[a] + variance[b]
    freedom = pooled**2 / (variance[a] ** 2 / (n[a] - 1) + variance[b] ** 2 / (n[b] - 1))
    t, p_values = np.abs(mean[a] - mean[b]) / np.sqrt(pooled), np.ones(len(a))
    far = t > -ndtri(ALPHA / 2)  # no closer pair can be significant, and the t distribution is slow to evaluate
    p_values[far] = 2 * stdtr(freedom[far], -t[far])
    alike = _holm(p_values) >= ALPHA
    is_best = np.isin(positions, list(best))
    tied = np.concatenate([a[alike & is_best[b]], b[alike & is_best[a]]])
    return best, set(positions[tied].tolist()) - best
