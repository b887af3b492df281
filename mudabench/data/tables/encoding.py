"""Turning columns into rows of features. A missing value becomes NaN, and categories are one-hot encoded."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.spelling import name_key
from mudabench.core.text import some_of
from mudabench.data.settings import SETTINGS_FILE, Code, Columns
from mudabench.data.tables.columns import Column, meaning_of


class Feature(NamedTuple):
    """One feature: its column in each of the tables, and its categories if it is not a number."""

    columns: list[Column]
    categories: Sequence[str] = ()

    @property
    def first(self) -> Column:
        """Return the column that names it, which is the first with a header."""
        return next((column for column in self.columns if column.header), self.columns[0])


def encode(features: Sequence[Feature], table: int, rows: NDArray[np.intp], warnings: list[str]) -> NDArray[Any]:
    """Return the features of those rows, in the table at the position `table`."""
    x = np.empty((len(rows), sum(len(feature.categories) or 1 for feature in features)), np.float32)
    start = 0
    for feature in features:
        column = feature.columns[table]
        end = start + (len(feature.categories) or 1)
        values = _one_hot(column, rows, feature.categories, warnings) if feature.categories else column.numbers()[rows]
        x[:, start:end] = _as_stored(values).reshape(len(rows), -1)
        start = end
    return x


def array_cells(
    values: NDArray[Any], entries: Sequence[str], settings: Columns, recodes: Mapping[str, Mapping[str, Code]]
) -> NDArray[np.float32]:
    """Return an array of features, after `recode` and `columns.missing`. `entries` names each column."""
    x = _as_stored(values)
    if not (settings.missing or recodes):
        return x
    if unknown := [entry for entry in recodes if entry not in entries]:
        raise MudabenchError(f"{SETTINGS_FILE} recodes {unknown[0]!r}, but an array's columns go by number, from 1.")
    for at, entry in enumerate(entries):
        before = x[:, at].copy()
        for old, new in recodes.get(entry, {}).items():
            x[before == _array_value(old), at] = _array_value(new)
        codes = (meaning_of(str(code)) for code in settings.codes("missing", partial(_is_same_name, entry)))
        x[np.isin(x[:, at], np.array([code for code in codes if isinstance(code, float)], np.float32)), at] = np.nan
    return x


def _is_same_name(first: str, second: str) -> bool:
    return first.casefold() == second.casefold()


def _array_value(code: Code) -> np.float32:
    meaning = meaning_of(str(code))
    if meaning and isinstance(meaning, str):
        raise MudabenchError(f"{SETTINGS_FILE} recodes with {meaning!r}, but an array holds only numbers.")
    return np.float32("nan" if meaning == "" else meaning)


def _as_stored(values: NDArray[Any]) -> NDArray[np.float32]:
    """Return a float32 copy with one kind of 0 and one of NaN, so that equal values have equal fingerprints."""
    with np.errstate(over="ignore"):  # what overflows is refused as infinity
        stored = values.astype(np.float32, order="C")
    stored += 0  # turns -0 into 0
    stored[np.isnan(stored)] = np.nan
    return stored


def _one_hot(column: Column, rows: NDArray[np.intp], known: Sequence[str], warnings: list[str]) -> NDArray[Any]:
    """Return a column of 0 and 1 for each known category. An unknown one is all 0, and a missing value all NaN."""
    cells = column.categories()[rows].remove_unused_categories()
    exact = {name: place for place, name in enumerate(known)}
    by_key = {key: exact[alike[0]] for key, alike in group_by(known, name_key).items() if len(alike) == 1}
    places = [exact.get(cell, by_key.get(name_key(cell), -1)) for cell in cells.categories]
    if new := [cell for cell, place in zip(cells.categories, places, strict=True) if place < 0]:
        warnings.append(
            f"{column.table.file.name}: the model has not seen {some_of(new)} in the column {column.entry}, and takes "
            "that as none of its categories."
        )
    ones: NDArray[Any] = (np.array([*places, -1])[cells.codes, None] == np.arange(len(known))).astype(np.float32)
    ones[cells.isna()] = np.nan
    return ones
