"""Predicting the target, and scoring the predictions without its labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mudabench.core.names import Rule
from mudabench.inputs.problem import Problem
from mudabench.interface.base import Context
from mudabench.store.arrays import accuracy
from mudabench.training.contract import check_probabilities, checked_prediction

Predict = Callable[[Tensor], object]

_PROBABILITIES_PER_FOLD = 2**22


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    step: int
    classes: NDArray[np.int32]  # (1 + heads, images)
    confidence: NDArray[np.float32]
    scores: dict[Rule, float]


class LabelFreeScores:
    """The scores of a matrix P of probabilities that is given some rows at a time, and is never held whole.

    entropy: −mean_i H(P_i).  im: H(mean_i P_i) − mean_i H(P_i).  bnm: the sum of P's singular values, over n.
    Higher is better. Rows are first scaled to sum to 1, which under category shift they need not.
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

    def result(self) -> dict[Rule, float]:
        uncertainty = self._uncertainty / self._rows
        return {
            "entropy": -uncertainty,
            "im": torch.special.entr(self._totals / self._rows).sum().item() - uncertainty,
            "bnm": torch.linalg.svdvals(self._buffer[: self._filled]).sum().item() / self._rows,
        }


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
    label_free = LabelFreeScores(len(problem.scored), problem.context.num_classes)
    classes, confidence = predict_all(
        on_target or predict, problem.batches(problem.scored), problem.context, label_free.add
    )
    scores = label_free.result()
    held_out = [
        accuracy(predict_all(predict, problem.batches(source.prediction), problem.context)[0][0], source.labels)
        for source in problem.held_out
        if source.labels is not None
    ]
    if held_out:
        scores["source-val"] = float(np.mean(held_out))
    return Snapshot(step=step, classes=classes, confidence=confidence, scores=scores)
