"""The data of one run as training sees it. The target's labels and names are not in it."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mudabench.data.dataset import Dataset, Domain, Samples, Split
from mudabench.data.samples import SelectedSamples, whole_and_rows
from mudabench.interface.base import Context
from mudabench.modalities.inputs import Inputs
from mudabench.modalities.pools import Part, Pool, resident_limit
from mudabench.modalities.thinning import thinned
from mudabench.modalities.views import View
from mudabench.protocols.conditions import InForce, in_force
from mudabench.store.spec import RunSpec, SourceSpec

PREDICTION_BATCHES = 4  # Prediction keeps no gradients, so it can take this many training batches at once.


@dataclass(frozen=True, kw_only=True)
class DomainData:
    """The rows of one domain, or of all the sources when they are pooled."""

    name: str
    training: Pool
    prediction: Pool  # This is the same pool, unless the recipe predicts on another view of the images.
    labels: NDArray[np.int64] | None
    order: NDArray[np.int64] | None = None  # The order that shuffling starts from, if it is not the pool's.


@dataclass(frozen=True, kw_only=True)
class Problem:
    """All the data that a method is trained on and asked to predict."""

    context: Context
    sources: tuple[DomainData, ...]
    held_out: tuple[DomainData, ...]  # There is one for each source domain, also when the sources are pooled.
    target: DomainData
    scored: Pool
    view: View | None
    device: torch.device
    domain_inputs: dict[str, Inputs] = field(default_factory=dict)  # Each domain's, with its scaling fitted.
    open_set: bool = False  # Whether "unknown" is an answer.

    def batches(self, pool: Pool, first: int | None = None) -> Iterator[Tensor]:
        """Yield a pool's rows in order, or only the `first` ones, as a method predicts on them."""
        return prediction_batches(pool, self.view, self.context.batch_size, first)


def prediction_batches(pool: Pool, view: View | None, batch_size: int, first: int | None = None) -> Iterator[Tensor]:
    for rows in pool.chunks(PREDICTION_BATCHES * batch_size, first):
        yield rows if view is None else view.plain(rows)


def source_classes(spec: RunSpec, classes: Sequence[str]) -> NDArray[np.int64]:
    """Return the positions in `classes` of those that some source has. A method's class k is the k-th of these."""
    owned = {name for source in spec.sources for name in source.classes}
    return np.array([position for position, name in enumerate(classes) if name in owned], dtype=np.int64)


def class_counts(sources: Sequence[DomainData], classes: int) -> list[NDArray[np.int64]]:
    """Return how many samples of each class each source has."""
    return [np.bincount(source.labels, minlength=classes) for source in sources if source.labels is not None]


def find_domain(dataset: Dataset, name: str) -> Domain:
    return next(domain for domain in dataset.domains if domain.name == name)


def target_of(spec: RunSpec, dataset: Dataset) -> Domain:
    """Return a run's target, without the samples that its conditions leave out."""
    return thinned(find_domain(dataset, spec.target), in_force(spec))


def source_splits(dataset: Dataset, sources: Sequence[SourceSpec], conditions: InForce) -> dict[str, Split]:
    """Return each source's training part, with the labels that the conditions give it.

    Held-out rows get wrong labels as the others do, since a user with a bad source has no clean ones either.
    """
    splits = {source.name: find_domain(dataset, source.name).train for source in sources}
    first = sources[0]
    for condition, value in conditions.items():
        if condition.relabel_first_source is None:
            continue
        split = splits[first.name]
        assert split.labels is not None
        rows, _ = source_rows(split, first, dataset.classes, holdout=0)
        labels = split.labels.copy()
        labels[rows] = condition.relabel_first_source(value, first.name, labels[rows])
        splits[first.name] = replace(split, labels=labels)
    return splits


