"""Samples that are rows of an array or part of other samples, and putting samples in the order of their content."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mudabench.data.arrays.sparse import SparseRows
from mudabench.data.dataset import SampleArray, Samples
from mudabench.data.layouts.found import FoundSplit


class ArrayRows(Samples):
    """Samples that are held in one array, such as uint8 images (n, height, width[, 3]) or float32 rows (n, width)."""

    def __init__(
        self,
        names: Sequence[str],
        digests: Sequence[bytes],
        rows: SampleArray,
        ids: Sequence[str] = (),
        decoding: str = "",
    ) -> None:
        super().__init__(names, digests, decoding, ids)
        self._rows = rows
        self.shape = rows.shape[1:]

    def array(self) -> SampleArray:
        return self._rows

    def require_dense(self, needing: str) -> None:
        if isinstance(self._rows, SparseRows):
            self._rows.require_dense(needing)


class Subset(Samples):
    """Some rows of other samples, whose cached pixels and features it shares."""

    def __init__(self, samples: Samples, rows: NDArray[np.intp]) -> None:
        ids = [samples.ids[row] for row in rows] if samples.ids else []
        super().__init__([samples.names[row] for row in rows], [samples.digests[row] for row in rows], ids=ids)
        whole, places = whole_and_rows(samples)
        self.whole: Samples = whole
        self.rows: NDArray[np.intp] = places[rows]
        self.shape = samples.shape

    def array(self) -> SampleArray:
        return _take_rows(self.whole.array(), self.rows)


class SelectedSamples(NamedTuple):
    """Samples, and the positions of those that are meant. It copies nothing, so it is cheaper than a `Subset`."""

    samples: Samples
    rows: NDArray[np.intp]


def whole_and_rows(samples: Samples) -> SelectedSamples:
    """Return the samples that a `Subset` was taken from, and its positions in them. Others are their own whole."""
    if isinstance(samples, Subset):
        return SelectedSamples(samples.whole, samples.rows)
    return SelectedSamples(samples, np.arange(len(samples)))


class Ordered(NamedTuple):
    """A split's usable samples in the order of their content, and what was learnt while reading them."""

    samples: Samples
    order: list[int]  # Each sample's position among those that were given.
    bad_files: dict[str, str]  # Why each of the others is unusable, by name.
    shapes: set[tuple[int, ...]]  # The shapes that the samples are stored in.
    extremes: tuple[float, float]  # The lowest and the highest of their stored values.


def content_order(digests: Mapping[int, bytes], ties: Sequence[Any], names: Sequence[str]) -> list[int]:
    """Return the samples' positions, sorted by their digests, since the order of folders would give the classes away.

    Identical samples go in the order of `ties`, which no network sees.
    """
    return sorted(digests, key=lambda i: (digests[i], ties[i], names[i]))


def order_array(split: FoundSplit, ties: Sequence[Any], decoding: str = "") -> Ordered:
    """Hash the rows of a split's array, and put them in the order of their content. `decoding` is as for `Samples`."""
    content = split.content
    assert not isinstance(content, list)
    shape = repr(content.shape[1:]).encode()
    rows = content.row_bytes() if isinstance(content, SparseRows) else (row.tobytes() for row in content)
    hashes = split.digests if any(split.digests) else (hashlib.sha256(shape + row).digest() for row in rows)
    digests = dict(enumerate(hashes))
    order = content_order(digests, ties, split.names)
    samples = ArrayRows(
        names=[split.names[i] for i in order],
        digests=[digests[i] for i in order],
        rows=_take_rows(content, order),
        ids=[split.ids[i] for i in order] if split.ids else [],
        decoding=decoding,
    )
    return Ordered(samples, order, bad_files={}, shapes={split.shape}, extremes=split.extremes)


def _take_rows(array: SampleArray, rows: list[int] | NDArray[np.intp]) -> SampleArray:
    """Return these rows of an array. Sparse rows stay sparse."""
    return SparseRows(array.matrix[rows]) if isinstance(array, SparseRows) else array[rows]
