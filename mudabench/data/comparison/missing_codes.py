"""Finding numbers such as -9999 that may mark missing values.

They would spoil every statistic of their column, so they are asked about before the sites are compared.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mudabench.core.text import some_of
from mudabench.data.comparison.profiles import QUARTILES_APART, WIDE
from mudabench.data.layouts.found import FoundSplit, Reading
from mudabench.data.settings import Columns
from mudabench.data.tables.cells import looks_like_a_code
from mudabench.data.tables.questions import Question, advice, declaring
from mudabench.data.tables.schema import SchemaColumn, feature_spans

_FEWEST_TO_COMPARE = 8
_FEWEST_REPEATS = 3
_MOST_CODES_AT_AN_END = 3  # surveys have several kinds of missing answer
_OWN_SHARE = 0.05  # the least share of its rows in which a site uses a code that most sites do not
_SPIKE_RATIO = 3  # times the count of the nearest values
_FAR_RATIO = 3  # times the range of the other values
_FEWEST_WITH_A_FLOOR = 10


class _ValueCounts(NamedTuple):
    """A column's distinct values in rising order, and how often each site has each."""

    values: NDArray[Any]
    by_site: NDArray[Any]


class _Code(NamedTuple):
    """A number that may mark a missing value in one column."""

    column: SchemaColumn
    position: int
    value: np.float32
    has_the_form: bool  # whether it looks like a code, as -9999 does. Otherwise only its use in these rows tells.


def ask_about_missing_codes(sites: Mapping[str, Sequence[FoundSplit]], reading: Reading) -> list[Question]:
    """Return a question about the values at the ends of columns that stand apart, if there are any.

    For a saved model, a value that only its use gives away gets a warning. Whether it stands apart depends on the
    batch, and the model may have been trained on it.
    """
    splits = [split for parts in sites.values() for split in parts]
    arrays = [[split.content for split in parts if isinstance(split.content, np.ndarray)] for parts in sites.values()]
    shapes = {array.shape[1:] for parts in arrays for array in parts}
    if sum(map(len, arrays)) < len(splits) or len(shapes) != 1 or len(shapes.pop()) != 1:
        return []  # images, sparse features, or widths that are refused later
    codes = list(_find_codes(arrays, splits[0], reading.settings.columns))
    if not codes:
        return []

    holding_sites = [
        site
        for site, parts in zip(sites, arrays, strict=True)
        if any((array[:, code.position] == code.value).any() for array in parts for code in codes)
    ]
    codes_by_column = [(code.column.entry, float(str(code.value))) for code in codes]
    shown = some_of([f"{value:.15g}" for value in dict.fromkeys(value for _, value in codes_by_column)])
    titles = some_of(list(dict.fromkeys(code.column.title for code in codes)), 20)
    at_sites = f"At {some_of(holding_sites)}, as in" if any(holding_sites) else "As in"
    example = _first_sample_with(codes[0], splits)
    finding = (
        f"{at_sites} {example}: {shown} stands apart from the other values in {titles}. It may mark a missing value."
    )
    answers = {
        "if it marks a missing value": declaring("missing", codes_by_column),
        "if it was measured": declaring("real", codes_by_column),
    }
    if reading.feature_count and not any(code.has_the_form for code in codes):
        reading.warnings.append(f"{finding} {advice(answers, reading.settings)}")
        return []
    return [Question(finding, answers)]


def _find_codes(arrays: Sequence[Sequence[NDArray[Any]]], first: FoundSplit, settings: Columns) -> Iterator[_Code]:
    """Yield the likely codes that `columns.real` has not accepted. `arrays` has each site's parts."""
    suspects = _suspects(arrays)
    spans = feature_spans(first.schema, first.feature_names, suspects)
    numeric_columns = {positions.start: column for column, positions in spans if not column.values}
    floors = _floors(arrays)
    is_wide = arrays[0][0].shape[1] > WIDE
    for position in suspects:
        column = numeric_columns.get(position)
        if column is None:
            continue
        real = [np.float32(code) for code in settings.codes("real", column.is_called) if not isinstance(code, str)]
        counts = _count([np.concatenate([array[:, position] for array in parts]) for parts in arrays])
        by_form = set(_by_their_form(counts, is_wide=is_wide))
        for value in sorted(by_form.union(_by_their_use(counts, floors))):
            if value not in real:
                yield _Code(column, position, value, has_the_form=value in by_form)


def _first_sample_with(code: _Code, splits: Sequence[FoundSplit]) -> str:
    has_it = ((split, np.asarray(split.content)[:, code.position] == code.value) for split in splits)
    return next(split.names[int(rows.argmax())] for split, rows in has_it if rows.any())


