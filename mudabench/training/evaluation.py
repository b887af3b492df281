"""Predicting the target, and scoring the predictions without its labels."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mudabench.inputs.problem import Problem
from mudabench.methods.base import Context
from mudabench.names import Rule
from mudabench.store.arrays import accuracy
from mudabench.training.contract import check_probabilities, checked_prediction

Predict = Callable[[Tensor], object]

_PROBABILITIES_PER_PIECE = 2**22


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

    def __init__(self, classes: int) -> None:
        self._rows, self._uncertainty = 0, 0.0
        self._totals = torch.zeros(classes, dtype=torch.float64)
        self._folded = torch.zeros(0, classes, dtype=torch.float64)  # has the singular values of all rows so far

    def add(self, probabilities: Tensor) -> None:
        rows = probabilities.double()
        rows = rows / rows.sum(dim=1, keepdim=True)
        self._rows += len(rows)
        self._uncertainty += torch.special.entr(rows).sum(dim=1).sum().item()
        self._totals += rows.sum(dim=0)
        if len(self._folded) > rows.shape[1]:
            self._folded = torch.linalg.qr(self._folded, mode="r").R
        self._folded = torch.cat([self._folded, rows])

    def result(self) -> dict[Rule, float]:
        uncertainty = self._uncertainty / self._rows
        return {
            "entropy": -uncertainty,
            "im": torch.special.entr(self._totals / self._rows).sum().item() - uncertainty,
            "bnm": torch.linalg.svdvals(self._folded).sum().item() / self._rows,
        }


def predict_all(
    predict: Predict,
    batches: Iterable[Tensor],
    context: Context,
    observe: Callable[[Tensor], None] = lambda probabilities: None,
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """The classes chosen (1 + heads, images), and the answer's confidence. `observe` gets its probabilities."""
    classes, confidences = [], []
    for probabilities, chosen in _pieces(predict, batches, context):
        check_probabilities(probabilities, context)
        observe(probabilities)
        classes.append(chosen)
        confidences.append(probabilities.amax(dim=1))
    return torch.cat(classes, dim=1).int().numpy(), torch.cat(confidences).numpy()


def _pieces(predict: Predict, batches: Iterable[Tensor], context: Context) -> Iterator[tuple[Tensor, Tensor]]:
    """Many batches at a time, on the host: few enough to bound the memory, and enough that a GPU seldom waits."""
    answers: list[Tensor] = []
    classes: list[Tensor] = []
    rows = 0
    for x in batches:
        if rows * context.num_classes >= _PROBABILITIES_PER_PIECE:
            yield torch.cat(answers).cpu(), torch.cat(classes, dim=1).cpu()
            answers, classes, rows = [], [], 0
        stacked = checked_prediction(predict(x), len(x), context)
        answers.append(stacked[0].clone())  # a view would keep every head's probabilities alive
        classes.append(stacked.argmax(dim=-1))
        rows += len(x)
    yield torch.cat(answers).cpu(), torch.cat(classes, dim=1).cpu()


def take_snapshot(predict: Predict, problem: Problem, step: int) -> Snapshot:
    label_free = LabelFreeScores(problem.context.num_classes)
    classes, confidence = predict_all(predict, problem.batches(problem.scored), problem.context, label_free.add)
    scores = label_free.result()
    held_out = [
        accuracy(predict_all(predict, problem.batches(source.prediction), problem.context)[0][0], source.labels)
        for source in problem.held_out
        if source.labels is not None
    ]
    if held_out:
        scores["source-val"] = float(np.mean(held_out))
    return Snapshot(step=step, classes=classes, confidence=confidence, scores=scores)
