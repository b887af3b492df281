"""The weighted vote of the members, and the rule that decides whether it replaces the tuned logistic regression."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from mudabench.interface.base import Matrix
from mudabench.methods.committee.findings import Metric
from mudabench.methods.committee.members import MEMBERS, TUNED
from mudabench.methods.graph_ridge import Labels

_FLOOR = 1e-3  # this much probability is spread over the classes, so one confident mistake cannot set the temperature
_POWERS = np.geomspace(1 / 16, 16, 25)
_LEAST_WEIGHT = 0.02  # a member with less has no say, and costs nothing when predicting
_STANDARD_ERRORS = 1


class ValidationFold(NamedTuple):
    """The members' predictions for one set of held-out rows, those rows' labels, and the metric that scores them."""

    probabilities: Matrix  # members × samples × classes
    y: Labels
    metric: Metric

    @property
    def row_weights(self) -> Matrix:
        """Return each row's weight in the metric. They sum to 1."""
        weights = np.ones(len(self.y)) if self.metric == "accuracy" else 1 / np.bincount(self.y)[self.y]
        return np.asarray(weights / weights.sum())

    @property
    def accuracies(self) -> Matrix:
        """Return each member's score, in percent."""
        return np.asarray(100 * (self.probabilities.argmax(axis=2) == self.y) @ self.row_weights)

    def score(self, probabilities: Matrix) -> float:
        """Return the score of any probabilities for these rows, in percent."""
        return float(100 * (probabilities.argmax(axis=1) == self.y) @ self.row_weights)


@dataclass(frozen=True)
class Vote:
    """A weighted mean of the members' probabilities, calibrated by temperature scaling."""

    weights: Matrix
    power: Matrix  # one number, which is the inverse of the temperature

    @classmethod
    def from_validation(cls, folds: Sequence[ValidationFold], points: float, penalties: Matrix | float = 0) -> Self:
        """Weigh the members by their held-out scores less `penalties`, and leave the temperature at 1.

        A member that is `points` behind another gets 1/e of its weight.
        """
        scores = np.mean([fold.accuracies for fold in folds], axis=0) if folds else np.zeros(len(MEMBERS))
        scores = (scores - penalties) / points
        weights = np.exp(scores - scores.max())
        weights[weights < _LEAST_WEIGHT * weights.sum()] = 0
        return cls(weights / weights.sum(), np.ones(1))

    @property
    def is_tuned_alone(self) -> bool:
        return bool(self.weights[TUNED] == 1)

    def calibrated(self, folds: Sequence[ValidationFold]) -> Self:
        """Return the vote with the temperature under which its confidence best forecasts being right, by log-loss."""
        losses = np.zeros(len(_POWERS))
        for fold in folds:
            mean = np.tensordot(self.weights, fold.probabilities, 1)
            is_right = mean.argmax(axis=1) == fold.y
            for position, power in enumerate(_POWERS):
                confidence = sharpened(mean, power).max(axis=1)
                losses[position] -= np.log(np.where(is_right, confidence, 1 - confidence) + _FLOOR) @ fold.row_weights
        return type(self)(self.weights, _POWERS[[losses.argmin()]]) if folds else self

    def __call__(self, probabilities: Matrix) -> Matrix:
        """Combine members × samples × classes into samples × classes."""
        return sharpened(np.tensordot(self.weights, probabilities, 1), self.power)


def choose_votes(
    folds: Sequence[ValidationFold], points: float, penalties: Matrix, *, may_adapt: bool
) -> tuple[Vote, Vote]:
    """Return the answer's vote for the held-out sources, and for the target, whose members get the `penalties`.

    Both give all the weight to the tuned logistic regression, unless the members' vote is expected to beat it.
    """
    held_out = Vote.from_validation(folds, points)
    target = Vote.from_validation(folds, points, penalties)
    if not (may_adapt and _has_reason_to_adapt(folds, held_out, penalties[TUNED] - target.weights @ penalties)):
        held_out = target = Vote(np.eye(len(MEMBERS))[TUNED], np.ones(1))
    held_out = held_out.calibrated(folds)
    return held_out, Vote(target.weights, held_out.power)


def _has_reason_to_adapt(folds: Sequence[ValidationFold], vote: Vote, extra_gain: float) -> bool:
    """Return whether the vote's mean gain on the held-out sources, plus `extra_gain`, is more than chance."""
    if not folds:
        return False
    gains = np.array([fold.score(vote(fold.probabilities)) - fold.accuracies[TUNED] for fold in folds])
    by_source = gains.reshape(-1, 2).mean(axis=1)
    error = by_source.std() / np.sqrt(max(len(by_source) - 1, 1))
    return bool(by_source.mean() + extra_gain > _STANDARD_ERRORS * error)


def sharpened(probabilities: Matrix, power: Matrix | float) -> Matrix:
    """Raise the probabilities to a power, and normalise them again."""
    raised = (probabilities + _FLOOR / probabilities.shape[-1]) ** power
    return np.asarray(raised / raised.sum(axis=-1, keepdims=True))
