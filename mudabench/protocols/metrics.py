"""Metrics, which score stored predictions in percent. Higher is better."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

ClassIndices = NDArray[np.integer]
ByImage = NDArray[np.floating]

ACCURACY = "accuracy"  # the one that a run stores


@dataclass(frozen=True)
class Metric:
    name: str
    meaning: str
    measure: Callable[[ClassIndices, ClassIndices], float]  # of the labels and the predicted classes
    column: str  # of the CSV
    # From two rows' differences in correctness and the labels, to values whose s²/n is the variance of their gain.
    image_terms: Callable[[ByImage, ClassIndices], ByImage] | None = None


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


METRICS = {
    metric.name: metric
    for metric in (
        Metric(ACCURACY, "the share that is right", accuracy, "accuracy", lambda differences, labels: differences),
        Metric("class-mean", "the mean of each class's accuracy", class_accuracy, "class_accuracy", within_classes),
    )
}
