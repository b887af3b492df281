"""The Python call behind `data check`, which looks for faults in a data set before any training."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mudabench.core.errors import UsageError
from mudabench.core.outputs import Output, claim_output
from mudabench.core.text import some_of
from mudabench.data.cache import temporary_cache
from mudabench.data.checks.findings import repeats_in_test_parts
from mudabench.data.contact_sheet import draw_contact_sheet
from mudabench.data.dataset import Dataset, Split
from mudabench.data.in_memory import DataArgument, DataSettings, InMemory, name_or_data
from mudabench.data.layouts.tree import children, files_under, images_under
from mudabench.data.load import load_dataset, locate

UNLABELLED = "(no label)"


@dataclass(frozen=True, kw_only=True)
class DataCheck:
    """What `check_data` returns."""

    name: str
    fingerprint: str  # of the readable files; two copies with the same one give the same runs
    counts: pd.DataFrame  # a row per class, and a column per domain or test part
    bad_files: dict[str, str]  # why each cannot be read
    duplicates: list[list[str]]  # groups of identical samples within a domain
    warnings: list[str]
    has_images: bool  # a contact sheet needs them
    summary: str = ""  # what the files were taken to be: layout, images or features, shape, range and classes
    schema: str = ""  # for tables, each column's role and type


def check_data(
    dataset: DataArgument = "digits-mini",
    *,
    data_dir: str | Path | None = None,
    data_settings: DataSettings = None,
    contact_sheet: str | Path | None = None,
    force: bool = False,
) -> DataCheck:
    """Count a data set, given by name, by path or in memory as for `run`, and find its faults.

    data_dir: the data folder, in place of `MUDABENCH_DATA`.
    data_settings: as for `run`.
    contact_sheet: a PNG file to draw examples of every class in.
    force: replace that file even if it is not an unchanged contact sheet.

    >>> mudabench.check_data("digits-mini").counts
    """
    given = name_or_data(dataset, data_settings)
    sheet = None if contact_sheet is None else _claim_sheet(contact_sheet, given, data_dir, force)
    with temporary_cache() if isinstance(given, InMemory) else nullcontext():
        return _check(load_dataset(given, data_dir=data_dir, skip_bad_images=True), sheet)


def _claim_sheet(file: str | Path, dataset: str | Path | InMemory, data_dir: str | Path | None, force: bool) -> Output:
    """Claim the contact sheet's file, which must not be one of the data set's."""
    if isinstance(dataset, InMemory):
        return claim_output(file, "contact sheet", inputs=(), force=force)
    root, _ = locate(dataset, data_dir)
    images = (image for folder in children(root)[0] for image in images_under(folder))
    return claim_output(file, "contact sheet", inputs=images, data_files=files_under(root), force=force)


def _check(loaded: Dataset, sheet: Output | None) -> DataCheck:
    parts = {}
    for domain in loaded.domains:
        parts[domain.name] = domain.train
        if domain.test is not None:
            parts[f"{domain.name} (test)"] = domain.test
    if sheet is not None:
        if not loaded.modality.has_pictures:
            raise UsageError(f"{loaded.name} holds {loaded.modality.name}, so there are no images for a contact sheet.")
        sheet.write(draw_contact_sheet(loaded))
    counts = pd.DataFrame(
        {name: _counts(split, loaded) for name, split in parts.items()}, [*loaded.classes, UNLABELLED]
    )
    schema = loaded.domains[0].schema
    return DataCheck(
        name=loaded.name,
        fingerprint=loaded.fingerprint,
        counts=counts[counts.any(axis=1)],
        bad_files=dict(sorted(loaded.bad_files.items())),
        duplicates=sorted(group for split in parts.values() for group in _duplicates(split)),
        warnings=[
            *loaded.warnings,
            *repeats_in_test_parts(loaded),
            *_lone_classes(loaded, counts),
            *loaded.modality.hidden_copies({name: split.samples for name, split in parts.items()}),
            *(finding.warning for finding in loaded.findings),
        ],
        has_images=loaded.modality.has_pictures,
        summary=loaded.summary,
        schema=schema.describe() if schema else "",
    )


def _counts(split: Split, dataset: Dataset) -> list[int]:
    """Return the number of samples in each class, and last the number with no label."""
    labels = np.full(len(split.samples), len(dataset.classes)) if split.labels is None else split.labels
    return list(np.bincount(labels, minlength=len(dataset.classes) + 1).tolist())


def _duplicates(split: Split) -> list[list[str]]:
    """Return the names in each group of identical samples."""
    groups = defaultdict(list)
    for digest, name in zip(split.samples.digests, split.samples.names, strict=True):
        groups[digest].append(name)
    return [sorted(names) for names in groups.values() if len(names) > 1]


def _lone_classes(dataset: Dataset, counts: pd.DataFrame) -> Iterator[str]:
    """Yield a warning for each domain that has classes which no other domain has."""
    labelled = [domain.name for domain in dataset.domains if domain.train.labels is not None]
    if len(labelled) < 2:
        return
    present = counts.iloc[:-1][labelled] > 0  # The last row counts the samples with no label.
    in_one_domain = present.sum(axis=1) == 1
    for domain in labelled:
        lone = list(present.index[present[domain] & in_one_domain])
        if lone:
            yield f"Only {domain} has {some_of(lone)}. With it as the target, no source can teach those."
