"""Refusing requests that could not run, and warning of those that may run badly."""

from collections.abc import Collection, Sequence

import numpy as np

from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.names import CEILING, Precision, Protocol, Track
from mudabench.core.text import counted, some_of
from mudabench.data.dataset import Dataset
from mudabench.data.settings import SETTINGS_FILE
from mudabench.execution.job import Job
from mudabench.interface.base import DeepMethod, ShallowMethod
from mudabench.interface.registry import Registered
from mudabench.modalities.problem import find_domain, source_rows, source_splits
from mudabench.modalities.thinning import thinned
from mudabench.planning.request import Request
from mudabench.planning.tasks import Transfer
from mudabench.plugins.identity import is_live, source_digest
from mudabench.protocols.conditions import UNKNOWN_CLASSES, InForce
from mudabench.protocols.unknown_classes import UNKNOWN
from mudabench.store.folder import RECORD
from mudabench.store.spec import Recipe

MOST_RUNS = 100_000
_FEWEST_STEPS_PER_SOURCE = 100
UNKNOWN_CLASSES_HINT = "To score the classes that no source has as one that a method may answer, add --unknown 0."


def refuse_methods(entries: Sequence[Registered], request: Request) -> None:
    """Refuse a method whose file has changed since it was imported, or that lacks the request's protocol."""
    for entry in entries:
        from_file = entry.source_digest is not None and not is_live(entry.method)
        if from_file and entry.source_digest != source_digest(entry.method):
            raise MudabenchError(f"{entry.file} has changed since it was imported. Restart Python to run the new code.")
        needed = "source-combine" if request.protocol == CEILING else request.protocol
        protocols = entry.method.protocols
        if needed not in protocols:
            raise UsageError(
                f"{entry.name} cannot run under {request.protocol}: "
                f"it supports only {' and '.join(protocols)}. Use --protocol {protocols[0]}."
            )


def refuse_track(entries: Sequence[Registered], track: Track) -> None:
    for entry in entries:
        if track not in entry.method.tracks:
            other = entry.method.tracks[0]
            raise UsageError(f"{entry.name} cannot run on the {track} track, only on {other}. Use --track {other}.")


def unseen_classes(transfer: Transfer, dataset: Dataset, conditions: InForce) -> str | None:
    """Return a warning if the target has classes that no source has, or refuse if that is all of them."""
    labels = thinned(find_domain(dataset, transfer.target), conditions).scored.labels
    owned = {name for source in transfer.sources for name in source.classes}
    present = [] if labels is None else [dataset.classes[label] for label in np.unique(labels)]
    unseen = [name for name in present if name not in owned]
    if UNKNOWN_CLASSES in conditions and UNKNOWN in owned:
        raise UsageError(f"A source has a class named {UNKNOWN}. Rename it with relabel in {SETTINGS_FILE}.")
    if UNKNOWN_CLASSES in conditions and labels is not None and not unseen:
        raise UsageError(f"Every class of {transfer.target} is in a source, so none is unknown. Raise --unknown.")
    if labels is None or not unseen:
        return None
    sources = "+".join(source.name for source in transfer.sources)
    if len(unseen) == len(present):
        raise MudabenchError(
            f"{transfer.target} has no class in common with {sources}: it has {some_of(unseen)}. "
            f"Name the classes alike, or, if {transfer.target} has no labels, put its images directly in its folder. "
            f"To rename classes without touching the files, use relabel in {SETTINGS_FILE}."
        )
    if UNKNOWN_CLASSES in conditions:
        return None
    return f"{transfer.target} has classes that {sources} lacks, and their images count as wrong: {', '.join(unseen)}."


def narrow_crop(recipe: Recipe, given: Collection[str]) -> list[str]:
    """Return a warning if a smaller `crop` was given and `resize` was left far larger."""
    if "resize" in given or 3 * recipe.crop >= 2 * recipe.resize:
        return []
    return [
        f"crop={recipe.crop} shows the network only a small part of each image, since resize is still {recipe.resize}. "
        f"For nearly all of it, add --set resize={round(recipe.crop * 256 / 224)}."
    ]


