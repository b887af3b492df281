"""Turns what a reader found into a data set, with one list of classes, samples in content order, and a fingerprint."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mudabench.catalog.benchmarks import Benchmark
from mudabench.core.errors import MudabenchError
from mudabench.core.spelling import abbreviations, key_order, name_key, usual_spellings
from mudabench.core.text import some_of
from mudabench.data.checks.findings import count_differences, findings
from mudabench.data.checks.labels import settle_labels
from mudabench.data.checks.summary import summarise
from mudabench.data.comparison.missing_codes import ask_about_missing_codes
from mudabench.data.dataset import Dataset, Domain, Split
from mudabench.data.layouts.found import PART_ENDING, PART_NAME, Found, FoundDomain, FoundSplit, Reading
from mudabench.data.layouts.joining import joined
from mudabench.data.modality_lookup import modality_of_domains, modality_of_split
from mudabench.data.samples import Ordered
from mudabench.data.settings import SETTINGS_FILE, DatasetSettings, DeclaredCodes, for_domain
from mudabench.data.tables.questions import refusal


def assemble(name: str, root: Path | None, found: Found, benchmark: Benchmark | None, skip_bad_images: bool) -> Dataset:
    """Check what a reader found, and return it as a data set.

    `benchmark` is the known data set that it is a copy of.
    """
    settings = found.reading.settings
    warnings = found.reading.warnings
    refuse_open_questions(found.reading, {site: list(parts.values()) for site, parts in found.domains.items()})
    settings.refuse_unknown_domains(found.domains)
    _join_new_sites(found)
    for own_name, parts in found.domains.items():
        for split in parts.values():
            split.pixel_range = for_domain(settings.pixel_range, own_name)
    settle_labels(found.domains, found.reading)
    raw = _in_order(found, benchmark, root)
    labels = [label for domain in raw.values() for label in _spellings_in(domain, settings)]
    spellings = usual_spellings(labels, settings.class_key)
    _refuse_garbled_names([name, *raw, *spellings.values()])
    keys = sorted(spellings, key=key_order)
    modality = modality_of_domains(raw)
    modality.align(raw, found.reading)
    position = {key: index for index, key in enumerate(keys)}
    if len(keys) < 2:
        what_it_has = f"the one class {spellings[keys[0]]!r}" if keys else "no labelled domain"
        advice = "Lay it out as <domain>/<class>/<images>, and give the folder that holds the domains."
        if not isinstance(next(iter(raw.values()))["train"].content, list):
            advice = "Save the labels as y, or as <domain>_y.npy beside a file from scipy.sparse.save_npz."
            if modality.has_columns and not keys and not settings.columns.label:
                advice += f' If they are a column, write columns.label = "last" or "first" in {SETTINGS_FILE}.'
        raise _refusal(f"{root} has {what_it_has}, and there must be two classes or more. {advice}", found)
    short_names = [known.abbreviation for known in benchmark.domains] if benchmark else abbreviations(list(raw))
    domains = []
    read = []
    for (domain, parts), short in zip(raw.items(), short_names, strict=True):
        splits = {}
        for part, split in parts.items():
            splits[part], ordered = _ordered(domain, split, position, found.reading)
            split.content = []  # so that an array is not held twice, once in each order
            read.append((split, ordered))
        domains.append(
            Domain(
                name=domain,
                abbreviation=short,
                alias=parts["train"].alias,
                train=splits["train"],
                test=splits.get("test"),
                pixel_range=parts["train"].pixel_range,
                feature_names=parts["train"].feature_names,
                schema=parts["train"].schema,
                recording=parts["train"].recording,
                codes=DeclaredCodes(
                    missing=settings.columns.missing, real=settings.columns.real, recode=settings.recode
                ),
            )
        )
    bad_files = {file: reason for _, ordered in read for file, reason in ordered.bad_files.items()}
    if bad_files and not (skip_bad_images and all(len(split.samples) for d in domains for split in d.splits)):
        remedy = "Nothing is left of a domain without them." if skip_bad_images else "Or pass --skip-bad-images."
        raise MudabenchError(f"{describe_bad_files(bad_files, found.reading.root)}\nMend or remove them. {remedy}")

    unlabelled = tuple(domain.name for domain in domains if domain.train.labels is None)
    classes = tuple(spellings[key] for key in keys)
    wrapper = f" in {found.reading.root.relative_to(root)}" if root and root != found.reading.root else ""
    dataset = Dataset(
        name=name,
        modality=modality,
        root=root,
        classes=classes,
        domains=tuple(domains),
        targets=unlabelled or (benchmark.target_names if benchmark else tuple(raw)),
        fingerprint=_fingerprint(domains, keys),
        summary=summarise(found.layout + wrapper, modality, read, classes),
        warnings=(),
        bad_files=bad_files,
        findings=modality.findings(domains, found),
        settings=settings,
    )
    differences = count_differences(dataset, benchmark) if benchmark else []
    return replace(dataset, warnings=tuple(dict.fromkeys((*warnings, *differences, *findings(dataset, settings)))))


def refuse_open_questions(reading: Reading, sites: Mapping[str, Sequence[FoundSplit]]) -> None:
    """Ask in one message about all that the reading left open, and which numbers stand for missing values."""
    if questions := [*reading.questions, *ask_about_missing_codes(sites, reading)]:
        raise refusal(questions, reading.settings)


def _refuse_garbled_names(names: Iterable[str]) -> None:
    """Refuse a name with surrogate characters, which Python makes of a file name's bytes that are not UTF-8."""
    for name in names:
        if re.search("[\ud800-\udfff]", name):
            raise MudabenchError(f"The name {name!a} is not UTF-8, so it cannot be stored. Rename its folder.")


