"""Telling samples that were copied from one site to another from those that are equal by chance.

Two pictures are never equal by chance. Rows of a table can be, and equal rows count as copies on either of two grounds:

- The sites share more rows than the repeats within each site explain. This finds a large leak among rows of a few
  discrete values, though it cannot say which of the equal rows are the copies.
- The row's values are rare, and no other row is nearly equal to it. This finds a single copied row of measurements,
  even where rows repeat within a site for another reason, as when a sensor is logged twice.
"""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mudabench.core.grouping import group_by
from mudabench.data.arrays.sparse import SparseRows
from mudabench.data.dataset import Samples

_EXCESS = 3.5  # standard deviations; chance passes it in fewer than one pair of sites in a thousand
_RARE = 0.05  # how often, at most, the sites would share a row this unlikely
_FAR = 9.0  # nats, so that what tells a row from its nearest miss agrees by chance once in 8,000 times
_UNEXPLAINED_IF_DERIVED = 0.05  # of a column's variance
_WEIGHT_IF_DERIVED = 0.25  # not 0, or the many bands of a spectrum would count as one or two
_MOST_ROWS_EXAMINED = 50
_MOST_COLUMNS_EXAMINED = 64

# By the two sites' fingerprints, since every run of a sweep asks about the same few pairs.
_decided: dict[tuple[str, str], frozenset[bytes]] = {}


def copied_digests(first: Samples, second: Samples) -> frozenset[bytes]:
    """Return the digests of the samples that both sites hold, and that chance does not explain."""
    key = (first.fingerprint, second.fingerprint)
    if key not in _decided:
        shared = set(first.digests).intersection(second.digests)
        _decided[key] = frozenset(_copied_rows(shared, first, second) if shared else shared)
    return _decided[key]


def _copied_rows(shared: set[bytes], first: Samples, second: Samples) -> set[bytes]:
    ours = Counter(first.digests)
    theirs = Counter(second.digests)
    # A few rows give no statistics, but chance cannot make most of them equal and never repeat one within a site.
    never_repeat = len(ours) == len(first) and len(theirs) == len(second)
    if never_repeat and 2 * len(shared) > min(len(first), len(second)):
        return shared
    if _excess_of_shared_rows(ours, theirs) > _EXCESS:
        return shared
    rarest_first = sorted(shared, key=lambda digest: (ours[digest] + theirs[digest], digest))
    examined = rarest_first[:_MOST_ROWS_EXAMINED]
    distinctive = _distinctive_rows(examined, first, second)
    # Each costs a pass over both tables, so those that were examined stand for the rest.
    return shared if len(distinctive) > _MOST_ROWS_EXAMINED / 2 else distinctive


def _excess_of_shared_rows(ours: Counter[bytes], theirs: Counter[bytes]) -> float:
    """Return by how many standard deviations the sites share more distinct rows than chance would have them share.

    By chance, each occurrence of a row falls to one site or the other as by the toss of a coin, so some repeated rows
    stay within one site. A copy always falls to both. A shift between the sites only lowers the result.
    """
    pooled = ours + theirs
    by_count = group_by(pooled, pooled.__getitem__)
    at_ours = {count: sum(ours[row] for row in rows) for count, rows in by_count.items()}

    def our_share(counts: Collection[int]) -> float:
        return sum(at_ours[count] for count in counts) / sum(count * len(by_count[count]) for count in counts)

    excess = 0.0
    variance = 1.0  # so that a handful of rows proves nothing
    for count, rows in by_count.items():
        # One site may have more of the rare rows, so the coin is fitted to the rows that are this common. Copies would
        # pull it towards an even one and so hide, which is why it is kept between those of rarer and commoner rows.
        rarer = [other for other in by_count if other < count]
        commoner = [other for other in by_count if other > count]
        bounds = [our_share(counts or by_count) for counts in (rarer, commoner)]
        share = min(max(our_share([count]), min(bounds)), max(bounds))
        at_both = 1 - share**count - (1 - share) ** count
        excess += sum(row in ours and row in theirs for row in rows) - len(rows) * at_both
        variance += len(rows) * at_both * (1 - at_both)
    return excess / math.sqrt(variance)


