"""The arrays of a run that have an entry for each sample."""

import hashlib
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mudabench.core.names import RuleName
from mudabench.protocols.metrics import ClassIndices


@dataclass(frozen=True, kw_only=True)
class Embeddings:
    """The final features of some samples from each domain, for t-SNE."""

    features: NDArray[np.floating]  # (rows, width)
    domains: NDArray[np.integer]  # a position among the spec's sources; the target comes after them
    labels: ClassIndices  # -1 where unknown


@dataclass(frozen=True, kw_only=True)
class SampleNames:
    """The names that the user knows the target's samples by. None of them is part of a run's identity."""

    names: list[str]
    ids: list[str] = field(default_factory=list)  # from a table's id column; empty if there is none
    checksums: list[str] = field(default_factory=list)  # by which a sheet of labels finds a renamed sample
    feature_checksums: list[str] = field(default_factory=list)  # those of earlier sheets; empty if they are the same


@dataclass(frozen=True, kw_only=True)
class RunArrays:
    """A run's values for each target sample, in the order of the samples' hashes.

    A class is a position in `Description.classes`.
    """

    predictions: dict[RuleName, ClassIndices]  # (1 + heads, images): the method's answer, then each head's
    confidences: dict[RuleName, NDArray[np.floating]]  # (images,)
    samples: SampleNames
    labels: ClassIndices | None
    embeddings: Embeddings | None = None
    in_sources: NDArray[np.integer] | None = None  # the positions of the samples that a source has a copy of
    source_mix: NDArray[np.floating] | None = None  # each class's share in the sources' batches
    strangeness: NDArray[np.floating] | None = None  # (images,): `committee`'s novelty score, above 1 if unfamiliar


def digest_labels(labels: ClassIndices) -> str:
    """Return the SHA-256 of the labels as little-endian 32-bit integers."""
    return hashlib.sha256(labels.astype("<i4").tobytes()).hexdigest()