def _join_new_sites(found: Found) -> None:
    """Join the parts of each site that `adapt` may predict, since it predicts every sample."""
    new_site = found.reading.new_site
    if new_site is None:
        return
    for name, parts in found.domains.items():
        if name_key(name) == name_key(new_site) or not any(any(split.labels) for split in parts.values()):
            found.domains[name] = {"train": joined(list(parts.values()))}


def _refusal(message: str, found: Found) -> MudabenchError:
    """Return an error that ends with the warnings, since what is missing may be in the files that were not used."""
    return MudabenchError("\n".join([message, *dict.fromkeys(found.reading.warnings)]))


def describe_bad_files(bad_files: dict[str, str], root: Path | None) -> str:
    lines = [f"  {name}: {reason}" for name, reason in sorted(bad_files.items())]
    return "\n".join([f"{len(lines):,} image(s){f' in {root}' if root else ''} cannot be read:", *lines])


def _in_order(found: Found, benchmark: Benchmark | None, root: Path | None) -> dict[str, FoundDomain]:
    """Check the domains, and return them in their order. A benchmark's domains and classes get the papers' names."""
    domains = found.domains
    names: dict[str, str] = {}
    for name, domain in domains.items():
        if not name.strip():
            raise MudabenchError(f"A domain in {root} has a blank name, which no command could give. Rename it.")
        known = benchmark and benchmark.domain(name)
        earlier = names.setdefault(known.name if known else name_key(name), name)
        if earlier != name:
            raise MudabenchError(f"{earlier!r} and {name!r} in {root} count as the same domain. Merge or rename them.")
        if "train" not in domain:
            raise MudabenchError(
                f"{name} has a test part but no training part. Mark some of its samples as train, or, to use all rows "
                f'as one part, write columns.split = "" in {SETTINGS_FILE}.'
            )
    _refuse_parts_as_domains(domains)
    if benchmark is None:
        if len(domains) < 2:
            raise _refusal(f"{root} holds only the domain {', '.join(domains)}. Give the folder of all domains.", found)
        return {names[key]: domains[names[key]] for key in sorted(names, key=key_order)}
    if missing := [known.name for known in benchmark.domains if known.name not in names]:
        raise MudabenchError(f"{root} lacks {', '.join(missing)} of {benchmark.name}. To use the rest, give its path.")
    numbered = {str(number): name for number, name in enumerate(benchmark.class_names)}
    for split in (split for domain in domains.values() for split in domain.values()):
        split.labels = [numbered.get(name_key(label), label) for label in split.labels]
    return {known.name: domains[names[known.name]] for known in benchmark.domains}


def _refuse_parts_as_domains(names: Iterable[str]) -> None:
    """Refuse domains such as north_train and north_test. As a source, one would leak the other's labels."""
    wholes: dict[str, str] = {}
    for name in names:
        whole = re.sub(rf"(?i)^({PART_NAME})[\s_-]|{PART_ENDING}$", "", name)
        earlier = wholes.setdefault(name_key(whole), name)
        if earlier != name:
            raise MudabenchError(
                f"{earlier!r} and {name!r} seem to be parts of one domain. Put them in one, as train/ and test/ "
                "folders, a split column, or x_train and x_test in one file. If they are two domains, rename one."
            )


def _spellings_in(domain: FoundDomain, settings: DatasetSettings) -> set[str]:
    """Return one spelling for each class of a domain. A class folder's spelling wins over any typed in a list."""
    key = settings.class_key
    spellings = usual_spellings((label for split in domain.values() for label in split.labels if label), key)
    folders = {name.rpartition("/")[0].rpartition("/")[2] for split in domain.values() for name in split.names}
    of_folders = usual_spellings(folders, key)
    return {of_folders.get(class_key, spelling) for class_key, spelling in spellings.items()}


def _ordered(domain: str, split: FoundSplit, position: dict[str, int], reading: Reading) -> tuple[Split, Ordered]:
    """Put a split in content order, and number its labels by `position`, which has each class's place."""
    without = [name for name, label in zip(split.names, split.labels, strict=True) if not label]
    if 0 < len(without) < len(split.names):
        raise MudabenchError(
            f"{domain} has labels, but not for {some_of(without)}. Label those, or make them a domain of their own."
        )
    labels = [position.get(reading.settings.class_key(label), -1) for label in split.labels]
    ordered = modality_of_split(split).order(domain, split, labels, reading)
    in_order = None if without else np.array(labels, np.int64)[ordered.order]
    return Split(samples=ordered.samples, labels=in_order), ordered


def _fingerprint(domains: list[Domain], class_keys: list[str]) -> str:
    """Return a hash of the classes, and of each domain's name, samples and labels."""

    def parts(domain: Domain) -> list[object]:
        return [(s.samples.fingerprint, None if s.labels is None else s.labels.tolist()) for s in domain.splits]

    content = [class_keys, {name_key(domain.name): parts(domain) for domain in domains}]
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
