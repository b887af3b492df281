"""The data of one run as training sees it. The target's labels and names are not in it."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mudabench.data.dataset import Dataset, Domain, Samples, Split
from mudabench.inputs.pools import Part, PixelView, Pool, resident_limit
from mudabench.inputs.scaling import Scaling, fit_scalings
from mudabench.inputs.thinning import thinned, whole_and_rows
from mudabench.inputs.track import Inputs
from mudabench.interface.base import Context
from mudabench.protocols.conditions import in_force
from mudabench.store.spec import RunSpec, SourceSpec

PREDICTION_BATCHES = 4  # with no gradients to keep, a chunk can be this many training batches


@dataclass(frozen=True, kw_only=True)
class DomainData:
    name: str
    training: Pool
    prediction: Pool  # the same pool, unless the recipe predicts on another view of the images
    labels: NDArray[np.int64] | None
    order: NDArray[np.int64] | None = None  # that batches are drawn from, if it is not the pool's


@dataclass(frozen=True, kw_only=True)
class Problem:
    context: Context
    sources: tuple[DomainData, ...]
    held_out: tuple[DomainData, ...]  # one per source domain, also when they are pooled
    target: DomainData
    scored: Pool
    view: PixelView | None
    device: torch.device
    scalings: dict[str, Scaling] = field(default_factory=dict)  # by domain; images have none
    open_set: bool = False  # whether "unknown" is an answer

    def batches(self, pool: Pool, first: int | None = None) -> Iterator[Tensor]:
        return prediction_batches(pool, self.view, self.context.batch_size, first)


def prediction_batches(
    pool: Pool, view: PixelView | None, batch_size: int, first: int | None = None
) -> Iterator[Tensor]:
    for rows in pool.chunks(PREDICTION_BATCHES * batch_size, first):
        yield rows if view is None else view.centred(rows)


def source_classes(spec: RunSpec, classes: Sequence[str]) -> NDArray[np.int64]:
    """The positions in `classes` of those that some source has. A method's class k is the k-th of these."""
    owned = {name for source in spec.sources for name in source.classes}
    return np.array([position for position, name in enumerate(classes) if name in owned], dtype=np.int64)


def class_counts(sources: Sequence[DomainData], classes: int) -> list[NDArray[np.int64]]:
    return [np.bincount(source.labels, minlength=classes) for source in sources if source.labels is not None]


def find_domain(dataset: Dataset, name: str) -> Domain:
    return next(domain for domain in dataset.domains if domain.name == name)


def target_of(spec: RunSpec, dataset: Dataset) -> Domain:
    return thinned(find_domain(dataset, spec.target), in_force(spec))


def source_rows(
    split: Split, source: SourceSpec, classes: Sequence[str], holdout: float
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The rows that a source trains on, and those that it holds out.

    Rows are in the order of a hash, so the first ones are a random sample, and the same one for every method and seed.
    """
    assert split.labels is not None
    rows = np.flatnonzero(np.isin(split.labels, [classes.index(name) for name in source.classes]))
    held = max(1, round(holdout * len(rows))) if holdout else 0
    return rows[held:], rows[:held]


def source_features(dataset: Dataset, sources: Sequence[SourceSpec], holdout: float) -> list[Part]:
    """The rows of feature files that a task trains on, which are all that its scaling may be chosen from."""
    parts = []
    for source in sources:
        split = find_domain(dataset, source.name).train
        parts.append(Part(split.samples.array(0), source_rows(split, source, dataset.classes, holdout)[0]))
    return parts


def _scalings(spec: RunSpec, dataset: Dataset, target: Domain) -> dict[str, Scaling]:
    if dataset.kind != "features":
        return {}
    domains = [*(find_domain(dataset, source.name) for source in spec.sources), target]
    features = {domain.name: domain.train.samples.array(0) for domain in domains}
    return fit_scalings(spec.recipe.normalize, source_features(dataset, spec.sources, spec.recipe.holdout), features)


@dataclass(frozen=True, kw_only=True)
class _SelectedRows:
    training: Part
    prediction: Part
    labels: NDArray[np.int64] | None


def build_problem(spec: RunSpec, dataset: Dataset, inputs: Inputs) -> Problem:
    known, target = source_classes(spec, dataset.classes), target_of(spec, dataset)
    scalings = _scalings(spec, dataset, target)

    def select(samples: Samples, rows: Any, scaling: Scaling | None, labels: Any = None) -> _SelectedRows:
        whole, places = whole_and_rows(samples)
        return _SelectedRows(
            training=Part(inputs.training_array(whole, scaling), places[rows]),
            prediction=Part(inputs.prediction_array(whole, scaling), places[rows]),
            labels=None if labels is None else np.searchsorted(known, labels[rows]),
        )

    trained, held_out = {}, {}
    for source in spec.sources:
        split = find_domain(dataset, source.name).train
        scaling = scalings.get(source.name)
        kept, held = source_rows(split, source, dataset.classes, spec.recipe.holdout)
        if scaling is not None:
            kept = kept[scaling.order(Part(split.samples.array(0), kept))]
        trained[source.name] = select(split.samples, kept, scaling, split.labels)
        if len(held):
            held_out[source.name] = select(split.samples, held, scaling, split.labels)

    scaling = scalings.get(target.name)
    adapted, scored = (select(split.samples, slice(None), scaling) for split in (target.train, target.scored))

    everything = [*trained.values(), *held_out.values(), adapted, *([scored] if target.test else [])]
    size = sum(rows.training.nbytes + (0 if inputs.one_array else rows.prediction.nbytes) for rows in everything)
    pool = functools.partial(Pool, device=inputs.device, resident=size <= resident_limit(inputs.device))

    def domain(name: str, members: Sequence[_SelectedRows]) -> DomainData:
        training = pool([rows.training for rows in members])
        prediction = training if inputs.one_array else pool([rows.prediction for rows in members])
        labels = [rows.labels for rows in members if rows.labels is not None]
        return DomainData(
            name=name, training=training, prediction=prediction, labels=np.concatenate(labels) if labels else None
        )

    names = [dataset.classes[position] for position in known]
    if spec.protocol == "source-combine":
        sources, owned = [domain("+".join(trained), list(trained.values()))], [tuple(range(len(known)))]
    else:
        sources = [domain(name, [rows]) for name, rows in trained.items()]
        owned = [tuple(map(names.index, source.classes)) for source in spec.sources]
    target_data = domain(spec.target, [adapted])
    if scaling is not None:  # the target's pool keeps its order, since predictions are matched to it by position
        whole, places = whole_and_rows(target.train.samples)
        target_data = replace(target_data, order=scaling.order(Part(whole.array(0), places)))
    shape = inputs.input_shape(adapted.training.array)
    return Problem(
        context=inputs.context(names, owned, class_counts(sources, len(names)), len(target_data.training), shape),
        sources=tuple(sources),
        held_out=tuple(domain(name, [rows]) for name, rows in held_out.items()),
        target=target_data,
        scored=pool([scored.prediction]) if target.test else target_data.prediction,
        view=inputs.view(),
        device=inputs.device,
        scalings=scalings,
        open_set=spec.is_open_set,
    )
