"""Holds features that are mostly zeros, without writing the zeros out."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError

MOST_DENSE_BYTES = 8 * 2**30


class SparseRows:
    """A sparse stand-in for a float32 array of the shape (n, width). Rows become dense only when they are taken."""

    ndim = 2
    dtype = np.dtype(np.float32)

    def __init__(self, matrix: Any) -> None:
        """Take any SciPy sparse matrix."""
        self.matrix = matrix.tocsr().astype(np.float32)
        self.matrix.sum_duplicates()
        self.matrix.eliminate_zeros()
        self.shape = (int(matrix.shape[0]), int(matrix.shape[1]))
        self.nbytes = self.shape[0] * self.shape[1] * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> NDArray[np.float32]:
        taken: NDArray[np.float32] = self.matrix[rows].toarray()
        return taken

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        self.require_dense("This")
        return np.asarray(self[:], dtype)

    def require_dense(self, needing: str) -> None:
        """Raise an error if a dense copy would be too large. `needing` names what needs the copy."""
        if self.nbytes > MOST_DENSE_BYTES:
            raise MudabenchError(
                f"{needing} needs {len(self):,} samples of {self.shape[1]:,} features with their zeros written out, "
                f"which is more than the limit of {MOST_DENSE_BYTES // 2**30} GB. Keep fewer features."
            )

    def with_values(self, values: NDArray[Any]) -> "SparseRows":
        """Return a copy with other values in place of those that are not zero."""
        return SparseRows(type(self.matrix)((values, self.matrix.indices, self.matrix.indptr), self.shape))

    def row_bytes(self) -> Iterator[bytes]:
        """Yield each row's bytes, for hashing.

        They are the bytes of a dense copy, so that both have one fingerprint, unless such a copy would be too large.
        """
        matrix = self.matrix
        for start, end in zip(matrix.indptr, matrix.indptr[1:], strict=False):
            columns, values = matrix.indices[start:end], matrix.data[start:end]
            if self.nbytes > MOST_DENSE_BYTES:
                yield columns.astype(np.int64).tobytes() + values.tobytes()
            else:
                row = np.zeros(self.shape[1], self.dtype)
                row[columns] = values
                yield row.tobytes()
