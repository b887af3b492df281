"""Predicting the target, and scoring the predictions without its labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mudabench.core.names import RuleName
from mudabench.inputs.problem import Problem
from mudabench.interface.base import Context
from mudabench.protocols.metrics import accuracy
from mudabench.protocols.rules import RULES, TargetView
from mudabench.training.contract import check_probabilities, checked_prediction

Predict = Callable[[Tensor], object]

_PROBABILITIES_PER_FOLD = 2**22


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    step: int
    classes: NDArray[np.int32]  # (1 + heads, images)
    confidence: NDArray[np.float32]
    scores: dict[RuleName, float]


class Tally:
    """What rules need of a matrix P of probabilities that is given some rows at a time, and is never held whole.

    Rows are first scaled to sum to 1, which under category shift they need not.
    """

    def __init__(self, rows: int, classes: int) -> None:
        self._rows, self._uncertainty = rows, 0.0
        self._totals = torch.zeros(classes, dtype=torch.float64)
        # Its filled part has the singular values of all rows so far. When it is full, QR folds it into `classes` rows.
        room = min(rows, classes + max(classes, _PROBABILITIES_PER_FOLD // classes))
        self._buffer, self._filled = torch.empty(room, classes, dtype=torch.float64), 0

    def add(self, probabilities: Tensor) -> None:
        rows = probabilities.double()
        rows = rows / rows.sum(dim=1, keepdim=True)
        self._uncertainty += torch.special.entr(rows).sum().item()
        self._totals += rows.sum(dim=0)
        while len(rows):
            if self._filled == len(self._buffer):
                self._filled = rows.shape[1]
                self._buffer[: self._filled] = torch.linalg.qr(self._buffer, mode="r").R
            taken = min(len(rows), len(self._buffer) - self._filled)
            self._buffer[self._filled : self._filled + taken] = rows[:taken]
            self._filled, rows = self._filled + taken, rows[taken:]

    def view(self, source_accuracy: float | None, predict_again: Callable[[], Tensor]) -> TargetView:
        return _View(
            mean_entropy=self._uncertainty / self._rows,
            entropy_of_mean=torch.special.entr(self._totals / self._rows).sum().item(),
            nuclear_norm=torch.linalg.svdvals(self._buffer[: self._filled]).sum().item() / self._rows,
            source_accuracy=source_accuracy,
            predict_again=predict_again,
        )


@dataclass(kw_only=True)
class _View:
    mean_entropy: float
    entropy_of_mean: float
    nuclear_norm: float
    source_accuracy: float | None
    predict_again: Callable[[], Tensor]

    @cached_property
    def probabilities(self) -> Tensor:
        return self.predict_again()


def rule_scores(view: TargetView) -> dict[RuleName, float]:
    scores = {name: rule.score(view) for name, rule in RULES.items() if rule.score}
    return {name: float(score) for name, score in scores.items() if score is not None}


def predict_all(
    predict: Predict,
    batches: Iterable[Tensor],
    context: Context,
    observe: Callable[[Tensor], None] = lambda probabilities: None,
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The classes chosen (1 + heads, images), and the answer's confidence. `observe` gets its probabilities."""
    # Not lists of tensors: small ones that outlive their batch keep the allocator from reusing the large ones' room.
    classes, confidences = bytearray(), bytearray()
    for x in batches:
        stacked = checked_prediction(predict(x), len(x), context)
        probabilities = stacked[0].cpu()
        check_probabilities(probabilities, context)
        observe(probabilities)
        classes += stacked.argmax(dim=-1).T.int().cpu().numpy().tobytes()
        confidences += probabilities.amax(dim=1).numpy().tobytes()
    confidence = np.frombuffer(confidences, np.float32)
    return np.frombuffer(classes, np.int32).reshape(len(confidence), -1).T.copy(), confidence


def take_snapshot(predict: Predict, problem: Problem, step: int, on_target: Predict | None = None) -> Snapshot:
    """`on_target` takes the place of `predict` for the target alone."""
    context = problem.context

    def predict_target(observe: Callable[[Tensor], None]) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        return predict_all(on_target or predict, problem.batches(problem.scored), context, observe)

    def whole_matrix() -> Tensor:
        parts: list[Tensor] = []
        predict_target(parts.append)
        return torch.nn.functional.normalize(torch.cat(parts), p=1)

    tally = Tally(len(problem.scored), context.num_classes)
    classes, confidence = predict_target(tally.add)
    held_out = [
        accuracy(source.labels, predict_all(predict, problem.batches(source.prediction), context)[0][0])
        for source in problem.held_out
        if source.labels is not None
    ]
    view = tally.view(float(np.mean(held_out)) if held_out else None, whole_matrix)
    return Snapshot(step=step, classes=classes, confidence=confidence, scores=rule_scores(view))
