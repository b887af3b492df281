"""Predicts the target at an evaluation point, and scores the predictions without its labels."""

import functools
import math
from bdb import BdbQuit
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mudabench.core.errors import MudabenchError
from mudabench.core.names import RuleName
from mudabench.interface.base import Context
from mudabench.modalities.pools import Pool
from mudabench.modalities.problem import PREDICTION_BATCHES, Problem
from mudabench.nn import Prediction
from mudabench.protocols.metrics import accuracy
from mudabench.protocols.registering import is_built_in
from mudabench.protocols.rules import RULES, TargetView
from mudabench.training.contract import BrokenMethod, check_probabilities, checked_prediction
from mudabench.training.devices import tuned_convolutions

Predict = Callable[[Tensor], object]
Embed = Callable[[Tensor], Tensor]

_BUFFERED_PROBABILITIES = 2**22


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """The predictions on the target at one evaluation point, and each selection rule's score for them."""

    step: int
    classes: NDArray[np.int32]  # (1 + heads, images); one past the last class is the answer "unknown"
    confidence: NDArray[np.float32]
    scores: dict[RuleName, float]


class Tally:
    """Running statistics of a matrix P of probabilities, for the selection rules.

    P is added a few rows at a time, and is never held whole. Rows are first scaled to sum to 1, since under category
    shift they may not.
    """

    def __init__(self, rows: int, classes: int) -> None:
        self._rows = rows
        self._entropy_sum = 0.0
        self._totals = torch.zeros(classes, dtype=torch.float64)
        # The buffer's filled part has the same singular values as all the rows so far. When it is full, a QR
        # decomposition reduces it to `classes` rows that still do.
        capacity = min(rows, classes + max(classes, _BUFFERED_PROBABILITIES // classes))
        self._buffer = torch.empty(capacity, classes, dtype=torch.float64)
        self._filled = 0

    def add(self, probabilities: Tensor) -> None:
        rows = probabilities.double()
        rows = rows / rows.sum(dim=1, keepdim=True)
        self._entropy_sum += torch.special.entr(rows).sum().item()
        self._totals += rows.sum(dim=0)
        while len(rows):
            if self._filled == len(self._buffer):
                self._filled = rows.shape[1]
                self._buffer[: self._filled] = torch.linalg.qr(self._buffer, mode="r").R
            taken = min(len(rows), len(self._buffer) - self._filled)
            self._buffer[self._filled : self._filled + taken] = rows[:taken]
            self._filled += taken
            rows = rows[taken:]

    @property
    def mean_entropy(self) -> float:
        return self._entropy_sum / self._rows

    @property
    def entropy_of_mean(self) -> float:
        return float(torch.special.entr(self._totals / self._rows).sum())

    @property
    def nuclear_norm(self) -> float:
        return float(torch.linalg.svdvals(self._buffer[: self._filled]).sum()) / self._rows


class NoFeatures(BrokenMethod):
    """A method's `embed` does not work, which matters only to a rule that asks for features."""


@dataclass(kw_only=True)
class _RuleInputs:
    """The `TargetView` that rules are given.

    Its tensors are copies, so that a rule that works in place cannot change what the next rule sees.
    """

    num_classes: int
    mean_entropy: float
    entropy_of_mean: float
    nuclear_norm: float
    source_accuracy: float | None
    classes: NDArray[np.int32]
    first_rows: Callable[[str, int], Tensor]  # takes "probabilities" or "features", and a number of rows

    @property
    def predicted(self) -> Tensor:
        return torch.tensor(self.classes, dtype=torch.int64)

    @property
    def probabilities(self) -> Tensor:
        return self.first_rows("probabilities", len(self.classes)).clone()

    @property
    def features(self) -> Tensor:
        return self.first_rows("features", len(self.classes)).clone()

    def sample(self, size: int) -> TargetView:
        return replace(self, classes=self.classes[:size])  # rows are ordered by a hash, so these are random


def rule_scores(view: TargetView) -> dict[RuleName, float]:
    """Return each rule's score, with NaN where a rule cannot judge this evaluation point.

    A rule may draw random numbers without changing those that training draws.
    """
    scores = {}
    for name, rule in RULES.items():
        if rule.score is None:
            continue
        try:
            with torch.random.fork_rng(devices=[]):
                score = rule.score(view)
            scores[name] = math.nan if score is None else float(score)
        except BdbQuit:
            raise
        except Exception as error:
            if not is_built_in(rule.score):
                raise MudabenchError(f"the rule {name} failed: {type(error).__name__}: {error}") from error
            if not isinstance(error, NoFeatures):
                raise
    return scores


def predict_all(
    predict: Predict,
    batches: Iterable[Tensor],
    context: Context,
    observe: Callable[[Tensor], None] = lambda probabilities: None,
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Return the predicted classes, with shape (1 + heads, images), and the confidence of each prediction.

    `observe` is called with the probabilities of each batch.
    """
    # The results are kept as bytes. Small tensors that outlive their batch would keep the allocator from reusing the
    # memory of the large ones.
    classes = bytearray()
    confidences = bytearray()
    for x in batches:
        stacked = checked_prediction(predict(x), len(x), context)
        probabilities = stacked[0].cpu()
        check_probabilities(probabilities, context)
        observe(probabilities)
        classes += stacked.argmax(dim=-1).T.int().cpu().numpy().tobytes()
        confidences += probabilities.amax(dim=1).numpy().tobytes()
    confidence = np.frombuffer(confidences, np.float32)
    by_image = np.frombuffer(classes, np.int32).reshape(len(confidence), -1)
    return by_image.T.copy(), confidence


def predict_pool(
    predict: Predict, problem: Problem, pool: Pool, observe: Callable[[Tensor], None] = lambda probabilities: None
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Return what `predict_all` does for all of a pool's samples, with one batch shape for the network."""

    def predict_batch(x: Tensor) -> Tensor | Prediction:
        stacked = _in_one_shape(lambda x: checked_prediction(predict(x), len(x), problem.context), x, problem, dim=1)
        return Prediction(probabilities=stacked[0], heads=stacked[1:]) if len(stacked) > 1 else stacked[0]

    return predict_all(predict_batch, problem.batches(pool), problem.context, observe)


def _in_one_shape(compute: Callable[[Tensor], Tensor], x: Tensor, problem: Problem, dim: int = 0) -> Tensor:
    """Return `compute(x)`, whose samples lie along `dim`. Images are repeated up to the largest batch's size.

    Every domain's batches then share one shape, and so one search for the quickest convolutions.
    """
    if problem.view is None:
        return compute(x)
    rows = torch.arange(PREDICTION_BATCHES * problem.context.batch_size, device=x.device) % len(x)
    with tuned_convolutions():
        return compute(problem.view.laid_out(x[rows])).narrow(dim, 0, len(x))


def take_snapshot(
    predict: Predict, embed: Embed, problem: Problem, step: int, on_target: Predict | None = None
) -> Snapshot:
    """Predict the target, and let every selection rule score the predictions.

    If `on_target` is given, it predicts the target, and `predict` is used only for the sources' held-out samples.
    """
    context = problem.context
    predict_target = on_target or predict

    def probabilities(x: Tensor) -> Tensor:
        stacked = checked_prediction(predict_target(x), len(x), context)
        return torch.nn.functional.normalize(stacked[0], p=1)

    def features(x: Tensor) -> Tensor:
        try:
            return embed(x).reshape(len(x), -1)
        except Exception as error:
            raise NoFeatures(f"embed(self, x) failed: {error}") from error

    @functools.cache
    def first_rows(kind: str, count: int) -> Tensor:
        of_batch = probabilities if kind == "probabilities" else features
        batches = problem.batches(problem.scored, first=count)
        return torch.cat([_in_one_shape(of_batch, x, problem).float().cpu() for x in batches])

    tally = Tally(len(problem.scored), context.num_classes)
    classes, confidence = predict_pool(predict_target, problem, problem.scored, tally.add)
    source_accuracies = []
    for source in problem.held_out:
        if source.labels is not None:
            source_classes, _ = predict_pool(predict, problem, source.prediction)
            source_accuracies.append(accuracy(source.labels, source_classes[0]))
    view = _RuleInputs(
        num_classes=context.num_classes,
        mean_entropy=tally.mean_entropy,
        entropy_of_mean=tally.entropy_of_mean,
        nuclear_norm=tally.nuclear_norm,
        source_accuracy=float(np.mean(source_accuracies)) if source_accuracies else None,
        classes=classes[0],
        first_rows=first_rows,
    )
    return Snapshot(step=step, classes=classes, confidence=confidence, scores=rule_scores(view))
