"""Predicting the target, and scoring the predictions without its labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mudabench.engine.contract import check_probabilities, checked_prediction
from mudabench.engine.problem import Problem
from mudabench.methods.base import Context
from mudabench.names import Rule
from mudabench.store.arrays import accuracy

Predict = Callable[[Tensor], object]


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    step: int
    classes: NDArray[np.int32]  # (1 + heads, images)
    confidence: NDArray[np.float32]
    scores: dict[Rule, float]


def predict_all(predict: Predict, batches: Iterable[Tensor], context: Context) -> tuple[Tensor, Tensor]:
    """The answer's probabilities (images, classes), and the classes chosen (1 + heads, images), on the host."""
    answers, classes = [], []
    for x in batches:
        stacked = checked_prediction(predict(x), len(x), context)
        answers.append(stacked[0].clone())  # a view would keep every head's probabilities alive
        classes.append(stacked.argmax(dim=-1))
    probabilities = torch.cat(answers).cpu()
    check_probabilities(probabilities, context)
    return probabilities, torch.cat(classes, dim=1).cpu()


def label_free_scores(probabilities: Tensor) -> dict[Rule, float]:
    """Higher is better. Rows are first scaled to sum to 1, which under category shift they need not.

    entropy: −mean_i H(P_i).  im: H(mean_i P_i) − mean_i H(P_i).  bnm: the sum of P's singular values, over n.
    """
    rows = probabilities.double()
    rows = rows / rows.sum(dim=1, keepdim=True)
    uncertainty = torch.special.entr(rows).sum(dim=1).mean().item()
    diversity = torch.special.entr(rows.mean(dim=0)).sum().item()
    return {
        "entropy": -uncertainty,
        "im": diversity - uncertainty,
        "bnm": torch.linalg.svdvals(rows).sum().item() / len(rows),
    }


def take_snapshot(predict: Predict, problem: Problem, step: int) -> Snapshot:
    probabilities, classes = predict_all(predict, problem.batches(problem.scored), problem.context)
    scores = label_free_scores(probabilities)
    held_out = [
        accuracy(predict_all(predict, problem.batches(source.prediction), problem.context)[1][0].numpy(), source.labels)
        for source in problem.held_out
        if source.labels is not None
    ]
    if held_out:
        scores["source-val"] = float(np.mean(held_out))
    return Snapshot(
        step=step, classes=classes.int().numpy(), confidence=probabilities.amax(dim=1).numpy(), scores=scores
    )