def starved_sources(
    entries: Sequence[Registered], recipe: Recipe, transfers: Sequence[Transfer], protocol: Protocol
) -> list[str]:
    """Return a warning for each method that shares out the steps among so many sources that each gets too few."""
    sources = max(len(transfer.sources) for transfer in transfers)
    needed = _FEWEST_STEPS_PER_SOURCE * sources
    if protocol != "multi-source" or sources == 1 or recipe.steps >= needed:
        return []
    return [
        f"{entry.name} trains on one source at each step, so with {sources} sources, a source gets only "
        f"{recipe.steps // sources} of the {counted(recipe.steps, 'step')}. To give each {_FEWEST_STEPS_PER_SOURCE}, "
        f"run every row of the table with --steps {needed}."
        for entry in entries
        if issubclass(entry.method, DeepMethod) and entry.method.sources_take_turns
    ]


def emulated_bf16(job: Job, preferred: Precision) -> list[str]:
    """Return a warning if a job must go on in bf16 on a machine that prefers fp32."""
    if job.spec.precision == "fp32" or preferred == "bf16" or job.folder.has(RECORD):
        return []
    return [
        "Some of these runs were begun in bf16, and go on in it. A processor without native bf16 is far slower at "
        "that. To start them anew in fp32, add --precision fp32."
    ]


def refuse_too_many(request: Request, runs: int, planned: int) -> None:
    """Refuse a command with too many runs. `runs` is the request's count before its settings and seeds."""
    for values in request.settings.values():
        runs *= len(values)
    if planned + runs * len(request.each_seed()) > MOST_RUNS:
        raise UsageError(f"That asks for more than {MOST_RUNS:,} runs, the limit for one command. Use a smaller grid.")


def refuse_corrections(recipe: Recipe, entries: Sequence[Registered]) -> None:
    """Refuse `resample` and `reweight` for a shallow method, since its row would claim a correction it never had."""
    for entry in entries:
        if issubclass(entry.method, ShallowMethod) and (recipe.resample or recipe.reweight):
            raise UsageError(f"resample and reweight apply to deep methods, and {entry.name} is shallow. Leave it out.")


def doubtful_reweighting(recipe: Recipe, transfers: Sequence[Transfer], protocol: Protocol) -> list[str]:
    """Return a warning if `reweight` is used with sources that have different classes."""
    unlike = any(len({source.classes for source in transfer.sources}) > 1 for transfer in transfers)
    warning = (
        "reweight=true can do harm where the sources have different classes: each head is sure of one of its own, "
        "and small errors in the weights then decide between the heads."
    )
    return [warning] if recipe.reweight and unlike and protocol == "multi-source" else []


def reweighting_with_unknowns(recipe: Recipe, conditions: InForce) -> list[str]:
    """Return a warning if `reweight` is used with `--unknown`."""
    warning = "reweight=true can do harm with --unknown: its estimate takes the unknown samples for known classes."
    return [warning] if recipe.reweight and UNKNOWN_CLASSES in conditions else []


def refuse_dense_copies(dataset: Dataset, recipe: Recipe, entries: Sequence[Registered]) -> None:
    """Refuse sparse features that are too large to be made dense, as shallow methods and `histogram` need."""
    needing = [entry.name for entry in entries if issubclass(entry.method, ShallowMethod)]
    if recipe.normalize == "histogram":
        needing.append("normalize=histogram")
    if not needing:
        return
    for domain in dataset.domains:
        for split in domain.splits:
            split.samples.require_dense(needing[0])


def refuse_tiny_domains(transfer: Transfer, dataset: Dataset, recipe: Recipe, conditions: InForce) -> None:
    """Refuse a task in which some domain has fewer than two samples to train on."""
    sizes = {transfer.target: len(thinned(find_domain(dataset, transfer.target), conditions).train.samples)}
    splits = source_splits(dataset, transfer.sources, conditions)  # This refuses labels that cannot be changed.
    for source in transfer.sources:
        kept, _ = source_rows(splits[source.name], source, dataset.classes, recipe.holdout)
        sizes[source.name] = len(kept)
    for name, size in sizes.items():
        if size < 2:
            raise MudabenchError(f"{name} has {counted(size, 'sample')} to train on, and needs at least 2. Add more.")
