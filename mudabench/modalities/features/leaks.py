"""Tells samples that were copied from one site to another from those that are equal by chance.

Two images are never equal by chance. Rows of a table can be, so equal rows count as copies only on one of these
grounds:

- The rows have the same id too.
- The sites share more rows than the repeats within each site explain. This finds a large leak among rows of a few
  discrete values, though it cannot say which of the equal rows are the copies.
- The row's values are rare, and no other row is nearly equal to it. This finds a single copied row of measurements,
  even where rows repeat within a site for another reason, as when a sensor is logged twice.
"""

import math
import statistics
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mudabench.core.grouping import group_by
from mudabench.data.arrays.sparse import SparseRows
from mudabench.data.dataset import Samples

_EXCESS = 3.5  # in standard deviations; chance exceeds it in fewer than one pair of sites in a thousand
_ID_CHANCE = 0.001  # how often, at most, chance would give so many equal ids an equal row
_RARE = 0.05  # how often, at most, the sites would share a row this unlikely
_FAR = 9.0  # in nats: the cells that differ in the nearest other row would agree by chance once in 8,000 times
_UNEXPLAINED_IF_DERIVED = 0.05  # as a share of a column's variance
_WEIGHT_IF_DERIVED = 0.25  # not 0, or the many bands of a spectrum would count as one or two
_MOST_ROWS_EXAMINED = 50
_MOST_COLUMNS_EXAMINED = 64
_MOST_ROWS_WITH_NEIGHBOURS = 500
_NEIGHBOURS = 20
_ROWS_FOR_AVERAGES = 500
_NEAR_THE_AVERAGE = 0.5  # in standard deviations; a row may have been imputed with the average of all sites

# Answers are kept by the two sites' fingerprints, since every run of a sweep asks about the same few pairs.
_decided: dict[tuple[str, str], frozenset[bytes]] = {}


def copied_digests(first: Samples, second: Samples) -> frozenset[bytes]:
    """Return the digests of the samples that both sites hold, and that chance does not explain."""
    key = (first.fingerprint, second.fingerprint)
    if key not in _decided:
        shared = set(first.digests).intersection(second.digests)
        _decided[key] = frozenset(_copied_rows(shared, first, second) if shared else shared)
    return _decided[key] | rows_with_equal_ids(first, second)  # fingerprints do not cover the ids


def rows_with_equal_ids(first: Samples, second: Samples) -> set[bytes]:
    """Return the rows that both sites hold under the same id, unless each site only numbers its own rows."""
    ours = _digest_by_id(first)
    theirs = _digest_by_id(second)
    shared_ids = ours.keys() & theirs.keys()
    copies = [ours[each] for each in shared_ids if ours[each] == theirs[each]]
    # Where each site numbers its rows, the larger has all the ids of the smaller, and mostly for other rows.
    if len(shared_ids) == min(len(ours), len(theirs)) or 2 * len(copies) <= len(shared_ids):
        return set()
    from scipy.special import bdtrc  # slow to import

    their_counts = Counter(second.digests)
    equal_pairs = sum(their_counts[digest] for digest in first.digests)
    chance_of_equal_rows = equal_pairs / (len(first) * len(second))
    chance_of_so_many = bdtrc(len(copies) - 1, len(shared_ids), chance_of_equal_rows)  # the binomial's upper tail
    return set(copies) if chance_of_so_many < _ID_CHANCE else set()


def _digest_by_id(samples: Samples) -> dict[str, bytes]:
    """Return the digest of each sample that has an id of its own."""
    uses = Counter(samples.ids)
    pairs = zip(samples.ids, samples.digests, strict=False)
    return {each: digest for each, digest in pairs if each and uses[each] == 1}


def share_too_many(ours: Counter[bytes], theirs: Counter[bytes]) -> bool:
    """Return whether two sites, given as the count of each digest, share more samples than their repeats explain."""
    # A few rows give no statistics, but chance cannot make most of them equal and never repeat one within a site.
    never_repeat = len(ours) == ours.total() and len(theirs) == theirs.total()
    if never_repeat and 2 * len(ours.keys() & theirs.keys()) > min(len(ours), len(theirs)):
        return True
    return _excess_of_shared_rows(ours, theirs) > _EXCESS


