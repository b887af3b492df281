"""The mean and spread of each column of features, dense or sparse, with gaps left out."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from mudabench.data.readers.sparse import SparseRows
from mudabench.inputs.pools import Part

_BLOCK_VALUES = 2**20


class Moments(NamedTuple):
    mean: NDArray[np.float64]  # 0 for a column of gaps alone
    spread: NDArray[np.float64]  # the standard deviation


def nonzero_values(parts: Sequence[Part]) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Each value that is not 0, gaps too, and its column. They come in blocks, so that memory stays small."""
    for part in parts:
        if isinstance(sparse := cast(object, part.array), SparseRows):
            matrix = sparse.matrix[part.rows]
            yield matrix.data, matrix.indices
            continue
        step = max(1, _BLOCK_VALUES // part.array.shape[1])
        for start in range(0, len(part.rows), step):
            block = part.array[part.rows[start : start + step]]
            is_nonzero = block != 0
            yield block[is_nonzero], np.broadcast_to(np.arange(block.shape[1]), block.shape)[is_nonzero]


def column_moments(parts: Sequence[Part]) -> Moments:
    """Of the parts pooled. It takes two passes, since one would lose a small spread around a large mean."""
    width, rows = parts[0].array.shape[1], sum(len(part.rows) for part in parts)
    zeros, known = np.full(width, rows), np.full(width, rows)
    sums, squares = np.zeros(width), np.zeros(width)
    for values, columns in nonzero_values(parts):
        gaps = np.isnan(values)
        zeros -= np.bincount(columns, minlength=width)
        known -= np.bincount(columns[gaps], minlength=width)
        sums += np.bincount(columns, np.where(gaps, 0, values), width)
    mean = sums / known.clip(min=1)
    for values, columns in nonzero_values(parts):
        squares += np.bincount(columns, np.where(np.isnan(values), 0, values - mean[columns]) ** 2, width)
    return Moments(mean, np.sqrt((squares + zeros * mean**2) / known.clip(min=1)))
