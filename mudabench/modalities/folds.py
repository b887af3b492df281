"""The ceiling's tasks, which learn from some of the target's own labels and predict the rest of it."""

from dataclasses import dataclass, replace

import numpy as np

from mudabench.core.errors import UsageError
from mudabench.data.dataset import Dataset, Domain, Split
from mudabench.data.samples import Subset
from mudabench.modalities.problem import target_of
from mudabench.protocols.conditions import CONDITIONS, NONE
from mudabench.protocols.label_shift import RowIndices
from mudabench.store.spec import RunSpec, SourceSpec

FOLDS = 5
_FEWEST_TRAINED = 4  # Batch norm needs two, after any hold-out.


@dataclass(frozen=True)
class Fold:
    """An ordinary task, whose one source and whose unlabelled target are both the rows that it learns from."""

    spec: RunSpec
    dataset: Dataset
    scored: RowIndices  # The positions of the rows that it predicts, among those that the run scores.


def fold_rows(target: Domain) -> list[tuple[RowIndices, RowIndices]]:
    """Return, for each fold, the rows that it learns from and those that it predicts.

    No sample, nor a copy of it, is in both. A target with a test part has one fold, which predicts that part.
    """
    labels = target.train.labels
    digests = target.train.samples.digests
    if labels is None or target.scored.labels is None:
        raise UsageError(f"The ceiling learns from the target's own labels, and {target.name} has none.")
    if target.test:
        tested = set(target.test.samples.digests)
        untested = np.flatnonzero([digest not in tested for digest in digests])
        folds = [(untested, np.arange(len(target.test.samples)))]
    else:
        # Samples are dealt class by class, so that each fold has the target's class mix. Within a class, they are in
        # the order of their hashes.
        distinct = dict.fromkeys(digests[row] for row in np.argsort(labels, kind="stable"))
        dealt = {digest: place % FOLDS for place, digest in enumerate(distinct)}
        of_row = np.array([dealt[each] for each in digests])
        folds = [(np.flatnonzero(of_row != fold), np.flatnonzero(of_row == fold)) for fold in range(FOLDS)]
    if any(len(trained) < _FEWEST_TRAINED or not len(scored) for trained, scored in folds):
        raise UsageError(f"{target.name} has too few distinct samples for the ceiling to learn from some of them.")
    return folds


def ceiling_folds(spec: RunSpec, dataset: Dataset) -> list[Fold]:
    """Return an ordinary task for each fold of the target."""
    target = target_of(spec, dataset)
    folds = []
    for trained, scored in fold_rows(target):
        assert target.train.labels is not None
        samples = Subset(target.train.samples, trained)
        labels = target.train.labels[trained]
        source = replace(
            target, name=f"{target.name}, labelled", train=Split(samples=samples, labels=labels), test=None
        )
        unlabelled = replace(
            target,
            train=Split(samples=samples, labels=None),
            test=Split(samples=Subset(target.scored.samples, scored), labels=None),
        )
        classes = tuple(dataset.classes[label] for label in np.unique(labels))
        task = {"protocol": "source-combine", "sources": (SourceSpec(name=source.name, classes=classes),)}
        plain = spec.model_copy(update=task | dict.fromkeys(CONDITIONS, NONE))
        folds.append(Fold(plain, replace(dataset, domains=(source, unlabelled)), scored))
    return folds