def _copied_rows(shared: set[bytes], first: Samples, second: Samples) -> set[bytes]:
    """Return those of the shared rows that count as copies by their values alone."""
    ours = Counter(first.digests)
    theirs = Counter(second.digests)
    smaller, larger = sorted((first, second), key=len)
    if share_too_many(ours, theirs) or _matches_too_often(smaller, larger):
        return shared
    candidates = shared - _placeholder_rows(_repeated_rows(shared, ours, theirs), first)
    rarest_first = sorted(candidates, key=lambda digest: (ours[digest] + theirs[digest], digest))
    examined = rarest_first[:_MOST_ROWS_EXAMINED]
    distinctive = _distinctive_rows(examined, first, second)
    # Each row costs a pass over both tables, so those that were examined stand for the rest.
    return candidates if len(distinctive) > _MOST_ROWS_EXAMINED / 2 else distinctive


def _repeated_rows(shared: set[bytes], ours: Counter[bytes], theirs: Counter[bytes]) -> set[bytes]:
    """Return the shared rows that repeat within both sites, or often within one.

    Repeats are counted against what is usual at the site, since a sensor may log every row twice.
    """
    usual_at_ours = statistics.median_low(ours.values())
    usual_at_theirs = statistics.median_low(theirs.values())
    repeated = set()
    for digest in shared:
        repeats = (ours[digest] / usual_at_ours, theirs[digest] / usual_at_theirs)
        if min(repeats) > 1 or max(repeats) > 2:
            repeated.add(digest)
    return repeated


def _placeholder_rows(repeated: set[bytes], samples: Samples) -> set[bytes]:
    """Return those of the repeated rows that hold nothing of their own: one code throughout, or imputed averages."""
    array = samples.array()
    if not repeated or isinstance(array, SparseRows):  # Imputing would make a row dense.
        return set()
    some_rows = np.nan_to_num(array[np.arange(min(len(samples), _ROWS_FOR_AVERAGES))])
    averages = np.stack([some_rows.mean(axis=0), np.median(some_rows, axis=0)])
    tolerance = _NEAR_THE_AVERAGE * some_rows.std(axis=0)
    positions = {digest: position for position, digest in enumerate(samples.digests)}
    placeholders = set()
    for digest in repeated:
        [row] = np.nan_to_num(array[[positions[digest]]])
        is_average = np.abs(row - averages).min(axis=0) <= tolerance
        if is_average.all() or np.ptp(row) == 0:
            placeholders.add(digest)
    return placeholders


def _matches_too_often(smaller: Samples, larger: Samples) -> bool:
    """Return whether the smaller site's rows are found in the larger far more often than the larger's own rows repeat.

    By chance, a new row matches a site about as often as one of the site's own rows matches the rest. This test has
    the power that `_excess_of_shared_rows` lacks where one site is much larger than the other.
    """
    counts = Counter(larger.digests)
    is_repeated = np.array([counts[digest] > 1 for digest in larger.digests])
    distinct = {digest: row for row, digest in enumerate(smaller.digests)}
    examined = sorted(distinct)[:_MOST_ROWS_WITH_NEIGHBOURS]
    is_found = np.array([digest in counts for digest in examined])
    if _excess_of_matches(is_found, is_repeated.mean()) <= _EXCESS:
        return False

    # The smaller site may lie where the larger is dense, so compare each row with its own neighbours there too.
    our_array = smaller.array()
    if our_array.shape[1] > _MOST_COLUMNS_EXAMINED:
        return False
    rows = our_array[[distinct[digest] for digest in examined]]
    expected = _mean_over_neighbours(rows, larger.array()[:], is_repeated)
    return _excess_of_matches(is_found, expected) > _EXCESS


def _excess_of_matches(is_found: NDArray[np.bool], expected: NDArray[np.float64] | np.floating[Any]) -> float:
    """Return by how many standard deviations more rows are found than their expected chances add up to."""
    differences = is_found - expected
    variance = 1 + np.square(differences).sum()  # the 1 keeps a handful of rows from proving anything
    return float(differences.sum() / math.sqrt(variance))


