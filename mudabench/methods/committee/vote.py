"""Turning the members' probabilities into one calibrated answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mudabench.interface.base import Matrix
from mudabench.methods.committee.views import MEMBERS
from mudabench.methods.graph_ridge import Labels

_FLOOR = 1e-3  # spread over the classes, so that one confident mistake cannot decide a temperature
_POWERS = np.geomspace(1 / 16, 4, 25)


class ValidationFold(NamedTuple):
    """One rehearsal's outcome."""

    opinions: Matrix  # members × samples × classes
    y: Labels

    @property
    def accuracies(self) -> Matrix:
        return np.asarray(100 * (self.opinions.argmax(axis=2) == self.y).mean(axis=1))


@dataclass(frozen=True)
class Vote:
    weights: Matrix
    power: Matrix  # one number: the inverse of a temperature

    @classmethod
    def rehearsed(cls, trials: Sequence[ValidationFold], points: float, handicaps: Matrix | float = 0) -> Self:
        """A member that is `points` behind another has 1/e of its weight. `handicaps` are taken from the accuracies."""
        accuracies = np.mean([trial.accuracies for trial in trials], axis=0) if trials else np.zeros(len(MEMBERS))
        plain = cls(_weights(accuracies / points), np.ones(1))
        power = _best_power([(plain(trial.opinions), trial.y) for trial in trials]) if trials else 1.0
        return cls(_weights((accuracies - handicaps) / points), np.array([power]))

    def __call__(self, opinions: Matrix) -> Matrix:
        return _sharpened(np.tensordot(self.weights, opinions, 1), self.power)


def _weights(scores: Matrix) -> Matrix:
    weights = np.exp(scores - scores.max())
    return np.asarray(weights / weights.sum())


def _sharpened(probabilities: Matrix, power: Matrix | float) -> Matrix:
    raised = (probabilities + _FLOOR / probabilities.shape[-1]) ** power
    return np.asarray(raised / raised.sum(axis=-1, keepdims=True))


def _best_power(answers: Sequence[tuple[Matrix, Labels]]) -> float:
    """By the log-loss of the confidence, as a forecast of being right. Each rehearsal counts alike."""
    losses = np.zeros(len(_POWERS))
    for probabilities, y in answers:
        right = probabilities.argmax(axis=1) == y
        for position, power in enumerate(_POWERS):
            confidence = _sharpened(probabilities, power).max(axis=1)
            losses[position] -= np.log(np.where(right, confidence, 1 - confidence) + _FLOOR).mean()
    return float(_POWERS[losses.argmin()])
