"""Finding single rows that stand out within a site. A sample would miss them, so all rows are looked at."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mudabench.data.arrays.sparse import SparseRows
from mudabench.data.comparison.profiles import FeatureRows

_FAR_OUT = 1000  # times a usual sample's largest value
_FAR_RANGES = 30  # times the range of the column's other values
_FEWEST_ROWS = 50
_FEWEST_VALUES = 20
_FIRST_ROWS = 1000
_FEWEST_SUMMED = 5
_ROUNDING = 1e-3


class FarValue(NamedTuple):
    """Where a far value lies, what it is, and a usual value to set it against."""

    row: int
    position: int
    value: float
    usual: float


def far_value(features: FeatureRows) -> FarValue | None:
    """Return a value that is far beyond a usual sample's largest, or else beyond all the others in its column."""
    return _far_beyond_usual_rows(features) or _far_beyond_its_column(features)


def _far_beyond_its_column(features: FeatureRows) -> FarValue | None:
    """Return a lone cell such as 1234 for 12.34. Columns of a few values, such as rare counts, are passed over."""
    if isinstance(features, SparseRows) or len(features) < _FEWEST_ROWS:
        return None
    # Rows are in the order of a hash, so the first ones show cheaply which columns to look through.
    first_rows = np.sort(np.nan_to_num(features[:_FIRST_ROWS]), axis=0)
    has_many_values = np.count_nonzero(np.diff(first_rows, axis=0), axis=0) >= _FEWEST_VALUES
    whole_range = np.fmax.reduce(features, axis=0) - np.fmin.reduce(features, axis=0)
    is_suspect = has_many_values & (whole_range > _FAR_RANGES * (first_rows[-2] - first_rows[1]))
    for position in np.flatnonzero(is_suspect):
        column = features[:, position]
        row = int(np.nanargmax(np.abs(column - np.nanmedian(column))))
        others = np.delete(column, row)
        if whole_range[position] > _FAR_RANGES * (np.nanmax(others) - np.nanmin(others)):
            return FarValue(row, int(position), float(column[row]), float(np.nanmedian(others)))
    return None


def _far_beyond_usual_rows(features: FeatureRows) -> FarValue | None:
    sizes = _largest_sizes(features)
    row = int(sizes.argmax())
    if not sizes[row]:
        return None
    usual = float(np.median(sizes[sizes > 0]))
    if sizes[row] <= _FAR_OUT * usual:
        return None
    [values] = features[row : row + 1]
    position = int(np.nanargmax(np.abs(values)))
    return FarValue(row, position, float(values[position]), usual)


def row_of_totals(features: FeatureRows) -> int | None:
    """Return the row that is the sum of the others in two columns or more, and in half of those that it fills."""
    if isinstance(features, SparseRows):
        return None
    row = int(_largest_sizes(features).argmax())
    is_known = ~np.isnan(features)
    # The totals are counted in the sum too, so they are half of it.
    halves = features.sum(axis=0, dtype=np.float64, where=is_known) / 2
    is_summed = np.count_nonzero(is_known & (features != 0), axis=0) > _FEWEST_SUMMED
    is_total = is_summed & np.isclose(features[row], halves, rtol=_ROUNDING, atol=0)
    return row if is_total.sum() >= max(2, is_known[row].sum() / 2) else None


def _largest_sizes(features: FeatureRows) -> NDArray[Any]:
    """Return each row's largest absolute value, which is 0 for a row of missing values."""
    if isinstance(features, SparseRows):
        sizes = abs(features.matrix).nanmax(axis=1).toarray().ravel()
    else:
        sizes = np.fmax(np.fmax.reduce(features, axis=1), -np.fmin.reduce(features, axis=1))
    return np.asarray(np.nan_to_num(sizes))
