"""Leaving out the columns that count, name or date the rows.

Rows are often sorted by class, so such columns would give the labels away.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

import numpy as np
import pandas as pd

from mudabench.core.errors import MudabenchError
from mudabench.core.text import some_of
from mudabench.data.layouts.found import Reading
from mudabench.data.settings import SETTINGS_FILE
from mudabench.data.tables.columns import Column, are_whole, looks_like_a_number
from mudabench.data.tables.dates import are_compact_dates, are_written_dates
from mudabench.data.tables.questions import Question, listing
from mudabench.data.tables.roles import LABEL_NAMES, Roles, same_columns
from mudabench.data.tables.text_column import advice_on_text, holds_texts

_Same = Mapping[Roles, Column]  # one column, as each table has it
_ColumnKind = Literal["feature", "row names", "dates", "empty", "doubtful"]

_FEWEST_COUNTED = 8

_INDEX_NAME = re.compile(r"(?i)unnamed: \d+(\.\d+)*|level_\d|id")
_ID_NAME = re.compile(r"(?i:(^|[-\s_.])(uu)?id$|^id[-\s_.]|subjid$)|[a-z]I[Dd]$")
_NUMBER_NAME = re.compile(r"(?i)[\s_.](no|nr|idx)$|^index$")
_SUBJECT_NAME = re.compile(
    r"(?i)(subj(ect)?|patient|participant|person|user|donor|mrn)[-\s_.]?(id|no|nr|number|code|name)?"
)


def leave_out_non_features(tables: Sequence[Roles], reading: Reading) -> None:
    """Leave out what plainly is no feature, and ask about what may be none. Then choose each table's id."""
    named: dict[_ColumnKind, list[Column]] = {"row names": [], "dates": [], "empty": [], "doubtful": []}
    row_names: set[Column] = set()
    texts: list[Column] = []
    for same in same_columns(tables):
        verdict = _verdict(same)
        if verdict == "feature":
            continue
        named[verdict].append(next(iter(same.values())))
        for roles, column in same.items():
            roles.leave_out(column, "date" if verdict == "dates" else None)
        if verdict == "row names":
            row_names.update(same.values())
            if holds_texts(list(same.values())):
                texts.append(named[verdict][-1])

    keeping = f" To use such a column, list it in columns.keep in {SETTINGS_FILE}."
    if texts:
        keeping += f" {advice_on_text(texts[0])}"
    reasons: list[tuple[_ColumnKind, str, str]] = [
        ("row names", "only counting or naming the rows", keeping),
        ("dates", "dates or times", " To use one, turn it into a number, such as an age or a month."),
        ("empty", "empty", ""),
    ]
    for verdict, reason, advice in reasons:
        titles = list(dict.fromkeys(column.title for column in named[verdict]))
        if titles:
            reading.warnings.append(f"Left out as {reason}: {some_of(titles, 20)}.{advice}")
    if doubtful := named["doubtful"]:
        entries = [column.entry for column in doubtful]
        finding = f"{some_of([column.title for column in doubtful], 20)} may only number rows or groups of rows."
        answers = {"if so": listing("ignore", entries), "if they are features": listing("keep", entries)}
        reading.questions.append(Question(f"{doubtful[0].table.file}: {finding}", answers))
    if reading.settings.columns.id is None:
        for roles in tables:
            _choose_id(roles, row_names)


def _choose_id(roles: Roles, row_names: set[Column]) -> None:
    """Give the role of id to a left-out column that is called so, or else to one that names the rows without spaces."""
    filled = [column for column in roles.left_out if column.words or column.has_numbers]
    called = [column for column in filled if _is_called_an_id(column.header)]
    naming = [column for column in filled if column in row_names and not any(" " in word for word in column.words)]
    ranked = sorted(called, key=lambda column: column not in row_names)
    ranked += sorted(naming, key=lambda column: (not column.words, not column.header))
    if ranked:
        del roles.left_out[ranked[0]]
        roles.id = ranked[0].as_text()


def _is_called_an_id(name: str) -> bool:
    return bool(_ID_NAME.search(name) or _SUBJECT_NAME.fullmatch(name))


def is_feature(same: _Same) -> bool:
    """Return whether `leave_out_non_features` would keep a column."""
    return _verdict(same) == "feature"


def _verdict(same: _Same) -> _ColumnKind:
    """Return whether a column is a feature, or else what it is."""
    columns = list(same.values())
    first = columns[0]
    if first.header.casefold() in (*LABEL_NAMES, str(first.settings.label).casefold()):
        return "feature"
    if first.listed_in("categories"):
        return "feature"
    is_wanted = first.listed_in("keep")
    has_words = any(column.words for column in columns)
    if has_words and are_written_dates(columns):
        if is_wanted:
            raise MudabenchError(
                f"{first.table.file}: {first.title} holds dates, which cannot be features as they are. Turn them into "
                f"numbers, such as an age or a month, or take the column out of columns.keep in {SETTINGS_FILE}. "
                "If they are no dates, list it in columns.categories."
            )
        return "dates"
    if is_wanted:
        return "feature"
    if not has_words and not any(column.has_numbers for column in columns):
        return "empty"
    is_whole = not has_words and all(map(_holds_whole_numbers, columns))
    if _is_an_index(first, is_whole=is_whole or has_words):
        return "row names"
    if not (has_words or is_whole) or sum(len(column.content) for column in columns) < _FEWEST_COUNTED:
        return "feature"
    verdict = _text_verdict(same) if has_words else _whole_number_verdict(same)
    if verdict == "feature" and _is_called_an_id(first.header) and _count_values(columns) >= _FEWEST_COUNTED:
        return "doubtful"  # as `subject` is, where a subject has several rows
    return verdict


