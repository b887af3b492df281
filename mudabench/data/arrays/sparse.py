"""Features that are mostly zeros, and are kept so."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError

MOST_DENSE_BYTES = 8 * 2**30


class SparseRows:
    """Stands in for a float32 array (n, width). The zeros are written out only for the rows that are taken."""

    ndim = 2
    dtype = np.dtype(np.float32)

    def __init__(self, matrix: Any) -> None:
        """From any sparse matrix of SciPy's."""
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
        if self.nbytes > MOST_DENSE_BYTES:
            raise MudabenchError(
                f"{needing} needs {len(self):,} samples of {self.shape[1]:,} features with their zeros written out, "
                f"which is more than the limit of {MOST_DENSE_BYTES // 2**30} GB. Keep fewer features."
            )

    def with_values(self, values: NDArray[Any]) -> "SparseRows":
        """With other values in the places of those that are not zero."""
        return SparseRows(type(self.matrix)((values, self.matrix.indices, self.matrix.indptr), self.shape))

    def row_bytes(self) -> Iterator[bytes]:
        """For hashing. As a dense copy's, so that the two have one fingerprint, unless there can be no such copy."""
        matrix = self.matrix
        for start, end in zip(matrix.indptr, matrix.indptr[1:], strict=False):
            columns, values = matrix.indices[start:end], matrix.data[start:end]
            if self.nbytes > MOST_DENSE_BYTES:
                yield columns.astype(np.int64).tobytes() + values.tobytes()
            else:
                row = np.zeros(self.shape[1], self.dtype)
                row[columns] = values
                yield row.tobytes()
