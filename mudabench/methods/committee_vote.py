"""Turning the members' probabilities into one calibrated answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mudabench.interface.base import Matrix
from mudabench.methods.graph_ridge import Labels

_FLOOR = 1e-3  # spread over the classes, so that one confident mistake cannot decide a temperature
_POWERS = np.geomspace(1 / 16, 4, 25)


class Trial(NamedTuple):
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
    def equal(cls, members: int) -> Self:
        return cls(np.full(members, 1 / members), np.ones(1))

    @classmethod
    def rehearsed(cls, trials: Sequence[Trial], points: float) -> Self:
        """A member that is `points` behind another has 1/e of its weight."""
        accuracies = np.mean([trial.accuracies for trial in trials], axis=0)
        weights = np.exp((accuracies - accuracies.max()) / points)
        plain = cls(weights / weights.sum(), np.ones(1))
        return cls(plain.weights, np.array([_best_power([(plain(trial.opinions), trial.y) for trial in trials])]))

    def __call__(self, opinions: Matrix) -> Matrix:
        return sharpened(np.tensordot(self.weights, opinions, 1), self.power)


def sharpened(probabilities: Matrix, power: Matrix | float) -> Matrix:
    raised = (probabilities + _FLOOR / probabilities.shape[-1]) ** power
    return np.asarray(raised / raised.sum(axis=-1, keepdims=True))


def _best_power(answers: Sequence[tuple[Matrix, Labels]]) -> float:
    """By the log-loss of the confidence, as a forecast of being right. Each rehearsal counts alike."""
    losses = np.zeros(len(_POWERS))
    for probabilities, y in answers:
        right = probabilities.argmax(axis=1) == y
        for position, power in enumerate(_POWERS):
            confidence = sharpened(probabilities, power).max(axis=1)
            losses[position] -= np.log(np.where(right, confidence, 1 - confidence) + _FLOOR).mean()
    return float(_POWERS[losses.argmin()])
