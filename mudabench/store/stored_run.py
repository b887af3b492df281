"""A finished run as a reader sees it, whether it lies in a folder or in a bundle."""

import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from tokenize import TokenError
from typing import Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from mudabench.catalog.benchmarks import dataset_metric
from mudabench.core.errors import MudabenchError
from mudabench.core.names import MetricName, RuleName
from mudabench.core.options import explain
from mudabench.protocols.conditions import in_force
from mudabench.protocols.metrics import ACCURACY, METRICS, ClassIndices
from mudabench.protocols.rules import LAST
from mudabench.store.arrays import Embeddings, digest_labels
from mudabench.store.folder import DamagedRun, RunFolder
from mudabench.store.record import Curves, RunRecord
from mudabench.store.selection import merit

_Loaded = TypeVar("_Loaded")

# What zipfile, NumPy and pydantic raise on a file that is cut short or holds something else.
UNREADABLE = (
    MudabenchError,
    OSError,
    EOFError,
    ValueError,
    KeyError,
    TypeError,
    RuntimeError,
    TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


class RunFiles(Protocol):
    def curves(self) -> Curves: ...
    def predictions(self) -> dict[RuleName, ClassIndices]: ...
    def labels(self) -> ClassIndices | None: ...
    def source_mix(self) -> NDArray[np.floating] | None: ...
    def embeddings(self) -> Embeddings | None: ...
    def asked(self, source_digest: str) -> str | None: ...


@dataclass(eq=False)
class StoredRun:
    """The bulky parts are read on first use. One that is damaged reads as None, and `damage` says why."""

    record: RunRecord
    origin: str
    files: RunFiles
    damage: list[str] = field(default_factory=list)
    metric: MetricName = ACCURACY  # of the accuracies in `record.selections`
    outdated_rules: frozenset[RuleName] = frozenset()  # taken out of `record.selections`

    def __post_init__(self) -> None:
        if self.metric == ACCURACY:  # otherwise it was checked as it was read, and a metric may pass 100
            _check_record(self.record)

    @property
    def done(self) -> bool:
        return self.record.status == "done"

    @property
    def is_local(self) -> bool:
        """Whether it lies in a results folder, and not in a bundle."""
        return isinstance(self.files, RunFolder)

    @cached_property
    def asked(self) -> str | None:
        """When its version of a plug-in was last asked to run, if that was noted."""
        digest = self.record.spec.method.source_digest
        return self.files.asked(digest) if digest else None

    @cached_property
    def curves(self) -> Curves | None:
        return self._read("curves", self.files.curves)

    @cached_property
    def predictions(self) -> dict[RuleName, ClassIndices] | None:
        return self._read("predictions", self._checked_predictions)

    @cached_property
    def labels(self) -> ClassIndices | None:
        return self._read("labels", self._checked_labels) if self.record.labels_digest else None

    @cached_property
    def source_mix(self) -> NDArray[np.floating] | None:
        """Each class's share in the sources' batches. Some runs of format 1 lack it, as do bundles before format 3."""
        return self._read("sources' class mix", self._checked_source_mix)

    @cached_property
    def embeddings(self) -> Embeddings | None:
        return self._read("embeddings", self._checked_embeddings)

    @property
    def usual_metric(self) -> MetricName:
        of_dataset = dataset_metric(self.record.description.dataset)
        return next((each.metric for each in in_force(self.record.spec) if each.metric), of_dataset)

    @cached_property
    def scored_as(self) -> ClassIndices:
        """The class that each of the data set's counts as: itself, or with `--unknown` the last if no source has it."""
        spec, classes = self.record.spec, self.record.description.classes
        known = {name for source in spec.sources for name in source.classes}
        kept = [name in known or not spec.is_open_set for name in classes]
        return np.where(kept, np.arange(len(classes)), len(classes) - 1)

    def takes(self, metric: MetricName) -> bool:
        return self.record.spec.is_open_set or not METRICS[metric].open_set

    def without_rules(self, rules: frozenset[RuleName]) -> Self:
        if not rules:
            return self
        kept = {rule: point for rule, point in self.record.selections.items() if rule not in rules}
        return replace(self, record=self.record.model_copy(update={"selections": kept}), outdated_rules=rules)

    def measured(self, metric: MetricName) -> dict[RuleName, list[float]] | None:
        """From the predictions, for each rule: the answer's score, and then each head's. None if that cannot be."""
        if not self.takes(metric) or self.predictions is None or (labels := self.labels) is None:
            return None
        return {rule: [METRICS[metric].measure(labels, row) for row in rows] for rule, rows in self.predictions.items()}

    def scored_by(self, metric: MetricName) -> Self | None:
        """With that metric in place of the stored accuracies, or None if its predictions are damaged."""
        if metric == self.metric:
            return self
        if self.record.labels_digest is None:
            return replace(self, metric=metric)
        if (scores := self.measured(metric)) is None:
            return None
        selections = {
            rule: self.record.selections[rule].model_copy(
                update={"accuracy": answer, "head_accuracy": dict(zip(self.record.heads, heads, strict=True))}
            )
            for rule, (answer, *heads) in scores.items()
        }
        return replace(self, record=self.record.model_copy(update={"selections": selections}), metric=metric)

    def unread(self) -> Self:
        """A copy that shares `damage`. What is read through it is freed with it, and not kept for this run's life."""
        return replace(self)

    def find_damage(self) -> list[str]:
        """Read every part that a bundle holds, and say what is wrong with them."""
        _ = self.curves, self.predictions, self.labels, self.source_mix
        return self.damage

    def _read(self, part: str, read: Callable[[], _Loaded]) -> _Loaded | None:
        if not self.done:
            return None
        try:
            return read()
        except UNREADABLE as error:
            self.damage.append(f"{self.origin}: its {part} cannot be used: {explain(error)}")
            return None

    def _checked_predictions(self) -> dict[RuleName, ClassIndices]:
        predictions = {rule: rows for rule, rows in self.files.predictions().items() if rule not in self.outdated_rules}
        if predictions.keys() != self.record.selections.keys():
            raise DamagedRun("they are for other selection rules than the record's")
        shape = (1 + len(self.record.heads), self.record.target_size)
        return {rule: self._classes(classes, shape) for rule, classes in predictions.items()}

    def _checked_labels(self) -> ClassIndices:
        labels = self.files.labels()
        if labels is None or digest_labels(labels) != self.record.labels_digest:
            raise DamagedRun("they are not the labels that the run was scored on")
        labels = self._classes(labels, (self.record.target_size,))
        if self.record.spec.is_open_set:
            *others, last = np.unique(labels)
            if last != len(self.scored_as) - 1 or not others or (self.scored_as[labels] != labels).any():
                raise DamagedRun("they do not divide the target into the sources' classes and unknown")
        return labels

    def _checked_source_mix(self) -> NDArray[np.floating] | None:
        if (mix := self.files.source_mix()) is None:
            return None
        count = len(self.record.description.classes)
        if mix.shape != (count,) or not ((mix >= 0).all() and np.isclose(mix.sum(), 1, atol=1e-4)):
            raise DamagedRun(f"it is not {count} shares that add up to 1")
        return mix.astype(np.float64)

    def _checked_embeddings(self) -> Embeddings | None:
        found = self.files.embeddings()
        if found is not None and not (
            found.features.ndim == 2
            and found.domains.shape == found.labels.shape == found.features.shape[:1]
            and np.isfinite(found.features).all()
        ):
            raise DamagedRun("they are not one finite vector for each sample")
        return found

    def _classes(self, classes: ClassIndices, shape: tuple[int, ...]) -> ClassIndices:
        count = len(self.record.description.classes)
        if classes.shape != shape:
            raise DamagedRun(f"they have shape {classes.shape}, and the record implies {shape}")
        if classes.dtype.kind not in "iu" or classes.min() < 0 or classes.max() >= count:
            raise DamagedRun(f"they name a class beyond the data set's {count}")
        return classes.astype(np.min_scalar_type(count), copy=False)


def _check_record(record: RunRecord) -> None:
    """Refuse a record whose fields are each valid but contradict one another."""
    spec, description = record.spec, record.description
    if not {spec.target, *(source.name for source in spec.sources)} <= description.domains.keys():
        raise DamagedRun("it uses a domain that its data set lacks")
    if not {name for source in spec.sources for name in source.classes} <= set(description.classes):
        raise DamagedRun("it uses a class that its data set lacks")
    if spec.protocol == "single-best" and len(spec.sources) != 1:
        raise DamagedRun("a single-best run has one source, and this has several")
    if not description.variant.items() <= spec.method.config.items():
        raise DamagedRun("the variant that it shows is not among its settings")
    if record.drawn != spec.drawn(record.seed):
        raise DamagedRun("its drawn settings are not those that its seed and trial give")
    if record.status != "done":
        if record.selections:
            raise DamagedRun("it failed, yet it has results")
        return
    if LAST not in record.selections or not record.target_size:
        raise DamagedRun("it is marked as done, yet it has no result")
    labelled = record.labels_digest is not None
    for rule, chosen in record.selections.items():
        accuracies = [*([] if chosen.accuracy is None else [chosen.accuracy]), *chosen.head_accuracy.values()]
        if (chosen.accuracy is not None) != labelled or set(chosen.head_accuracy) != set(record.heads * labelled):
            raise DamagedRun(f"its accuracies under {rule} do not fit its labels and heads")
        if not all(0 <= value <= 100 for value in accuracies):
            raise DamagedRun(f"an accuracy under {rule} is not between 0 and 100")
        if merit(rule, chosen) is None:
            raise DamagedRun(f"it lacks the score by which {rule} chose")
