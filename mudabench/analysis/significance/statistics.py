"""The t-test over seeds, Holm's correction, and the interval that also counts the sampling of images."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

ALPHA = 0.05
POWER = 0.8  # the chance with which a planned experiment should find a gain
MOST_SEEDS = 1000  # that one command runs
ROUNDING = 1e-9  # accuracies closer than this differ only by the order in which floats were added

Scores = Sequence[Mapping[int, float]]  # for each independent task, a figure by seed; all tasks have the same seeds
Untestable = Literal["one seed", "no variance"]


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


class Interval(NamedTuple):
    low: float
    high: float


class Noise(NamedTuple):
    """An independent part of a gain's noise. It adds `variance / n` to the variance of the gain."""

    variance: float
    n: int


@dataclass(frozen=True)
class Difference:
    """A gain in the mean over tasks, with the noise that the seeds show in it."""

    gain: float
    noise: tuple[Noise, ...]

    @classmethod
    def between(cls, ours: Scores, theirs: Scores) -> Self:
        """Of two independent rows. With one task, this is Welch's test."""
        return cls(_mean(ours) - _mean(theirs), (*_noise(ours), *_noise(theirs)))

    @classmethod
    def of_pairs(cls, ours: Scores, theirs: Scores) -> Self:
        """Of two rows whose runs with one seed start alike. With one task, this is the paired t-test."""
        gaps = [{seed: a[seed] - b[seed] for seed in a} for a, b in zip(ours, theirs, strict=True)]
        return cls(_mean(ours) - _mean(theirs), _noise(gaps))

    @property
    def untestable(self) -> Untestable | None:
        if min(part.n for part in self.noise) < 2:
            return "one seed"
        return None if any(part.variance for part in self.noise) else "no variance"

    @cached_property
    def p(self) -> float | None:
        """Two-sided."""
        if self.untestable:
            return None
        error, freedom = _error_and_freedom(self.noise)
        return float(2 * stdtr(freedom, -abs(self.gain) / error))

    @property
    def interval(self) -> Interval | None:
        """95%, over seeds."""
        return None if self.untestable else self._within(_margin(self.noise))

    def interval_with(self, images: Sequence[Noise]) -> Interval | None:
        """95%, over seeds and images.

        The two margins add in squares. Pooling their terms would not do: the images' many degrees of freedom can
        shrink the quantile by more than their variance widens the interval.
        """
        margin = 0 if self.untestable == "one seed" else math.hypot(_margin(self.noise), _margin(images))
        return self._within(margin) if margin else None

    @property
    def smallest_findable(self) -> float | None:
        """The least true gain that these seeds would find, four times in five."""
        return None if self.untestable else _findable(self.noise)

    @property
    def seeds_needed(self) -> int | None:
        """The seeds of each row that would find a gain of this size, four times in five. None if over `MOST_SEEDS`."""
        if self.untestable:
            return None
        for seeds in range(2, MOST_SEEDS + 1):
            if _findable([Noise(part.variance, seeds) for part in self.noise]) <= abs(self.gain):
                return seeds
        return None

    def _within(self, margin: float) -> Interval:
        return Interval(self.gain - margin, self.gain + margin)


def seed_means(scores: Scores) -> dict[int, float]:
    """Each seed's mean over the tasks."""
    return {seed: fmean([task[seed] for task in scores]) for seed in scores[0]}


def variance_share(ours: Scores, theirs: Scores) -> float:
    """The first row's part of the variance of the gain between two independent rows. One of them must vary."""
    own, other = (sum(part.variance / part.n for part in _noise(scores)) for scores in (ours, theirs))
    return own / (own + other)


def _mean(scores: Scores) -> float:
    return fmean(seed_means(scores).values())


def _noise(scores: Scores) -> tuple[Noise, ...]:
    samples = [Sample.of(task.values()) for task in scores]
    return tuple(Noise((sample.sd or 0.0) ** 2 / len(scores) ** 2, sample.n) for sample in samples)


def _error_and_freedom(noise: Sequence[Noise]) -> tuple[float, float]:
    """The standard error, and Satterthwaite's degrees of freedom."""
    variance = sum(part.variance / part.n for part in noise)
    return math.sqrt(variance), variance**2 / sum((part.variance / part.n) ** 2 / (part.n - 1) for part in noise)


def _margin(noise: Sequence[Noise]) -> float:
    if not any(part.variance for part in noise):
        return 0.0
    error, freedom = _error_and_freedom(noise)
    return float(stdtrit(freedom, 1 - ALPHA / 2)) * error


def _findable(noise: Sequence[Noise]) -> float:
    error, freedom = _error_and_freedom(noise)
    return float(stdtrit(freedom, 1 - ALPHA / 2) + stdtrit(freedom, POWER)) * error


def image_noise(differences: Sequence[NDArray[np.floating]]) -> list[Noise]:
    """From each task's differences in seed-averaged correctness, which are in points and one for each image."""
    return [Noise(float(task.var(ddof=1)) / len(differences) ** 2, len(task)) for task in differences if len(task) > 1]


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's adjusted p-values. A comparison that had no test is no member of the family."""
    tested = np.array([p for p in p_values if p is not None])
    order = np.argsort(tested)
    adjusted = np.empty(len(tested))
    adjusted[order] = np.maximum.accumulate(tested[order] * np.arange(len(tested), 0, -1))
    in_turn = iter(np.minimum(adjusted, 1).tolist())
    return [None if p is None else next(in_turn) for p in p_values]


def ranks(values: Sequence[float]) -> list[tuple[int, int]]:
    """The first and the last place that each value shares with its equals. The largest has place 1."""
    ascending, array = np.sort(values), np.asarray(values)
    above = len(values) - np.searchsorted(ascending, array + ROUNDING, side="right")
    not_below = len(values) - np.searchsorted(ascending, array - ROUNDING, side="left")
    return list(zip((above + 1).tolist(), not_below.tolist(), strict=True))


def podium(samples: Sequence[Sample | None]) -> list[Literal["best", "second"] | None]:
    """By the means to one decimal, so that figures that read the same are marked the same. One alone gets no mark."""
    means = [round(sample.mean, 1) if sample else None for sample in samples]
    present = [mean for mean in means if mean is not None]
    if len(present) < 2:
        return [None] * len(means)
    best, second, *_ = *sorted(set(present), reverse=True), math.inf
    return ["best" if mean == best else "second" if mean == second else None for mean in means]