def _distinctive_rows(shared: Sequence[bytes], first: Samples, second: Samples) -> set[bytes]:
    """Return those of the shared rows that are too unusual to be equal by chance."""
    ours = {digest: row for row, digest in enumerate(first.digests)}
    theirs = {digest: row for row, digest in enumerate(second.digests) if digest not in ours}
    our_array = first.array()
    parts = [(our_array, list(ours.values())), (second.array(), list(theirs.values()))]
    places = {digest: place for place, digest in enumerate(ours)}
    by_columns = group_by(shared, lambda digest: _columns_to_compare(our_array[[ours[digest]]][0]))
    distinctive = set()
    for columns, digests in by_columns.items():
        table = _DistinctRows(np.concatenate([_cells(array, rows, list(columns)) for array, rows in parts]))
        distinctive |= {digest for digest in digests if table.is_distinctive(places[digest], len(first) * len(second))}
    return distinctive


class _DistinctRows:
    """The rows of two sites, each once, so that repeated rows make no value look common."""

    def __init__(self, cells: NDArray[Any]) -> None:
        self._cells = cells
        self._weights = np.where(_follows_from_earlier_columns(cells), _WEIGHT_IF_DERIVED, 1.0)
        repeats = np.array([len(column) - len(np.unique(column)) for column in cells.T])
        self._share_repeated = (repeats + 1) / len(cells)

    def is_distinctive(self, place: int, pairs: int) -> bool:
        """Return whether a row is too unlikely to be met among that many pairs of rows, and has no near miss."""
        size = len(self._cells)
        row = self._cells[place]
        agrees = (self._cells == row) | (np.isnan(self._cells) & np.isnan(row))
        matches = agrees.sum(axis=0)

        # A value that no other row has is the rarer, the more seldom its column's values repeat.
        chances = (matches - 1 + self._share_repeated) / size
        if -self._weights @ np.log(chances) < math.log(pairs / _RARE):
            return False

        # That took the columns to be independent. However they depend on each other, chance that makes one row equal
        # to this one makes many more nearly equal.
        surprises = -self._weights * np.log(matches / size)
        distances = np.delete(~agrees @ surprises, place)
        far = min(_FAR, 1.5 * math.log(size))  # a small table cannot show that any value is very rare
        return bool((distances > far).all())


def _columns_to_compare(row: NDArray[Any]) -> tuple[int, ...]:
    """Return every column of a narrow row. Of a wide one, return an even spread of those where it is not zero."""
    if len(row) <= _MOST_COLUMNS_EXAMINED:
        return tuple(range(len(row)))
    filled = tuple(np.flatnonzero(row).tolist())
    return filled[:: 1 + len(filled) // _MOST_COLUMNS_EXAMINED]


def _cells(array: NDArray[Any] | SparseRows, rows: list[int], columns: list[int]) -> NDArray[Any]:
    cells: NDArray[Any] = array.matrix[:, columns].toarray() if isinstance(array, SparseRows) else array[:, columns]
    return cells[rows]


def _follows_from_earlier_columns(table: NDArray[Any]) -> NDArray[np.bool]:
    """Return whether a linear fit to the columns before it all but gives each column, as for a total or a BMI."""
    present = ~np.isnan(table)
    values = np.where(present, table, 0).astype(np.float64)
    means = values.sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    centred = np.where(present, values - means, 0)
    unexplained = np.zeros(table.shape[1])
    diagonal = np.diagonal(np.linalg.qr(centred, mode="r"))
    unexplained[: len(diagonal)] = diagonal**2
    derived: NDArray[np.bool] = unexplained < _UNEXPLAINED_IF_DERIVED * (centred**2).sum(axis=0)
    return derived
