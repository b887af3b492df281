"""Answering "unknown" for a sample of a class that no source has, with no target label."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from mudabench.interface.base import DeepMethod, ShallowMethod
from mudabench.modalities.pools import Pool
from mudabench.modalities.problem import Problem
from mudabench.nn import Backbone
from mudabench.training.contract import BrokenMethod
from mudabench.training.evaluation import Predict, Snapshot, predict_pool

FittedMethod = DeepMethod | ShallowMethod
_MOST_PER_CLASS = 200  # of a source, for its class means


@dataclass(frozen=True)
class DistanceRule:
    """For a method with no answer of its own: unknown is far from the sources' mean of the predicted class."""

    means: Tensor  # (classes, width)
    threshold: float


def backbone_features(model: FittedMethod, x: Tensor) -> Tensor:
    if x.ndim == 2:  # the frozen track's inputs are the backbone's features already
        return x.float().cpu()
    assert isinstance(model, DeepMethod)
    backbones = [module for module in model.modules() if isinstance(module, Backbone)]
    features = torch.cat([backbone(x).pooled for backbone in backbones], dim=1) if backbones else model.embed(x)
    return features.flatten(1).float().cpu()


def own_answer(model: FittedMethod, x: Tensor) -> Tensor | None:
    answer = model.is_unknown(x) if isinstance(model, DeepMethod) else model.is_unknown(x.cpu().double().numpy())
    if answer is None:
        return None
    flags = answer.cpu() if isinstance(answer, Tensor) else torch.tensor(np.array(answer))
    if flags.dtype != torch.bool or flags.shape != (len(x),):
        raise BrokenMethod(f"is_unknown must give one bool for each sample, and gave {flags.dtype} {list(flags.shape)}")
    return flags


def is_unknown(
    model: FittedMethod, rule: DistanceRule | None, x: Tensor, predicted: NDArray[np.int32]
) -> NDArray[np.bool_]:
    flags = own_answer(model, x) if rule is None else _distances(model, rule.means, x, predicted) > rule.threshold
    if flags is None:
        raise BrokenMethod("is_unknown must answer for every batch, or for none")
    return flags.numpy()


def with_unknowns(
    snapshot: Snapshot, model: FittedMethod, predict: Predict, problem: Problem
) -> tuple[Snapshot, DistanceRule | None]:
    """The snapshot with the answer "unknown" in it, and the rule that gave it unless the method did."""
    if not problem.open_set:
        return snapshot, None
    rule, predicted = None, snapshot.classes[0]
    if own_answer(model, next(problem.batches(problem.scored))) is None:
        rule = _fit_rule(model, predict, problem, predicted)
    flags = _by_batch(lambda x, classes: is_unknown(model, rule, x, classes), problem, problem.scored, predicted)
    classes = np.where(flags, problem.context.num_classes, snapshot.classes).astype(np.int32)
    confidence = np.where(flags, np.nan, snapshot.confidence).astype(np.float32)  # it was of the class turned down
    return replace(snapshot, classes=classes, confidence=confidence), rule


def two_means_threshold(values: NDArray[np.floating]) -> float:
    """Halfway across the cut that leaves the least variance within the two groups. Equal values are not cut."""
    ordered = np.sort(values.astype(np.float64))
    if ordered[0] == ordered[-1]:
        return float(ordered[-1])
    below = np.arange(1, len(ordered))
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * (len(ordered) - below))
    cut = between.argmax()
    return float(ordered[cut : cut + 2].mean())


def _fit_rule(
    model: FittedMethod, predict: Predict, problem: Problem, scored_classes: NDArray[np.int32]
) -> DistanceRule:
    """The threshold comes from the part of the target that methods adapt to, and never from a test part."""
    means, pool, predicted = _class_means(model, problem), problem.target.prediction, scored_classes
    if pool is not problem.scored:
        predicted = predict_pool(predict, problem, pool)[0][0]
    distances = _by_batch(lambda x, classes: _distances(model, means, x, classes).numpy(), problem, pool, predicted)
    return DistanceRule(means, two_means_threshold(distances))


def _class_means(model: FittedMethod, problem: Problem) -> Tensor:
    """As directions, of features that are first given unit length."""
    totals = []
    for label in range(problem.context.num_classes):
        total = torch.zeros(())
        for source in problem.sources:
            rows = np.flatnonzero(source.labels == label)
            rows = rows[:: max(1, -(-len(rows) // _MOST_PER_CLASS))]  # evenly, since a pooled source is in order
            for start in range(0, len(rows), problem.context.batch_size):
                x = source.prediction.fetch(rows[start : start + problem.context.batch_size])
                features = backbone_features(model, x if problem.view is None else problem.view.plain(x))
                total = total + normalize(features).sum(dim=0)
        totals.append(total)
    return normalize(torch.stack(torch.broadcast_tensors(*totals)))


def _distances(model: FittedMethod, means: Tensor, x: Tensor, predicted: NDArray[np.int32]) -> Tensor:
    return 1 - (normalize(backbone_features(model, x)) * means[predicted]).sum(dim=1)


def _by_batch(
    of_batch: Callable[[Tensor, NDArray[np.int32]], NDArray[Any]],
    problem: Problem,
    pool: Pool,
    predicted: NDArray[np.int32],
) -> NDArray[Any]:
    parts, done = [], 0
    for x in problem.batches(pool):
        parts.append(of_batch(x, predicted[done : done + len(x)]))
        done += len(x)
    return np.concatenate(parts)
