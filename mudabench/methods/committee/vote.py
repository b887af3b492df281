"""The weighted vote that turns the members' probabilities into one calibrated prediction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mudabench.interface.base import Matrix
from mudabench.methods.committee.views import MEMBERS
from mudabench.methods.graph_ridge import Labels

_FLOOR = 1e-3  # this much probability is spread over the classes, so one confident mistake cannot set the temperature
_POWERS = np.geomspace(1 / 16, 4, 25)


class ValidationFold(NamedTuple):
    """The members' predictions for one set of held-out rows, and those rows' labels."""

    probabilities: Matrix  # members × samples × classes
    y: Labels

    @property
    def accuracies(self) -> Matrix:
        """Return each member's accuracy, in percent."""
        return np.asarray(100 * (self.probabilities.argmax(axis=2) == self.y).mean(axis=1))


@dataclass(frozen=True)
class Vote:
    """A weighted mean of the members' probabilities, calibrated by temperature scaling."""

    weights: Matrix
    power: Matrix  # one number, which is the inverse of the temperature

    @classmethod
    def from_validation(cls, folds: Sequence[ValidationFold], points: float, penalties: Matrix | float = 0) -> Self:
        """Choose the weights and the temperature from held-out validation.

        A member whose accuracy is `points` behind another's gets 1/e of its weight. `penalties` are subtracted from
        the accuracies first, but play no part in choosing the temperature.
        """
        if folds:
            accuracies = np.mean([fold.accuracies for fold in folds], axis=0)
            uncalibrated = cls(_softmax(accuracies / points), np.ones(1))
            power = _best_power([(uncalibrated(fold.probabilities), fold.y) for fold in folds])
        else:
            accuracies = np.zeros(len(MEMBERS))
            power = 1.0
        return cls(_softmax((accuracies - penalties) / points), np.array([power]))

    def __call__(self, probabilities: Matrix) -> Matrix:
        """Combine members × samples × classes into samples × classes."""
        return _sharpened(np.tensordot(self.weights, probabilities, 1), self.power)


def _softmax(scores: Matrix) -> Matrix:
    weights = np.exp(scores - scores.max())
    return np.asarray(weights / weights.sum())


def _sharpened(probabilities: Matrix, power: Matrix | float) -> Matrix:
    """Raise the probabilities to a power, and normalise them again."""
    raised = (probabilities + _FLOOR / probabilities.shape[-1]) ** power
    return np.asarray(raised / raised.sum(axis=-1, keepdims=True))


def _best_power(folds: Sequence[tuple[Matrix, Labels]]) -> float:
    """Return the power under which the confidence best forecasts being right, by log-loss. Folds count alike."""
    losses = np.zeros(len(_POWERS))
    for probabilities, y in folds:
        right = probabilities.argmax(axis=1) == y
        for position, power in enumerate(_POWERS):
            confidence = _sharpened(probabilities, power).max(axis=1)
            losses[position] -= np.log(np.where(right, confidence, 1 - confidence) + _FLOOR).mean()
    return float(_POWERS[losses.argmin()])
