"""Statistics of each column at each site, by which the sites are compared."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mudabench.data.arrays.sparse import SparseRows
from mudabench.data.tables.schema import SchemaColumn

FeatureRows = NDArray[Any] | SparseRows

QUARTILES_APART = 1.349  # in the standard deviations of a normal distribution
WIDE = 200  # Among more columns than this, chance produces patterns that would be odd in a few.

_MOST_ROWS = 2000  # The first rows are a random sample, since rows are ordered by a hash.
_FEWEST_ROWS = 250
_MOST_CELLS = 2**22  # for each site, so wide data has fewer rows profiled
_MOST_SPARSE_COLUMNS = 1000
_FEWEST_FOR_A_SIZE = 10
_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)


class Span(NamedTuple):
    """A column of the files, and its positions in a row of features."""

    column: SchemaColumn
    positions: range


@dataclass(frozen=True, kw_only=True)
class Profile:
    """Statistics of every column at every site. Unless a comment says otherwise, an array is (sites, columns)."""

    spans: Sequence[Span]
    values: Sequence[NDArray[Any]]  # each site's (columns, rows), sorted with NaN last. Categories are numbered.
    rows: NDArray[Any]  # how many rows were profiled
    known: NDArray[Any]  # how many of those have a value
    distinct: NDArray[Any]  # how many different values there are
    commonest: NDArray[Any]  # the commonest value
    commonest_share: NDArray[Any]  # its share of the known values
    quantiles: NDArray[Any]  # (sites, quantiles, columns)
    log_size: NDArray[Any]  # the mean of log |x| over the values that are not 0; NaN if those are few
    log_spread: NDArray[Any]  # their standard deviation

    @property
    def missing_share(self) -> NDArray[Any]:
        return np.asarray(1 - self.known / self.rows)

    @property
    def spread(self) -> NDArray[Any]:
        """Return a standard deviation that a few wild values do not move."""
        return np.asarray((self.quantiles[:, 3] - self.quantiles[:, 1]) / QUARTILES_APART)

    def shares(self, site: int, column: int) -> dict[float, float]:
        """Return each value's share of a column's known values at a site."""
        values, counts = np.unique(self.values[site][column, : self.known[site, column]], return_counts=True)
        return dict(zip(values.tolist(), (counts / max(1, counts.sum())).tolist(), strict=True))

    def share_of(self, value: float, column: int) -> NDArray[Any]:
        """Return the share of one value at each site."""
        counts = [np.count_nonzero(values[column] == value) for values in self.values]
        return np.asarray(counts / np.maximum(self.known[:, column], 1))


def profile_sites(sites: Sequence[FeatureRows], spans: Sequence[Span]) -> Profile:
    """Return the profile of these columns, from the first rows of each site."""
    most_rows = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // len(spans)))
    values = [np.sort(_columns(features, spans, most_rows), axis=1) for features in sites]
    summaries = list(map(_summary, values))
    by_name = {name: np.stack([summary[name] for summary in summaries]) for name in summaries[0]}
    return Profile(spans=spans, values=values, **by_name)


def profiled_positions(sites: Sequence[FeatureRows]) -> list[int]:
    """Return the positions of the features to profile: all of them, or the fullest of sparse features."""
    sparse = [features.matrix[:_MOST_ROWS] for features in sites if isinstance(features, SparseRows)]
    width = sites[0].shape[1]
    if not sparse:
        return list(range(width))
    filled = np.sum([np.bincount(matrix.indices, minlength=width) for matrix in sparse], axis=0)
    return sorted(np.argsort(-filled, kind="stable")[:_MOST_SPARSE_COLUMNS].tolist())


def _columns(features: FeatureRows, spans: Sequence[Span], most_rows: int) -> NDArray[Any]:
    """Return the first rows as (columns, rows)."""
    starts = [span.positions.start for span in spans]
    if isinstance(features, SparseRows):
        return np.ascontiguousarray(features.matrix[:most_rows][:, starts].toarray().T)
    columns = np.ascontiguousarray(features[:most_rows, starts].T)
    for at, (column, positions) in enumerate(spans):
        if column.values:
            columns[at] = features[:most_rows, positions.start : positions.stop] @ np.arange(len(positions))
    return columns


def _summary(ordered: NDArray[Any]) -> dict[str, NDArray[Any]]:
    """Return one site's statistics, by their names in `Profile`. `ordered` is (columns, rows), sorted by row."""
    width, rows = ordered.shape
    is_known = ~np.isnan(ordered)
    known = is_known.sum(axis=1)

    # Equal values lie side by side, so the longest run is the commonest value.
    starts_a_run = np.ones(ordered.shape, bool)
    starts_a_run[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    places = np.arange(rows, dtype=np.int32)
    run_lengths = (places + 1 - np.maximum.accumulate(places * starts_a_run, axis=1)) * is_known

    is_sized = is_known & (ordered != 0)
    logs = np.log(np.abs(np.where(is_sized, ordered, 1)))
    sized = np.where(is_sized.sum(axis=1) < _FEWEST_FOR_A_SIZE, np.nan, is_sized.sum(axis=1))
    log_size = logs.sum(axis=1, dtype=np.float64) / sized
    deviations = (logs - log_size[:, None].astype(np.float32)) * is_sized

    every = np.arange(width)
    return {
        "rows": np.full(width, rows),
        "known": known,
        "distinct": (starts_a_run & is_known).sum(axis=1),
        "commonest": ordered[every, run_lengths.argmax(axis=1)],
        "commonest_share": run_lengths.max(axis=1) / np.maximum(known, 1),
        "quantiles": np.stack([ordered[every, np.rint(q * (known - 1)).astype(int)] for q in _QUANTILES]),
        "log_size": log_size,
        "log_spread": np.sqrt(np.square(deviations).sum(axis=1, dtype=np.float64) / sized),
    }
