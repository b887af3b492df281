"""Metrics, which score stored predictions in percent. Higher is better."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError
from mudabench.core.unloading import on_unload
from mudabench.protocols.registering import checked_name, is_built_in, meaning_of

ClassIndices = NDArray[np.integer]
ByImage = NDArray[np.floating]
Measure = Callable[[ClassIndices, ClassIndices], float]
_MetricFunction = TypeVar("_MetricFunction", bound=Measure)

ACCURACY = "accuracy"  # the one that a run stores


@dataclass(frozen=True)
class Metric:
    """A way to score predictions, with the words that reports use for it."""

    name: str
    title: str  # its name in a table's title
    meaning: str
    measure: Measure  # takes the labels and the predicted classes
    column: str  # its name in the CSV
    # Takes the differences in correctness between two rows of a table, one for each image, and the labels. Returns
    # values whose s²/n is the variance of one row's gain over the other.
    image_terms: Callable[[ByImage, ClassIndices], ByImage] | None = None
    open_set: bool = False  # whether it applies only where the last class is "unknown"
    caveat: str = ""  # what a reader must know before comparing rows by it

    @property
    def heading(self) -> str:
        return self.title[0].upper() + self.title[1:]


def accuracy(labels: ClassIndices, predicted: ClassIndices) -> float:
    return 100 * int(np.count_nonzero(predicted == labels)) / len(labels)


def class_accuracy(labels: ClassIndices, predicted: ClassIndices) -> float:
    """Return the mean of each class's accuracy, over the classes that occur in `labels`."""
    counts = np.bincount(labels)
    hits = np.bincount(labels, predicted == labels)
    present = counts > 0
    return float(100 * np.mean(hits[present] / counts[present]))


def within_classes(differences: ByImage, labels: ClassIndices) -> ByImage:
    """Return values whose s²/n is the variance of a mean over K classes, Σ_c s_c²/n_c divided by K².

    Each difference is centred on its class's mean. That of a class's only image is left as it is.
    """
    counts = np.bincount(labels)
    sizes = counts[labels]
    means = np.bincount(labels, differences)[labels] / sizes
    centred = (differences - means) * np.sqrt(sizes / np.maximum(sizes - 1, 1))
    residuals = np.where(sizes > 1, centred, differences)
    return np.asarray(residuals * math.sqrt(len(labels) * (len(labels) - 1)) / (np.count_nonzero(counts) * sizes))


def h_score(labels: ClassIndices, predicted: ClassIndices) -> float:
    """Return the harmonic mean of the known classes' mean accuracy and the recall of the last class, unknown."""
    unknown = labels == labels.max()
    known_accuracy = class_accuracy(labels[~unknown], predicted[~unknown])
    unknown_recall = accuracy(labels[unknown], predicted[unknown])
    total = known_accuracy + unknown_recall
    return 2 * known_accuracy * unknown_recall / total if total else 0.0


METRICS = {
    metric.name: metric
    for metric in (
        Metric(ACCURACY, "accuracy", "the share that is right", accuracy, "accuracy", lambda by_image, _: by_image),
        Metric(
            "class-mean",
            "class-mean accuracy",
            "the mean of each class's accuracy",
            class_accuracy,
            "class_accuracy",
            within_classes,
            caveat=(
                "Most rows aim at plain accuracy. So where classes are uneven, a row can gain by this metric merely by "
                "answering the rare classes more often."
            ),
        ),
        Metric(
            "h-score",
            "H-score",
            "the harmonic mean of the known classes' mean accuracy and the recall of unknown",
            h_score,
            "h_score",
            open_set=True,
        ),
    )
}


def register_metric(name: str) -> Callable[[_MetricFunction], _MetricFunction]:
    """Let tables and tests score stored predictions with a function of the labels and the predicted classes.

    name: what `--metric` calls it. The function gets two NumPy arrays of class numbers, and gives percent, where
        higher is better. The first line of its docstring goes into captions.

    >>> @mudabench.register_metric("worst-class")
    ... def worst_class(labels, predicted):
    ...     return 100 * min((predicted[labels == each] == each).mean() for each in set(labels))
    """
    name = checked_name(name, "metric")

    def add(function: _MetricFunction) -> _MetricFunction:
        if name in METRICS and is_built_in(METRICS[name].measure):
            raise MudabenchError(f"{name} is a built-in metric. Register yours under another name.")

        @functools.wraps(function)
        def measure(labels: ClassIndices, predicted: ClassIndices) -> float:
            try:
                # The function gets int64 copies, since the stored arrays are shared and would overflow in arithmetic.
                score = float(function(labels.astype(np.int64), predicted.astype(np.int64)))
            except Exception as error:
                raise MudabenchError(f"The metric {name} failed: {type(error).__name__}: {error}") from error
            if not math.isfinite(score):
                raise MudabenchError(f"The metric {name} gave {score}, and a table needs a finite number.")
            return score

        meaning = meaning_of(function, "a plug-in's own")
        METRICS[name] = Metric(name, name, meaning, measure, name.replace("-", "_"))
        return function

    return add


def _forget(module: str) -> None:
    """Remove the metrics that a plug-in's module registered, when it is unloaded."""
    names = [name for name, metric in METRICS.items() if metric.measure.__module__ == module]
    for name in names:
        del METRICS[name]


on_unload.append(_forget)


@register_metric("macro-f1")
def macro_f1(labels: ClassIndices, predicted: ClassIndices) -> float:
    """The mean F1 of the classes that the target has or that are predicted."""
    size = max(labels.max(), predicted.max()) + 1
    hits = np.bincount(labels[labels == predicted], minlength=size)
    occurrences = np.bincount(labels, minlength=size) + np.bincount(predicted, minlength=size)
    return float(100 * np.mean(2 * hits[occurrences > 0] / occurrences[occurrences > 0]))
