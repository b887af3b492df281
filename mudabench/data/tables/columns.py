"""One column of one table, and what its cells mean under the data set's settings."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mudabench.data.settings import Code, Columns, names_column
from mudabench.data.tables.cells import MISSING_WORDS, InputTable, as_number, looks_like_a_code

_NO_LABEL = ("na", "n/a", "n.a.", "nan", "null")
_NO_NUMBERED_LABEL = ("none", "missing", "-", "--")
_NUMBER_WITH_MARKS = re.compile(r"[-+−($€£\s]*\d[\d,.'\s]*[)%€\s]*|[-+]?\d+([.,]\d+\s?|\s)[^\W\d]{1,4}")


@dataclass(frozen=True, eq=False)
class Column:
    """One column of one table. `at` is its position, from 0."""

    table: InputTable
    at: int
    content: Any  # an array of numbers, or a Categorical of the cells as they are written
    settings: Columns

    @property
    def header(self) -> str:
        return self.table.names[self.at]

    @property
    def title(self) -> str:
        """Return the column's name for a message."""
        return self.header or f"column {self.at + 1}"

    @property
    def entry(self) -> str | int:
        """Return the column's name for `dataset.toml`."""
        return self.header or self.at + 1

    def is_called(self, entry: str | int) -> bool:
        """Return whether an entry of the settings means this column."""
        return names_column(entry, self.table.names, self.at)

    def listed_in(self, setting: str) -> bool:
        """Return whether a list such as `columns.ignore` has this column."""
        return any(map(self.is_called, getattr(self.settings, setting)))

    def declared(self, setting: str) -> set[str | float]:
        """Return the values that `columns.missing` or `columns.real` declares for this column."""
        return {meaning_of(str(code)) for code in self.settings.codes(setting, self.is_called)}

    @cached_property
    def missing(self) -> set[str | float]:
        """Return the words and numbers that mark a missing value here."""
        return self.declared("missing") | (MISSING_WORDS - self.declared("real"))

    @cached_property
    def meanings(self) -> list[str | float]:
        """Return the word or number that each of a text column's spellings stands for. NaN is missing."""
        meanings = (meaning_of(cell, self.table.decimal) for cell in self.content.categories)
        return [np.nan if meaning in self.missing else meaning for meaning in meanings]

    @property
    def words(self) -> list[str]:
        """Return the distinct cells that are neither numbers nor missing."""
        if isinstance(self.content, np.ndarray):
            return []
        return [meaning for meaning in self.meanings if isinstance(meaning, str)]

    @property
    def has_numbers(self) -> bool:
        return not np.isnan(self.numbers()).all()

    def numbers(self) -> NDArray[Any]:
        """Return each row's number, with NaN for a missing value or a word."""
        if not isinstance(self.content, np.ndarray):
            by_spelling = [np.nan if isinstance(meaning, str) else meaning for meaning in self.meanings]
            return np.take(by_spelling, np.asarray(self.content.codes))
        if codes := [code for code in self.missing if isinstance(code, float)]:
            with np.errstate(over="ignore"):
                is_code = np.isin(self.content.astype(np.float32), np.array(codes, np.float32))
            return np.where(is_code, np.nan, self.content)
        return self.content

    def categories(self) -> pd.Categorical:
        """Return each row's cell as a category, where equal numbers are one."""
        if isinstance(self.content, np.ndarray):
            codes, meanings = pd.factorize(self.numbers(), use_na_sentinel=False)
        else:
            codes, meanings = self.content.codes, self.meanings
        return pd.Categorical(np.array([_category(meaning) for meaning in meanings], object)[codes])

    def as_text(self) -> Self:
        """Return this column with its cells as they are written, even if they are numbers."""
        if isinstance(self.content, np.ndarray):
            return replace(self, content=self.table.cells.texts([self.at])[self.at])
        return self

    def recoded(self, new_values: Mapping[str, Code], rows: NDArray[np.bool_], word_key: Callable[[str], str]) -> Self:
        """Return this column with each old value replaced by its new one, in those rows.

        A cell that equals no old value exactly is compared as the features are: a word by its key, and a number in
        single precision.
        """
        decimal = self.table.decimal

        def loosely(meaning: str | float) -> str | float:
            with np.errstate(over="ignore"):
                return word_key(meaning) if isinstance(meaning, str) else float(np.float32(meaning))

        exact = {
            meaning_of(old): new if isinstance(new, str) else f"{new:.15g}".replace(".", decimal)
            for old, new in new_values.items()
        }
        loose = {loosely(old): new for old, new in exact.items()}

        def new_cell(cell: str) -> str:
            meaning = meaning_of(cell, decimal)
            return exact.get(meaning, loose.get(loosely(meaning), cell))

        cells = self.as_text().content
        replaced = np.array(list(map(new_cell, cells.categories)), object)
        return replace(self, content=pd.Categorical(np.where(rows, replaced[cells.codes], np.array(cells, object))))

    def written(self) -> list[str]:
        """Return a text column's cells, where a missing value is empty."""
        cells = zip(self.content.categories, self.meanings, strict=True)
        by_spelling = np.array(["" if pd.isna(meaning) else cell for cell, meaning in cells], object)
        return list(by_spelling[self.content.codes])

    def labels(self) -> list[str]:
        """Return the cells as labels, where a missing label is empty.

        More cells count as missing than among features: where the classes are numbers, so do `None` and -9999.
        """
        meanings = dict(zip(self.content.categories, self.meanings, strict=True))
        doubtful = {cell for cell in meanings if cell.casefold() in (*_NO_LABEL, *_NO_NUMBERED_LABEL)}
        doubtful |= {cell for cell, each in meanings.items() if isinstance(each, float) and looks_like_a_code(each)}
        others = [meaning for cell, meaning in meanings.items() if cell not in doubtful and not pd.isna(meaning)]
        numbers = [abs(meaning) for meaning in others if isinstance(meaning, float)]

        def is_missing(cell: str) -> bool:
            if cell.casefold() in _NO_LABEL:
                return True
            meaning = meanings[cell]
            is_numbered = len(numbers) == len(others) > 1
            return is_numbered and (isinstance(meaning, str) or abs(meaning) > 10 * max(numbers))

        missing = {cell for cell in filter(is_missing, doubtful) if meanings[cell] not in self.declared("real")}
        return ["" if cell in missing else cell for cell in self.written()]


def meaning_of(cell: str, decimal: str = ".") -> str | float:
    """Return the number that a cell holds, or else the cell."""
    number = as_number(cell, decimal)
    return cell if number is None else number


def looks_like_a_number(word: str) -> bool:
    """Return whether a word is a number with marks, as `1,200`, `12%` and `3.5 kg` are."""
    return bool(_NUMBER_WITH_MARKS.fullmatch(word))


def are_whole(values: NDArray[Any]) -> bool:
    """Return whether the values are integers, allowing a tenth to be missing."""
    if values.dtype.kind in "iu":
        return True
    known = values[np.isfinite(values)]
    return len(known) >= 0.9 * len(values) and bool((known == np.rint(known)).all())


def _category(meaning: Any) -> str | None:
    if isinstance(meaning, str):
        return meaning
    return None if np.isnan(meaning) else f"{float(str(meaning)):.15g}"
