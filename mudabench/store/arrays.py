"""The per-image arrays of a run, and the one definition of each metric."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mudabench.core.names import Metric, Rule

ClassIndices = NDArray[np.integer]


@dataclass(frozen=True, kw_only=True)
class Embeddings:
    """Final features of a sample of each domain, for t-SNE."""

    features: NDArray[np.floating]  # (rows, width)
    domains: NDArray[np.integer]  # a position among the spec's sources; the target comes after them
    labels: ClassIndices  # -1 where unknown


@dataclass(frozen=True, kw_only=True)
class RunArrays:
    """Everything per image, in the target's content order. Classes index `Description.classes`."""

    predictions: dict[Rule, ClassIndices]  # (1 + heads, images): the method's answer, then each head's
    confidences: dict[Rule, NDArray[np.floating]]  # (images,)
    names: tuple[str, ...]
    labels: ClassIndices | None
    embeddings: Embeddings | None = None
    in_sources: NDArray[np.integer] | None = None  # the positions of the images that a source holds too
    source_mix: NDArray[np.floating] | None = None  # each class's share in the sources' batches


def accuracy(predicted: ClassIndices, labels: ClassIndices) -> float:
    """Top-1 accuracy in percent."""
    return 100 * int(np.count_nonzero(predicted == labels)) / len(labels)


def class_accuracy(predicted: ClassIndices, labels: ClassIndices) -> float:
    """The mean of each class's accuracy in percent, over the classes that `labels` has."""
    counts = np.bincount(labels)
    return float(100 * np.mean(np.bincount(labels, predicted == labels)[counts > 0] / counts[counts > 0]))


MEASURES: dict[Metric, Callable[[ClassIndices, ClassIndices], float]] = {
    "accuracy": accuracy,
    "class-mean": class_accuracy,
}


def digest_labels(labels: ClassIndices) -> str:
    """SHA-256 of the labels as little-endian 32-bit integers."""
    return hashlib.sha256(labels.astype("<i4").tobytes()).hexdigest()
