"""The ceiling: a model for each fold of the target, and their predictions joined as those of one run."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mudabench.data.dataset import Dataset
from mudabench.execution.fitting import Fitted, OnStep, fit
from mudabench.execution.job import Job
from mudabench.modalities.folds import Fold, ceiling_folds
from mudabench.modalities.inputs import Inputs
from mudabench.modalities.problem import build_problem, source_classes
from mudabench.store.folder import CHECKPOINT
from mudabench.training.evaluation import Snapshot


def fit_ceiling(job: Job, dataset: Dataset, inputs: Inputs, on_step: OnStep) -> Fitted:
    """Train a model on each fold, and return them as one run.

    Its history has the last fold's steps and losses, all folds' cost, and classes as the data set numbers them.
    """
    folds = ceiling_folds(job.spec.as_trained(job.seed), dataset)
    histories = []

    def progress(finished: int, steps: int, total: int, loss: float | None) -> None:
        on_step(finished * total + steps, len(folds) * total, loss)

    for number, fold in enumerate(folds):
        problem = build_problem(fold.spec, fold.dataset, inputs)
        checkpoint = job.folder.path / f"fold{number}.{CHECKPOINT}"
        fitted = fit(job, problem, checkpoint, partial(progress, number), None)
        histories.append(fitted.history)
    points = zip(*(history.snapshots for history in histories), strict=True)
    history = replace(
        fitted.history,
        updates=sum(each.updates for each in histories),
        images=sum(each.images for each in histories),
        seconds=sum(each.seconds for each in histories),
        machines=set().union(*(each.machines for each in histories)),
        snapshots=[_joined(parts, folds) for parts in points],
        pseudo_labels=[],
    )
    return replace(fitted, history=history)


def _joined(parts: Sequence[Snapshot], folds: Sequence[Fold]) -> Snapshot:
    """Join the folds' predictions at one evaluation point, in the target's order, and average their scores."""
    order = np.argsort(np.concatenate([fold.scored for fold in folds]))
    classes = [
        source_classes(fold.spec, fold.dataset.classes)[part.classes[0]]
        for part, fold in zip(parts, folds, strict=True)
    ]
    shared = [rule for rule in parts[0].scores if all(rule in part.scores for part in parts)]
    return Snapshot(
        step=parts[-1].step,
        classes=np.concatenate(classes)[None, order].astype(np.int32),
        confidence=np.concatenate([part.confidence for part in parts])[order],
        scores={rule: float(np.mean([part.scores[rule] for part in parts])) for rule in shared},
    )
