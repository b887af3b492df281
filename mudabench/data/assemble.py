"""From what a reader found to a data set: one class map, content order and a fingerprint."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from mudabench.data.catalog import Benchmark
from mudabench.data.dataset import Dataset, Domain, Kind, Split
from mudabench.data.findings import count_differences, findings
from mudabench.data.readers.found import PART_ENDING, PART_NAME, Found, FoundDomain, FoundSplit
from mudabench.data.samples import order_by_content
from mudabench.errors import MudabenchError
from mudabench.spelling import abbreviations, key_order, name_key, usual_spellings
from mudabench.text import some_of

_LARGEST_DIGIT_SIDE = 32


def assemble(name: str, root: Path | None, found: Found, benchmark: Benchmark | None, skip_bad_images: bool) -> Dataset:
    raw = _in_order(found.domains, benchmark, root)
    _drop_placeholder_labels(raw, found.warnings)
    spellings = usual_spellings(label for domain in raw.values() for label in _spellings_in(domain))
    if garbled := [text for text in (name, *raw, *spellings.values()) if re.search("[\ud800-\udfff]", text)]:
        raise MudabenchError(f"The name {garbled[0]!a} is not UTF-8, so it cannot be stored. Rename its folder.")
    keys = sorted(spellings, key=key_order)
    if len(keys) < 2:
        little = f"the one class {spellings[keys[0]]!r}" if keys else "no labelled domain"
        raise MudabenchError(
            f"{root} has {little}, and there must be two classes or more. "
            "Lay it out as <domain>/<class>/<images>, and give the folder that holds the domains."
        )
    kind, position = _kind(raw), {key: index for index, key in enumerate(keys)}
    shorts = [known.abbreviation for known in benchmark.domains] if benchmark else abbreviations(list(raw))
    bad_files: dict[str, str] = {}
    domains = []
    for (domain, parts), short in zip(raw.items(), shorts, strict=True):
        splits = {part: _ordered(domain, split, position, bad_files) for part, split in parts.items()}
        domains.append(Domain(name=domain, abbreviation=short, train=splits["train"], test=splits.get("test")))
    if bad_files and not (skip_bad_images and all(len(split.samples) for d in domains for split in d.splits)):
        remedy = "Nothing is left of a domain without them." if skip_bad_images else "Or pass --skip-bad-images."
        raise MudabenchError(f"{describe_bad_files(bad_files, root)}\nMend or remove them. {remedy}")

    unlabelled = tuple(domain.name for domain in domains if domain.train.labels is None)
    dataset = Dataset(
        name=name,
        kind=kind,
        root=root,
        classes=tuple(spellings[key] for key in keys),
        domains=tuple(domains),
        targets=unlabelled or (benchmark.target_names if benchmark else tuple(raw)),
        fingerprint=_fingerprint(domains, keys),
        warnings=(),
        bad_files=bad_files,
    )
    differences = count_differences(dataset, benchmark) if benchmark else []
    return replace(dataset, warnings=(*found.warnings, *differences, *findings(dataset)))


def describe_bad_files(bad_files: dict[str, str], root: Path | None) -> str:
    lines = [f"  {name}: {reason}" for name, reason in sorted(bad_files.items())]
    return "\n".join([f"{len(lines):,} image(s) in {root} cannot be read:", *lines])


def _in_order(
    domains: dict[str, FoundDomain], benchmark: Benchmark | None, root: Path | None
) -> dict[str, FoundDomain]:
    """A benchmark's domains and classes take the papers' names."""
    names: dict[str, str] = {}
    for name, domain in domains.items():
        known = benchmark and benchmark.domain(name)
        if (twin := names.setdefault(known.name if known else name_key(name), name)) != name:
            raise MudabenchError(f"{twin!r} and {name!r} in {root} count as the same domain. Merge or rename them.")
        if "train" not in domain:
            raise MudabenchError(f"{name} has a test part but no training part. Mark some of its images as train.")
    _refuse_parts_as_domains(domains)
    if benchmark is None:
        if len(domains) < 2:
            raise MudabenchError(f"{root} holds only the domain {', '.join(domains)}. Give the folder of all domains.")
        return {names[key]: domains[names[key]] for key in sorted(names, key=key_order)}
    if missing := [known.name for known in benchmark.domains if known.name not in names]:
        raise MudabenchError(f"{root} lacks {', '.join(missing)} of {benchmark.name}. To use the rest, give its path.")
    numbered = {str(number): name for number, name in enumerate(benchmark.class_names)}
    for split in (split for domain in domains.values() for split in domain.values()):
        split.labels = [numbered.get(name_key(label), label) for label in split.labels]
    return {known.name: domains[names[known.name]] for known in benchmark.domains}


def _refuse_parts_as_domains(names: Iterable[str]) -> None:
    """As a source, one part of a domain would hand the target's own labels to training."""
    wholes: dict[str, str] = {}
    for name in names:
        whole = re.sub(rf"(?i)^({PART_NAME})[\s_-]|{PART_ENDING}$", "", name)
        if (twin := wholes.setdefault(name_key(whole), name)) != name:
            raise MudabenchError(
                f"{twin!r} and {name!r} seem to be parts of one domain. Put them in one, as train/ and test/ folders, "
                "a split column, or x_train and x_test in one file. If they are two domains, rename one."
            )


