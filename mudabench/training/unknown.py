"""Decides which target samples are "unknown", which means of a class that no source has. It uses no target label."""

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
_MOST_PER_CLASS = 200  # samples of each source that go into a class's mean


@dataclass(frozen=True)
class DistanceRule:
    """The rule for a method with no `is_unknown` of its own.

    A sample is unknown if its cosine distance to the sources' mean of its predicted class is above the threshold.
    """

    means: Tensor  # (classes, width)
    threshold: float


def backbone_features(model: FittedMethod, x: Tensor) -> Tensor:
    """Return the backbone's pooled features on the CPU. Those of several backbones are joined side by side."""
    if x.ndim == 2:  # the frozen track's inputs are the backbone's features already
        return x.float().cpu()
    assert isinstance(model, DeepMethod)
    backbones = [module for module in model.modules() if isinstance(module, Backbone)]
    features = torch.cat([backbone(x).pooled for backbone in backbones], dim=1) if backbones else model.embed(x)
    return features.flatten(1).float().cpu()


def own_answer(model: FittedMethod, x: Tensor) -> Tensor | None:
    """Return the checked result of the method's own `is_unknown`, or None if it gives none."""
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
    """Return whether each sample is unknown: by `rule` if there is one, and otherwise by the method itself."""
    if rule is not None:
        return (_distances(model, rule.means, x, predicted) > rule.threshold).numpy()
    flags = own_answer(model, x)
    if flags is None:
        raise BrokenMethod("is_unknown must answer for every batch, or for none")
    return flags.numpy()


def with_unknowns(
    snapshot: Snapshot, model: FittedMethod, predict: Predict, problem: Problem
) -> tuple[Snapshot, DistanceRule | None]:
    """Return the snapshot with its unknown samples marked, and the distance rule if one was needed.

    A task with no unknown classes gets its snapshot back unchanged.
    """
    if not problem.open_set:
        return snapshot, None
    rule = None
    predicted = snapshot.classes[0]
    first_batch = next(problem.batches(problem.scored))
    if own_answer(model, first_batch) is None:
        rule = _fit_rule(model, predict, problem, predicted)
    flags = _by_batch(lambda x, classes: is_unknown(model, rule, x, classes), problem, problem.scored, predicted)
    classes = np.where(flags, problem.context.num_classes, snapshot.classes).astype(np.int32)
    # An unknown sample has no confidence, since the stored one belongs to the class that was rejected.
    confidence = np.where(flags, np.nan, snapshot.confidence).astype(np.float32)
    return replace(snapshot, classes=classes, confidence=confidence), rule


def two_means_threshold(values: NDArray[np.floating]) -> float:
    """Return the threshold that splits the values into two groups with the least variance within them.

    It lies halfway between the groups. If all values are equal, it is that value, so that none is above it.
    """
    ordered = np.sort(values.astype(np.float64))
    if ordered[0] == ordered[-1]:
        return float(ordered[-1])
    # The least variance within the groups is the most variance between them.
    below = np.arange(1, len(ordered))
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * (len(ordered) - below))
    cut = between.argmax()
    return float(ordered[cut : cut + 2].mean())


def _fit_rule(
    model: FittedMethod, predict: Predict, problem: Problem, scored_classes: NDArray[np.int32]
) -> DistanceRule:
    """Fit the distance rule. Its threshold comes from the target's training part, and never from a test part."""
    means = _class_means(model, problem)
    pool = problem.target.prediction
    predicted = scored_classes
    if pool is not problem.scored:
        classes, _ = predict_pool(predict, problem, pool)
        predicted = classes[0]
    distances = _by_batch(lambda x, classes: _distances(model, means, x, classes).numpy(), problem, pool, predicted)
    return DistanceRule(means, two_means_threshold(distances))


def _class_means(model: FittedMethod, problem: Problem) -> Tensor:
    """Return the direction of each class's mean source features. Each sample is first scaled to unit length."""
    totals = []
    for label in range(problem.context.num_classes):
        total = torch.zeros(())
        for source in problem.sources:
            rows = np.flatnonzero(source.labels == label)
            # The rows are taken at even intervals, since a pooled source holds one domain after another.
            stride = max(1, (len(rows) + _MOST_PER_CLASS - 1) // _MOST_PER_CLASS)
            rows = rows[::stride]
            for start in range(0, len(rows), problem.context.batch_size):
                x = source.prediction.fetch(rows[start : start + problem.context.batch_size])
                features = backbone_features(model, x if problem.view is None else problem.view.plain(x))
                total = total + normalize(features).sum(dim=0)
        totals.append(total)
    return normalize(torch.stack(torch.broadcast_tensors(*totals)))


def _distances(model: FittedMethod, means: Tensor, x: Tensor, predicted: NDArray[np.int32]) -> Tensor:
    """Return each sample's cosine distance to the mean of its predicted class."""
    return 1 - (normalize(backbone_features(model, x)) * means[predicted]).sum(dim=1)


def _by_batch(
    of_batch: Callable[[Tensor, NDArray[np.int32]], NDArray[Any]],
    problem: Problem,
    pool: Pool,
    predicted: NDArray[np.int32],
) -> NDArray[Any]:
    """Call `of_batch` on each of a pool's batches with its predicted classes, and join the results."""
    parts = []
    done = 0
    for x in problem.batches(pool):
        parts.append(of_batch(x, predicted[done : done + len(x)]))
        done += len(x)
    return np.concatenate(parts)
