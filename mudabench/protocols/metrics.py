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
    name: str
    title: str  # of a table
    meaning: str
    measure: Measure  # of the labels and the predicted classes
    column: str  # of the CSV
    # From two rows' differences in correctness and the labels, to values whose s²/n is the variance of their gain.
    image_terms: Callable[[ByImage, ClassIndices], ByImage] | None = None
    open_set: bool = False  # then it applies only where the last class is "unknown"

    @property
    def heading(self) -> str:
        return self.title[0].upper() + self.title[1:]


def accuracy(labels: ClassIndices, predicted: ClassIndices) -> float:
    return 100 * int(np.count_nonzero(predicted == labels)) / len(labels)


def class_accuracy(labels: ClassIndices, predicted: ClassIndices) -> float:
    """Over the classes that `labels` has."""
    counts = np.bincount(labels)
    return float(100 * np.mean(np.bincount(labels, predicted == labels)[counts > 0] / counts[counts > 0]))


def within_classes(differences: ByImage, labels: ClassIndices) -> ByImage:
    """For the variance of a class mean, Σ_c s_c²/n_c over K². A class's lone image counts whole."""
    counts = np.bincount(labels)
    sizes = counts[labels]
    means = np.bincount(labels, differences)[labels] / sizes
    residuals = np.where(sizes > 1, (differences - means) * np.sqrt(sizes / np.maximum(sizes - 1, 1)), differences)
    return np.asarray(residuals * math.sqrt(len(labels) * (len(labels) - 1)) / (np.count_nonzero(counts) * sizes))


def h_score(labels: ClassIndices, predicted: ClassIndices) -> float:
    """2ku / (k + u), where k is the known classes' mean accuracy and u is the recall of the last class, unknown."""
    unknown = labels == labels.max()
    k, u = class_accuracy(labels[~unknown], predicted[~unknown]), accuracy(labels[unknown], predicted[unknown])
    return 2 * k * u / (k + u) if k + u else 0.0


METRICS = {
    metric.name: metric
    for metric in (
        Metric(ACCURACY, "accuracy", "the share that is right", accuracy, "accuracy", lambda by_image, _: by_image),
        Metric(
            "class-mean",
            "accuracy",
            "the mean of each class's accuracy",
            class_accuracy,
            "class_accuracy",
            within_classes,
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
            try:  # on wide copies: the stored bytes would overflow in arithmetic, and are shared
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
    for name in [name for name, metric in METRICS.items() if metric.measure.__module__ == module]:
        del METRICS[name]


on_unload.append(_forget)


@register_metric("macro-f1")
def macro_f1(labels: ClassIndices, predicted: ClassIndices) -> float:
    """The mean F1 of the classes that the target has or that are predicted."""
    size = max(labels.max(), predicted.max()) + 1
    hits = np.bincount(labels[labels == predicted], minlength=size)
    occurrences = np.bincount(labels, minlength=size) + np.bincount(predicted, minlength=size)
    return float(100 * np.mean(2 * hits[occurrences > 0] / occurrences[occurrences > 0]))