def _spellings_in(domain: FoundDomain) -> set[str]:
    """Where a folder has a class's name, its spelling stands for every way that a list or manifest typed it."""
    spellings = usual_spellings(label for split in domain.values() for label in split.labels if label)
    folders = {name.rpartition("/")[0].rpartition("/")[2] for split in domain.values() for name in split.names}
    return set((spellings | {key: f for key, f in usual_spellings(folders).items() if key in spellings}).values())


def _drop_placeholder_labels(domains: dict[str, FoundDomain], warnings: list[str]) -> None:
    """A domain that is all `unknown`, `-1` or `images/`, beside domains with real classes, has no labels."""
    keys = {
        name: {name_key(label) for split in domain.values() for label in set(split.labels)}
        for name, domain in domains.items()
    }
    real = set().union(*(classes for classes in keys.values() if len(classes) > 1))
    for name, domain in domains.items():
        for split in domain.values():
            if real and len(own := set(map(name_key, split.labels))) == 1 and not own & real and split.labels[0]:
                warnings.append(f"{name}'s only label, {split.labels[0]!r}, is no class elsewhere, and is ignored.")
                split.labels = [""] * len(split.labels)


def _kind(domains: dict[str, FoundDomain]) -> Kind:
    contents = {name: [split.content for split in domain.values()] for name, domain in domains.items()}
    shapes = {name: {c.shape[1:] for c in parts if isinstance(c, np.ndarray)} for name, parts in contents.items()}
    every = set().union(*shapes.values())
    if any(len(shape) == 1 for shape in every):
        if len(every) > 1:
            found = ", ".join(f"{name} {' and '.join(map(str, own))}" for name, own in shapes.items())
            raise MudabenchError(f"All domains need features of one width, and their shapes are: {found}.")
        return "features"
    return "digits" if every and max(map(max, every)) <= _LARGEST_DIGIT_SIDE else "objects"


def _ordered(domain: str, split: FoundSplit, position: dict[str, int], bad_files: dict[str, str]) -> Split:
    without = [name for name, label in zip(split.names, split.labels, strict=True) if not label]
    if 0 < len(without) < len(split.names):
        raise MudabenchError(
            f"{domain} has labels, but not for {some_of(without)}. Label those, or make them a domain of their own."
        )
    labels = [position.get(name_key(label), -1) for label in split.labels]
    samples, order, faults = order_by_content(split.content, split.names, labels)
    bad_files |= faults
    return Split(samples=samples, labels=None if without else np.array(labels, np.int64)[order])


def _fingerprint(domains: list[Domain], class_keys: list[str]) -> str:
    def parts(domain: Domain) -> list[object]:
        return [(s.samples.fingerprint, None if s.labels is None else s.labels.tolist()) for s in domain.splits]

    content = [class_keys, {name_key(domain.name): parts(domain) for domain in domains}]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
