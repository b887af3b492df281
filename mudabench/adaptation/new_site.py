"""The task of `adapt`: which domain is the new site, which columns can serve, and a few labels as one more source."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np

from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.spelling import name_key
from mudabench.core.text import some_of
from mudabench.data.dataset import Dataset, Domain, Finding, Split
from mudabench.data.samples import ArrayRows, Subset
from mudabench.data.tables.questions import refusal


def sole_target(dataset: Dataset) -> str:
    """Return the name of the new site when none is given, or ask for it if several could be meant."""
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


def refuse_recoded_columns(dataset: Dataset, sites: Collection[str]) -> None:
    """Refuse sites whose values seem to mean different things. The answers would be wrong, and sure of themselves."""
    findings = (finding for finding in dataset.findings if not set(sites).isdisjoint(finding.sites))
    if questions := [finding.question for finding in findings if finding.question]:
        raise refusal(questions, dataset.settings)


def unusable_columns(dataset: Dataset, target: Domain) -> list[Finding]:
    """Return the findings of columns that are empty or stuck at the target."""
    found = [each for each in dataset.findings if each.kind in ("empty", "stuck") and target.name in each.sites]
    # Among sparse counts, a word that one site never uses is no fault.
    return found if found and isinstance(target.train.samples.array(), np.ndarray) else []


def without_unusable_columns(dataset: Dataset, target: Domain) -> Dataset:
    """Return the data set with nothing to learn from the columns that are empty or stuck at the target.

    Every other site gets the target's value there. Rows so keep their width, and a model takes the same files.
    """
    unusable = unusable_columns(dataset, target)
    positions = sorted(position for finding in unusable for position in finding.positions)
    if not positions:
        return dataset
    features = np.asarray(target.train.samples.array())
    if len(positions) == features.shape[1]:
        raise MudabenchError(f"Every column is empty or stuck at {target.name}, so its rows cannot be told apart.")
    constants = np.median(np.nan_to_num(features[:, positions]), axis=0)
    schema = target.schema and target.schema.with_unused(positions)

    def blanked(split: Split) -> Split:
        samples = split.samples
        rows = np.array(samples.array())
        rows[:, positions] = constants
        # The digests stay those of the rows as they were read, by which copies at the target are found.
        return replace(split, samples=ArrayRows(samples.names, samples.digests, rows, samples.ids))

    def changed(domain: Domain) -> Domain:
        if domain is target:
            return replace(domain, schema=schema)
        return replace(domain, schema=schema, train=blanked(domain.train))

    acted_on = "The model is validated and trained without it."
    return replace(
        dataset,
        domains=tuple(map(changed, dataset.domains)),
        findings=tuple(replace(each, advice=acted_on) if each in unusable else each for each in dataset.findings),
        fingerprint=hashlib.sha256(repr((dataset.fingerprint, target.name, positions)).encode()).hexdigest(),
    )


def with_labelled_part(dataset: Dataset, target: Domain, labels: Mapping[int, str]) -> Dataset:
    """Return the data set with one more domain, which holds the target's samples at these positions and classes.

    The target keeps those samples, and loses any labels of its own, so that no stored accuracy counts what was trained
    on.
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
    part = replace(target, name=name, abbreviation=name, alias="", train=split)
    unlabelled = replace(target, train=replace(target.train, labels=None))
    content = repr((dataset.fingerprint, name, [(row, name_key(labels[row])) for row in rows]))
    return replace(
        dataset,
        classes=tuple(classes),
        domains=(*(unlabelled if domain is target else domain for domain in dataset.domains), part),
        targets=(target.name,),
        fingerprint=hashlib.sha256(content.encode()).hexdigest(),
    )