def _suspects(arrays: Sequence[Sequence[NDArray[Any]]]) -> list[int]:
    """Return the positions of the columns whose lowest or highest value may be a code. Only those are counted."""
    width = arrays[0][0].shape[1]
    is_suspect = np.zeros(width, bool)
    for extreme in (np.fmin, np.fmax):
        ends = extreme.reduce([extreme.reduce(array) for parts in arrays for array in parts])
        counts = np.array([sum(np.count_nonzero(array == ends, axis=0) for array in parts) for parts in arrays])
        is_repeated = counts.max(axis=0) >= _FEWEST_REPEATS
        is_suspect |= is_repeated & ((ends < 0) | (2 * np.count_nonzero(counts, axis=0) <= len(arrays)))
        is_suspect |= np.isin(ends, [end for end in np.unique(ends[np.abs(ends) >= 9]) if _is_code(end)])
    return list(np.flatnonzero(is_suspect).tolist())


def _floors(arrays: Sequence[Sequence[NDArray[Any]]]) -> NDArray[Any]:
    """Return the values that are the lowest of many columns at most sites, as 0 is among counts."""
    lows = np.sort([np.fmin.reduce([np.fmin.reduce(array) for array in parts]) for parts in arrays], axis=0)
    values, columns = np.unique(lows[len(arrays) // 2], return_counts=True)
    return np.asarray(values[columns >= _FEWEST_WITH_A_FLOOR])


def _is_code(value: np.float32) -> bool:
    return looks_like_a_code(float(str(value)))


def _count(by_site: Sequence[NDArray[Any]]) -> _ValueCounts:
    known = [values[~np.isnan(values)] for values in by_site]
    values = np.unique(np.concatenate(known))
    return _ValueCounts(
        values, np.array([np.bincount(values.searchsorted(each), minlength=len(values)) for each in known])
    )


def _by_their_form(counts: _ValueCounts, *, is_wide: bool) -> Iterator[np.float32]:
    """Yield the numbers such as -9999 that are further from the others than those are apart, or alone below 0."""
    values = counts.values
    totals = counts.by_site.sum(axis=0)
    ends = sorted({*range(len(values))[:_MOST_CODES_AT_AN_END], *range(len(values))[-_MOST_CODES_AT_AN_END:]})
    coded = [at for at in ends if _is_code(values[at]) and (abs(values[at]) > 100 or not is_wide)]
    others = np.delete(values, coded).astype(float)
    low, high = (others[0], others[-1]) if len(others) else (0, 0)
    for at in coded:
        value = values[at]
        is_far = max(low - value, value - high) > high - low
        if abs(value) < 100:  # one word may well be counted 99 times, and a signal may dip to -9
            is_far = is_far and totals[at] > 1 and abs(value) > 9
        has_enough = np.delete(totals, coded).sum() >= _FEWEST_TO_COMPARE or value <= -999 or value >= 9999
        if has_enough and (is_far or value < 0 <= low):
            yield value


def _by_their_use(counts: _ValueCounts, floors: NDArray[Any]) -> Iterator[np.float32]:
    """Yield any number that keeps coming at an end of a column, where measurements would have thinned out."""
    # The high end is tested as the low end of the negated values.
    mirrored = _ValueCounts(-counts.values[::-1], counts.by_site[:, ::-1])
    for sign, from_end in ((1, counts), (-1, mirrored)):
        for number in range(min(_MOST_CODES_AT_AN_END, len(counts.values) - 2), 0, -1):
            codes = sign * from_end.values[:number]
            if not np.isin(codes, floors).any() and _are_codes(from_end, number, is_low_end=sign == 1):
                yield from codes
                break


def _are_codes(counts: _ValueCounts, number: int, *, is_low_end: bool) -> bool:
    """Return whether the first `number` values mark missing values."""
    codes = counts.by_site[:, :number]
    others = counts.by_site[:, number:]
    values = counts.values.astype(float)
    site = int(codes.sum(axis=1).argmax())  # the site that uses them most
    # A site that has nothing else is stuck, or has other codes for the same few values.
    if codes.max(axis=0).min() < _FEWEST_REPEATS or np.count_nonzero(others[site]) < 2:
        return False
    distance = values[number] - values[number - 1]
    is_negative = is_low_end and values[number - 1] < 0 <= values[number]
    sites = np.count_nonzero(counts.by_site.sum(axis=1))
    holders = np.count_nonzero(codes.sum(axis=1))
    is_own = 2 * holders <= sites and codes[site].sum() >= _OWN_SHARE * counts.by_site[site].sum()
    span = values[-1] - values[number]
    # Where every site piles up at 0, nothing can lie below it.
    is_under_a_floor = is_negative and values[number] == 0 and (others[others.any(axis=1), 0] >= _FEWEST_REPEATS).all()
    if (is_own or is_negative) and distance > _FAR_RATIO * span:
        return True
    if is_own and is_under_a_floor:
        return True
    if len(values) - number < _FEWEST_TO_COMPARE:
        return False

    is_spike = codes[site].max() >= _SPIKE_RATIO * others[site, :2].max()
    below = np.cumsum(others.sum(axis=0))
    quartiles = values[number:][below.searchsorted([below[-1] / 4, 3 * below[-1] / 4])]
    # Many measurements have a long upper tail, so a high value must lie further out.
    is_apart = distance > (np.ptp(quartiles) / QUARTILES_APART if is_low_end else span)
    return bool(is_spike and (is_negative or (is_own and is_apart)))