def source_rows(
    split: Split, source: SourceSpec, classes: Sequence[str], holdout: float
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the rows that a source trains on, and those that it holds out.

    Rows are in the order of a hash, so the first ones are a random sample, and the same one for every method and seed.
    """
    assert split.labels is not None
    rows = np.flatnonzero(np.isin(split.labels, [classes.index(name) for name in source.classes]))
    held = max(1, round(holdout * len(rows))) if holdout else 0
    return rows[held:], rows[:held]


def training_samples(dataset: Dataset, sources: Sequence[SourceSpec], holdout: float) -> list[SelectedSamples]:
    """Return each source's samples that a task trains on. Its scaling may be chosen from these alone."""
    selected = []
    for source in sources:
        split = find_domain(dataset, source.name).train
        kept, _ = source_rows(split, source, dataset.classes, holdout)
        selected.append(SelectedSamples(split.samples, kept))
    return selected


def fitted_inputs(spec: RunSpec, dataset: Dataset, inputs: Inputs) -> dict[str, Inputs]:
    """Return the inputs of each of a run's domains, fitted to the rows that it trains on."""
    domains = [*(find_domain(dataset, source.name) for source in spec.sources), target_of(spec, dataset)]
    samples = {domain.name: domain.train.samples for domain in domains}
    return inputs.fitted(training_samples(dataset, spec.sources, spec.recipe.holdout), samples)


@dataclass(frozen=True, kw_only=True)
class _Selection:
    """Some samples of one domain, before they are put in a pool."""

    training: Part
    prediction: Part
    labels: NDArray[np.int64] | None


def build_problem(spec: RunSpec, dataset: Dataset, inputs: Inputs) -> Problem:
    """Select a run's rows, scale them, and put them on the device if they fit."""
    known = source_classes(spec, dataset.classes)
    target = target_of(spec, dataset)
    splits = source_splits(dataset, spec.sources, in_force(spec))
    domain_inputs = fitted_inputs(spec, dataset, inputs)

    def select(
        name: str, samples: Samples, rows: NDArray[np.int64] | slice, labels: NDArray[np.int64] | None = None
    ) -> _Selection:
        whole, places = whole_and_rows(samples)
        return _Selection(
            training=Part(domain_inputs[name].training_array(whole), places[rows]),
            prediction=Part(domain_inputs[name].prediction_array(whole), places[rows]),
            labels=None if labels is None else np.searchsorted(known, labels[rows]),
        )

    trained = {}
    held_out = {}
    for source in spec.sources:
        split = splits[source.name]
        kept, held = source_rows(split, source, dataset.classes, spec.recipe.holdout)
        order = domain_inputs[source.name].batch_order(SelectedSamples(split.samples, kept))
        trained[source.name] = select(source.name, split.samples, kept[order], split.labels)
        if len(held):
            held_out[source.name] = select(source.name, split.samples, held, split.labels)
    adapted = select(target.name, target.train.samples, slice(None))
    scored = select(target.name, target.scored.samples, slice(None))

    everything = [*trained.values(), *held_out.values(), adapted]
    if target.test:
        everything.append(scored)
    size = sum(selection.training.nbytes for selection in everything)
    if not inputs.one_array:
        size += sum(selection.prediction.nbytes for selection in everything)
    pool = functools.partial(Pool, device=inputs.device, resident=size <= resident_limit(inputs.device))

    def domain(name: str, members: Sequence[_Selection]) -> DomainData:
        training = pool([member.training for member in members])
        prediction = training if inputs.one_array else pool([member.prediction for member in members])
        labels = [member.labels for member in members if member.labels is not None]
        return DomainData(
            name=name, training=training, prediction=prediction, labels=np.concatenate(labels) if labels else None
        )

    class_names = [dataset.classes[position] for position in known]
    if spec.protocol == "source-combine":
        sources = [domain("+".join(trained), list(trained.values()))]
        owned = [tuple(range(len(known)))]
    else:
        sources = [domain(name, [selection]) for name, selection in trained.items()]
        owned = [tuple(map(class_names.index, source.classes)) for source in spec.sources]
    # The target's pool keeps its own order, since predictions are matched to it by position.
    target_order = domain_inputs[target.name].batch_order(whole_and_rows(target.train.samples))
    target_data = replace(domain(spec.target, [adapted]), order=target_order)
    counts = class_counts(sources, len(class_names))
    shape = inputs.input_shape(adapted.training.array)
    return Problem(
        context=inputs.context(class_names, owned, counts, len(target_data.training), shape),
        sources=tuple(sources),
        held_out=tuple(domain(name, [selection]) for name, selection in held_out.items()),
        target=target_data,
        scored=pool([scored.prediction]) if target.test else target_data.prediction,
        view=inputs.view(),
        device=inputs.device,
        domain_inputs=domain_inputs,
        open_set=spec.is_open_set,
    )