def _holds_whole_numbers(column: Column) -> bool:
    """Return whether a column holds integers. One that is called an id may have any number of missing values."""
    numbers = column.numbers()
    if _is_called_an_id(column.header):
        numbers = numbers[~np.isnan(numbers)]
    return are_whole(numbers)


def _is_an_index(column: Column, *, is_whole: bool) -> bool:
    """Return whether a column is what pandas, R or a database calls a table's index."""
    names = column.table.names
    if any(names) and column.at == 0 and column.header.casefold() in ("", "index", "id", "unnamed: 0"):
        return True
    before_the_names = any(names) and not any(names[: column.at + 1])
    return is_whole and (before_the_names or bool(_INDEX_NAME.fullmatch(column.header)))


def _text_verdict(same: _Same) -> _ColumnKind:
    """Return what a column of text is. One that never repeats a value names the rows."""
    columns = list(same.values())
    if not _is_called_an_id(columns[0].header):
        is_measured = any(column.has_numbers or any(map(looks_like_a_number, column.words)) for column in columns)
        if is_measured or _count_values(columns) < _FEWEST_COUNTED:
            return "feature"
    return "row names" if _holds_throughout(same, _never_repeats) else "feature"


def _whole_number_verdict(same: _Same) -> _ColumnKind:
    """Return what a column of integers is. One that never repeats a value may number the rows."""
    roles, first = next((roles, column) for roles, column in same.items() if column.has_numbers)
    numbers = first.numbers()[np.isfinite(first.numbers())]
    if are_compact_dates(numbers):
        return "dates"
    pieces = math.prod(len(role.content.categories) for role in (roles.domain, roles.split) if role)
    possible_values = int(numbers.max()) - int(numbers.min()) + 1
    if possible_values * pieces < len(numbers):
        return "feature"  # Values must repeat. This quick test spares wide tables of counts the slow ones below.
    if not _holds_throughout(same, _never_repeats):
        return "feature"
    if _is_called_an_id(first.header) or _holds_throughout(same, _counts_evenly):
        return "row names"
    may_number_rows = _NUMBER_NAME.search(first.header) or _holds_throughout(same, _is_too_dense_for_chance)
    return "doubtful" if may_number_rows or _holds_throughout(same, _is_in_order) else "feature"


def _count_values(columns: Iterable[Column]) -> int:
    return len({name for column in columns for name in column.categories().categories})


def _holds_throughout(same: _Same, test: Callable[[pd.Series], bool]) -> bool:
    """Return whether a test holds in each file, in all files together, or in each site or part of a joined table."""
    as_text = any(column.words for column in same.values())
    by_file = [pd.Series(column.categories() if as_text else column.numbers()) for column in same.values()]
    if all(test(values.dropna()) for values in by_file) or test(pd.concat(by_file).dropna()):
        return True
    divisions = [[role.content.codes for role in (roles.domain, roles.split) if role] for roles in same]
    if not all(divisions):
        return False
    for depth in (1, 2):
        pieces = (
            piece for values, keys in zip(by_file, divisions, strict=True) for _, piece in values.groupby(keys[:depth])
        )
        if all(len(piece) >= _FEWEST_COUNTED // 2 and test(piece.dropna()) for piece in pieces):
            return True
    return False


def _never_repeats(values: pd.Series) -> bool:
    return not values.duplicated().any()


def _steps(values: pd.Series) -> np.ndarray:
    return np.asarray(np.diff(values.to_numpy(float)))


def _is_in_order(values: pd.Series) -> bool:
    steps = _steps(values)
    return len(steps) >= _FEWEST_COUNTED and bool((steps > 0).all() or (steps < 0).all())


def _counts_evenly(values: pd.Series) -> bool:
    """Return whether the values run one way, mostly by one step. Some rows may have been deleted."""
    steps = _steps(values)
    if not len(steps) or not ((steps > 0).all() or (steps < 0).all()):
        return False
    return bool(2 * np.unique(steps, return_counts=True)[1].max() > len(steps))


def _is_too_dense_for_chance(values: pd.Series) -> bool:
    """Return whether this many measurements in so short a range would almost surely have repeated a value.

    The chance that n values in a range all differ is about exp(−n² / (2 · range)), as in the birthday problem.
    """
    known = sorted(int(value) for value in values[np.isfinite(values)])
    if not known:
        return False
    step = math.gcd(*(value - known[0] for value in known)) or 1
    span = (known[-1] - known[0]) // step + 1
    return span == len(known) or len(known) ** 2 > 2 * span * math.log(1000)
