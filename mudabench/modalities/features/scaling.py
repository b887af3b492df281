"""The values of `normalize` that apply to feature files, and the filling of gaps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError
from mudabench.data.arrays.sparse import SparseRows
from mudabench.data.dataset import SampleArray
from mudabench.modalities.features.moments import SelectedRows, column_moments, pooled_values

_LEAST_COLUMNS_OF_COUNTS = 200


def automatic_scaling(sources: Sequence[SelectedRows], feature_names: Sequence[str]) -> Literal["counts", "standard"]:
    """What `normalize=auto` becomes. Counts are hundreds of columns of whole numbers from 0 up, most of them 0."""
    is_number = np.ones(sources[0].array.shape[1], bool)
    # A text column's many categories must not make the measurements beside them pass for counts.
    is_number[[column for column, name in enumerate(feature_names) if "=" in name]] = False
    if is_number.sum() < _LEAST_COLUMNS_OF_COUNTS:
        return "standard"
    nonzero = 0
    for values, columns in pooled_values(sources):
        numbers = values[is_number[columns] & ~np.isnan(values)]
        if (numbers < 0).any() or (numbers != np.floor(numbers)).any():
            return "standard"
        nonzero += len(numbers)
    cells = int(is_number.sum()) * sum(len(source.rows) for source in sources)
    return "counts" if 2 * nonzero < cells else "standard"


@dataclass(frozen=True)
class Scaling:
    """What turns one domain's rows of features into a method's input."""

    normalize: str
    fill: NDArray[Any] | None  # for a gap in each column; models of formats 1 and 2 have none
    statistics: NDArray[Any] | None = None  # two rows: what is taken from each column, and what it is then divided by

    def of_rows(self, rows: NDArray[Any]) -> NDArray[np.float32]:
        rows = self._filled(rows, slice(None))
        if self.normalize in ("log", "counts"):
            rows = _signed_log(rows)
        if self.normalize == "counts":
            rows = _divided(rows, np.sqrt(np.square(rows, dtype=np.float64).sum(axis=1, keepdims=True)))
        if self.normalize == "histogram":
            rows = _shares(rows)
        if self.statistics is not None:
            rows = (rows - self.statistics[0]) / self.statistics[1]
        return np.asarray(rows, np.float32)

    def of_domain(self, features: SampleArray) -> "SparseRows | _ScaledRows":
        """Return a domain's scaled features, without making a dense copy of them."""
        if not isinstance(features, SparseRows) or self.statistics is not None:
            return _ScaledRows(features, self)
        values = self._filled(features.matrix.data, features.matrix.indices)  # zeros stay zeros
        if self.normalize in ("log", "counts"):
            values = _signed_log(values)
        if self.normalize == "counts":
            row_of = np.repeat(np.arange(len(features)), np.diff(features.matrix.indptr))
            values = _divided(values, np.sqrt(np.bincount(row_of, np.square(values, dtype=np.float64)))[row_of])
        return features.with_values(values)

    def order(self, part: SelectedRows) -> NDArray[np.int64]:
        """Positions in `part`, in the order that batches are drawn from.

        Rows are stored in the order of their hash, so a change of units would act as a change of seed. `standard`
        shuffles them from their order along one direction of the scaled columns, which no unit changes.
        """
        if self.normalize != "standard" or self.statistics is None:
            return np.arange(len(part.rows))
        random = np.random.default_rng(0)
        direction = random.standard_normal(part.array.shape[1]) / self.statistics[1]
        if isinstance(part.array, SparseRows):
            matrix = part.array.matrix
            filled = part.array.with_values(self._filled(matrix.data, matrix.indices))
            along = filled.matrix @ direction
        else:
            along = np.array([self._filled(row, slice(None)) @ direction for row in part.array])
        return random.permutation(np.argsort(along[part.rows], kind="stable"))

    def _filled(self, values: NDArray[Any], columns: NDArray[Any] | slice) -> NDArray[Any]:
        gaps = np.isnan(values)
        if not gaps.any():
            return values
        if self.fill is None:
            raise MudabenchError(
                "These features have gaps, and the model was saved with no values to fill them. "
                "Fill them, or delete the model and repeat the command that made it."
            )
        return np.where(gaps, self.fill[columns].astype(np.float32), values)


def fit_scalings(
    normalize: str, sources: Sequence[SelectedRows], domains: Mapping[str, SampleArray]
) -> dict[str, Scaling]:
    """One for each of `domains`, whose values only `zscore` and `histogram` read. `sources` are the training rows."""
    mean, spread = column_moments(sources)
    if normalize in ("zscore", "histogram"):
        return {name: _by_own_statistics(normalize, mean, features) for name, features in domains.items()}
    if normalize != "standard":
        return dict.fromkeys(domains, Scaling(normalize, mean))
    # Nothing can be learnt from a column that the sources hold constant, so it is 0 in every domain.
    varies = spread > np.finfo(np.float32).eps * np.abs(mean)
    return dict.fromkeys(domains, Scaling(normalize, mean, np.stack([mean, np.where(varies, spread, np.inf)])))


def _by_own_statistics(normalize: str, fill: NDArray[Any], features: SampleArray) -> Scaling:
    if normalize == "histogram":
        features = _shares(Scaling("none", fill).of_rows(np.asarray(features)))
    mean, spread = column_moments([SelectedRows(features, np.arange(len(features)))])
    if normalize == "zscore":
        fill = mean  # which becomes 0, the scaled sources' mean. Their raw mean may be in other units.
    return Scaling(normalize, fill, np.stack([mean, np.where(spread > 0, spread, 1)]))


class _ScaledRows:
    """Scales only the rows that are taken."""

    dtype = np.dtype(np.float32)

    def __init__(self, features: SampleArray, scaling: Scaling) -> None:
        self._features, self._scaling = features, scaling
        self.shape = features.shape

    def __getitem__(self, rows: Any) -> NDArray[np.float32]:
        return self._scaling.of_rows(self._features[rows])


def _signed_log(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.copysign(np.log1p(np.abs(values)), values))


def _shares(rows: NDArray[Any]) -> NDArray[Any]:
    return _divided(rows, rows.sum(axis=1, keepdims=True, dtype=np.float64))


def _divided(values: NDArray[Any], sizes: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(values / np.where(sizes == 0, 1, sizes))
