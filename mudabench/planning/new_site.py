"""The task of `adapt`: which domain is the new site, and a few labels for it as one more source."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mudabench.core.errors import UsageError
from mudabench.core.spelling import name_key
from mudabench.core.text import some_of
from mudabench.data.dataset import Dataset, Domain, Split
from mudabench.inputs.thinning import Subset


def sole_target(dataset: Dataset) -> str:
    """The new site, where none is named."""
    if len(dataset.targets) == 1:
        return dataset.targets[0]
    if unlabelled := [domain.name for domain in dataset.domains if domain.train.labels is None]:
        raise UsageError(
            f"Several sites of {dataset.name} have no labels: {some_of(unlabelled, 30)}. A model is adapted to one, so "
            "name it with --target, and give each its own -o."
        )
    raise UsageError(
        f"Every site of {dataset.name} has labels: {some_of([domain.name for domain in dataset.domains], 30)}. "
        "Name the new one with --target. Its labels then only score the answer."
    )


def with_labelled_part(dataset: Dataset, target: Domain, labels: Mapping[int, str]) -> Dataset:
    """With a last domain that holds the target's samples at these positions, under these classes.

    The target keeps them, and loses any labels of its own, so that no stored accuracy counts what was trained on.
    """
    rows = sorted(labels)
    classes = list(dict.fromkeys([*dataset.classes, *sorted(labels.values())]))
    name = f"{target.name} (labelled)"
    while name_key(name) in {name_key(domain.name) for domain in dataset.domains}:
        name += "'"
    split = Split(
        samples=Subset(target.scored.samples, np.array(rows, np.int64)),
        labels=np.array([classes.index(labels[row]) for row in rows], np.int64),
    )
    part = replace(target, name=name, abbreviation=name, alias="", train=split, test=None)
    train, *test = (replace(split, labels=None) for split in target.splits)
    unlabelled = replace(target, train=train, test=next(iter(test), None))
    content = repr((dataset.fingerprint, name, [(row, name_key(labels[row])) for row in rows]))
    return replace(
        dataset,
        classes=tuple(classes),
        domains=(*(unlabelled if domain is target else domain for domain in dataset.domains), part),
        targets=(target.name,),
        fingerprint=hashlib.sha256(content.encode()).hexdigest(),
    )