def _mean_over_neighbours(rows: NDArray[Any], table: NDArray[Any], values: NDArray[Any]) -> NDArray[np.float64]:
    """Return, for each row, the mean of `values` over the nearest rows of the table that are not equal to it."""
    rows = np.nan_to_num(rows)
    table = np.nan_to_num(table)
    spreads = table.std(axis=0, dtype=np.float64)
    weights = 1 / np.where(spreads > 0, spreads, 1)
    last = min(_NEIGHBOURS, len(table)) - 1
    means = []
    for row in rows:
        distances = np.abs(table - row) @ weights
        distances[distances == 0] = np.inf
        radius = np.partition(distances, last)[last]
        means.append(values[distances <= radius].mean())
    return np.array(means)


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
    variance = 1.0  # keeps a handful of rows from proving anything
    for count, rows in by_count.items():
        # One site may have more of the rare rows, so the coin's bias is fitted to the rows that are this common.
        # Copies would pull the bias towards a half and so hide. It is therefore kept between the biases of the rarer
        # and the commoner rows.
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
    """The rows of two sites. Each is there once, so that repeated rows make no value look common."""

    def __init__(self, cells: NDArray[Any]) -> None:
        self._cells = cells
        self._weights = np.where(_follows_from_earlier_columns(cells), _WEIGHT_IF_DERIVED, 1.0)
        repeats = np.array([len(column) - len(np.unique(column)) for column in cells.T])
        self._share_repeated = (repeats + 1) / len(cells)

    def is_distinctive(self, place: int, pairs: int) -> bool:
        """Return whether a row is too unlikely to be met among that many pairs of rows, and has no near miss."""
        size = len(self._cells)
        row = self._cells[place]
        if not np.nan_to_num(row).any():  # any site may write a failed measurement as zeros
            return False
        agrees = (self._cells == row) | (np.isnan(self._cells) & np.isnan(row))
        matches = agrees.sum(axis=0)

        # A value that no other row has is taken to be rarer if the values of its column seldom repeat.
        chances = (matches - 1 + self._share_repeated) / size
        if -self._weights @ np.log(chances) < math.log(pairs / _RARE):
            return False

        # That assumed independent columns. However they depend on each other, if chance makes one row equal to this
        # one, it makes many more nearly equal.
        surprises = -self._weights * np.log(matches / size)
        distances = np.delete(~agrees @ surprises, place)
        far = min(_FAR, 1.5 * math.log(size))  # a small table cannot show that any value is very rare
        return bool((distances > far).all())


def _columns_to_compare(row: NDArray[Any]) -> tuple[int, ...]:
    """Return every column of a narrow row, or an even spread of the non-zero columns of a wide one."""
    if len(row) <= _MOST_COLUMNS_EXAMINED:
        return tuple(range(len(row)))
    filled = tuple(np.flatnonzero(row).tolist())
    return filled[:: 1 + len(filled) // _MOST_COLUMNS_EXAMINED]


def _cells(array: NDArray[Any] | SparseRows, rows: list[int], columns: list[int]) -> NDArray[Any]:
    cells: NDArray[Any] = array.matrix[:, columns].toarray() if isinstance(array, SparseRows) else array[:, columns]
    return cells[rows]


def _follows_from_earlier_columns(table: NDArray[Any]) -> NDArray[np.bool]:
    """Return whether each column is nearly a linear function of the earlier ones, as a total or a BMI is."""
    present = ~np.isnan(table)
    values = np.where(present, table, 0).astype(np.float64)
    means = values.sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    centred = np.where(present, values - means, 0)
    unexplained = np.zeros(table.shape[1])
    diagonal = np.diagonal(np.linalg.qr(centred, mode="r"))
    unexplained[: len(diagonal)] = diagonal**2
    derived: NDArray[np.bool] = unexplained < _UNEXPLAINED_IF_DERIVED * (centred**2).sum(axis=0)
    return derived
