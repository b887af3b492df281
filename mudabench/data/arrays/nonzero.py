"""One way through the values of features, whether they are dense or sparse."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mudabench.data.arrays.sparse import SparseRows

_BLOCK_VALUES = 2**20


def nonzero_values(
    features: NDArray[Any] | SparseRows, rows: NDArray[np.int64]
) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Each value that is not 0, gaps too, and its column. They come in blocks, so that memory stays small."""
    if isinstance(features, SparseRows):
        matrix = features.matrix[rows]
        yield matrix.data, matrix.indices
        return
    step = max(1, _BLOCK_VALUES // features.shape[1])
    for start in range(0, len(rows), step):
        block = features[rows[start : start + step]]
        is_nonzero = block != 0
        yield block[is_nonzero], np.broadcast_to(np.arange(block.shape[1]), block.shape)[is_nonzero]
