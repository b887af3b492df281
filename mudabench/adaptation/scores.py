"""Scoring three answers on the same labelled samples: the model's, that of not adapting, and a constant one."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mudabench.analysis.significance.proportions import paired_difference, share_interval
from mudabench.methods.committee.findings import Metric

Contender = Literal["answer", "unadapted", "constant"]
CONTENDERS: tuple[Contender, ...] = ("answer", "unadapted", "constant")

FEWEST_TO_SCORE = 20  # With fewer labels, the interval of an accuracy near 75% is over 40 points wide.

_SHUFFLES = 2000
_SELDOM = 0.01


class Figure(NamedTuple):
    """A score or a difference of scores with its 95% interval, all in percent."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Comparison:
    """Labelled samples that the model was not trained on, with the columns `label`, `answer` and `unadapted`."""

    table: pd.DataFrame

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def class_counts(self) -> Counter[str]:
        return Counter(self.table.label.value_counts(sort=False).to_dict())

    @property
    def commonest_class(self) -> str:
        """Return the class that the constant answer gives, which is the best one for these samples."""
        return min(self.class_counts, key=lambda name: (-self.class_counts[name], name))

    @property
    def confusion(self) -> Counter[tuple[str, str]]:
        """Count the samples by their label and the model's answer."""
        return Counter(self.table.value_counts(["label", "answer"]).to_dict())

    def is_right(self, contender: Contender) -> NDArray[np.bool_]:
        answers = self.commonest_class if contender == "constant" else self.table[contender]
        return np.asarray(self.table.label == answers, bool)

    def score(self, contender: Contender, metric: Metric) -> Figure:
        is_right = self.is_right(contender)
        figures = []
        for rows in self._groups(metric):
            right = int(is_right[rows].sum())
            figures.append(Figure(right / len(rows), *share_interval(right, len(rows))))
        return _mean_in_percent(figures)

    def lead(self, over: Contender, metric: Metric) -> Figure:
        """Return by how many points the model's answer beats another, paired sample by sample."""
        differences = self.is_right("answer").astype(float) - self.is_right(over)
        figures = []
        for rows in self._groups(metric):
            test = paired_difference(differences[rows])
            figures.append(Figure(float(differences[rows].mean()), test.low, test.high))
        return _mean_in_percent(figures)

    def mostly_missed_classes(self) -> list[str]:
        """Return the classes of which the model clearly finds fewer than half."""
        confusion = self.confusion
        sizes = sorted(self.class_counts.items())
        return [name for name, size in sizes if share_interval(confusion[name, name], size)[1] < 0.5]

    def agrees_beyond_chance(self) -> bool:
        """Return whether the answers match the labels more often than they would if the labels were shuffled."""
        numbers, _ = pd.factorize(pd.concat([self.table.label, self.table.answer]))
        labels, answers = numbers.reshape(2, -1)
        random = np.random.default_rng(0)
        by_chance = np.array([np.sum(random.permutation(labels) == answers) for _ in range(_SHUFFLES)])
        return bool(np.mean(by_chance >= np.sum(labels == answers)) < _SELDOM)

    def _groups(self, metric: Metric) -> list[NDArray[np.intp]]:
        """Return the groups of rows whose accuracies the metric averages."""
        return [np.arange(len(self))] if metric == "accuracy" else self._rows_of_each_class

    @cached_property
    def _rows_of_each_class(self) -> list[NDArray[np.intp]]:
        return list(self.table.groupby("label").indices.values())


def _mean_in_percent(shares: list[Figure]) -> Figure:
    """Return the mean of independent shares. Their intervals are combined by Zou and Donner's MOVER method."""
    scale = 100 / len(shares)
    mean = scale * sum(share.value for share in shares)
    below = scale * math.hypot(*(share.value - share.low for share in shares))
    above = scale * math.hypot(*(share.high - share.value for share in shares))
    return Figure(mean, mean - below, mean + above)
