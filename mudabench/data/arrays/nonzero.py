"""Iterates over the values of features in the same way whether they are dense or sparse."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mudabench.data.arrays.sparse import SparseRows

_BLOCK_VALUES = 2**20


def nonzero_values(
    features: NDArray[Any] | SparseRows, rows: NDArray[np.int64]
) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Yield the values that are not 0, including NaN, with their columns. They come in blocks, to save memory."""
    if isinstance(features, SparseRows):
        matrix = features.matrix[rows]
        yield matrix.data, matrix.indices
        return
    step = max(1, _BLOCK_VALUES // features.shape[1])
    for start in range(0, len(rows), step):
        block = features[rows[start : start + step]]
        is_nonzero = block != 0
        yield block[is_nonzero], np.broadcast_to(np.arange(block.shape[1]), block.shape)[is_nonzero]
