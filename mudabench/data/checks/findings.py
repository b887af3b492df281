"""Warnings about a data set that is odd but can still be used."""

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np

from mudabench.catalog.benchmarks import Benchmark
from mudabench.core.spelling import close_key, name_key
from mudabench.core.text import some_of
from mudabench.data.dataset import Dataset, Domain, Samples
from mudabench.data.settings import SETTINGS_FILE, DatasetSettings, for_domain

_SHARE_EQUAL_BY_CHANCE = 0.2


def findings(dataset: Dataset, settings: DatasetSettings) -> Iterator[str]:
    """Yield warnings about unreadable images, doubtful labels and leaks between domains."""
    if dataset.bad_files:
        yield f"{len(dataset.bad_files):,} unreadable image(s) are left out: {some_of(sorted(dataset.bad_files))}."
    firsts = [for_domain(settings.first_label, domain.name) for domain in dataset.domains]
    declared = any(first is not None and first < 0 for first in firsts)
    if "-1" in dataset.classes and len(dataset.classes) > 2 and not declared:  # two classes are often −1 and 1
        yield (
            "-1 is trained as a class. If it marks samples with no label, make those a domain of their own. If it is "
            f"a class, write first_label = -1 in {SETTINGS_FILE}."
        )
    yield from _similar_class_names(dataset)
    for domain in dataset.domains:
        yield from _odd_labels(domain, dataset)
    yield from _leaks(dataset)


def repeats_in_test_parts(dataset: Dataset) -> Iterator[str]:
    """Yield warnings for the samples that are in both parts of a domain.

    No run both trains on their labels and is scored on them, so this only serves someone who is checking the data.
    """
    for domain in dataset.domains:
        if domain.test and (pairs := _copies(domain.train.samples, domain.test.samples, dataset)):
            yield f"{domain.name} has {len(pairs):,} sample(s) in both its parts: {some_of(pairs, 3)}."


def leak_warning(first: str, second: str, pairs: Sequence[str], what: str) -> str:
    """Return the warning for a leak between two domains or test parts. `pairs` has each copy's two names."""
    return (
        f"Leak: {first} and {second} share {len(pairs):,} {what}, which flatters the accuracy on either: "
        f"{some_of(sorted(pairs), 3)}."
    )


def _leaks(dataset: Dataset) -> Iterator[str]:
    for our_parts, their_parts in combinations(map(_parts, dataset.domains), 2):
        for (first, ours), (second, theirs) in product(our_parts.items(), their_parts.items()):
            if pairs := _copies(ours, theirs, dataset):
                yield leak_warning(first, second, pairs, "sample(s)")


def _parts(domain: Domain) -> dict[str, Samples]:
    """Return the samples of each part of a domain, by what a message calls that part."""
    names = (domain.name, f"{domain.name}'s test part")
    return {name: split.samples for name, split in zip(names, domain.splits, strict=False)}


def _copies(first: Samples, second: Samples, dataset: Dataset) -> list[str]:
    """Return each copied sample's two names."""
    copied = dataset.modality.copied_digests(first, second)
    if not copied:
        return []
    ours = dict(zip(first.digests, first.names, strict=True))
    theirs = dict(zip(second.digests, second.names, strict=True))
    return sorted(f"{ours[digest]} = {theirs[digest]}" for digest in copied)


def count_differences(dataset: Dataset, benchmark: Benchmark) -> Iterator[str]:
    """Yield a warning wherever this copy has another number of classes or samples than the benchmark."""
    consequence = "so results may not compare with published ones"
    if len(dataset.classes) != benchmark.classes:
        yield f"{benchmark.name} has {benchmark.classes} classes and this copy {len(dataset.classes)}, {consequence}."
    for domain, known in zip(dataset.domains, benchmark.domains, strict=True):
        count = sum(len(split.samples) for split in domain.splits)
        if known.images not in (None, count):
            noun = dataset.modality.noun
            yield f"{domain.name} has {known.images:,} {noun} and this copy {count:,}, {consequence}."


def _classes_of(domain: Domain) -> set[int]:
    classes: set[int] = set()
    for split in domain.splits:
        if split.labels is not None:
            classes.update(np.unique(split.labels).tolist())
    return classes


def _similar_class_names(dataset: Dataset) -> Iterator[str]:
    """Yield a warning for each class whose name may be a misspelling of another's.

    A misspelling occurs in fewer domains, so two names that the very same domains use count as two classes.
    """
    classes_by_domain = [_classes_of(domain) for domain in dataset.domains]
    used_by = [[label in classes for classes in classes_by_domain] for label in range(len(dataset.classes))]
    for label, name in enumerate(dataset.classes):
        earlier = {
            name_key(other): other for i, other in enumerate(dataset.classes[:label]) if used_by[i] != used_by[label]
        }
        if close := close_key(name_key(name), earlier):
            yield f"{earlier[close]!r} and {name!r} are kept as two classes. If they are one, give them one name."


def _odd_labels(domain: Domain, dataset: Dataset) -> Iterator[str]:
    """Yield warnings if a domain has one class, shares no class, or has equal samples with different labels."""
    elsewhere = {label for other in dataset.domains if other is not domain for label in _classes_of(other)}
    classes = _classes_of(domain)
    if len(classes) == 1:
        only = dataset.classes[classes.pop()]
        yield f"All of {domain.name} has the class {only!r}. If that is a placeholder, remove the labels."
    elif classes and elsewhere and not classes & elsewhere:
        listed = some_of([dataset.classes[label] for label in sorted(classes)])
        remedy = dataset.modality.how_to_remove_labels
        yield (
            f"No other domain has any of {domain.name}'s classes: {listed}. If those are not classes, {remedy}. "
            f"If they are other names for the same classes, use relabel in {SETTINGS_FILE}."
        )
    for split in domain.splits:
        if split.labels is not None:
            digests = split.samples.digests  # these are sorted, so equal samples are next to each other
            labels = split.labels.tolist()
            repeats = [i for i in range(1, len(labels)) if digests[i] == digests[i - 1]]
            conflicting = [i for i in repeats if labels[i] != labels[i - 1]]
            if dataset.modality.equal_by_chance and len(repeats) > _SHARE_EQUAL_BY_CHANCE * len(labels):
                continue  # rows of a few discrete values are equal by chance, and may well differ in class
            if names := sorted(split.samples.names[i] for i in conflicting):
                yield (
                    f"{domain.name} has {len(names)} sample(s) twice with different labels; "
                    f"all are kept: {some_of(names, 3)}."
                )
