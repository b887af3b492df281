"""A table from a file or from memory, and what a cell can hold: a number, True or False, a missing value or a word."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError

# The words for a missing value. `None` is not among them, since it is often a category.
MISSING_WORDS = frozenset(
    ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NaT", "NULL", "null", "?", "."]
)
LARGEST_EXACT_FLOAT = 2**53  # beyond this, a float64 cannot hold every whole number
TRUTHS = {"true": 1.0, "false": 0.0}
NUMBER = re.compile(r"(?i)[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]+)?|[-+]?inf")

_FEWEST_WORDS = 3
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words.
UNSPACED_LETTERS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_UNSPACED_LETTER = re.compile(f"[{UNSPACED_LETTERS}]")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
# In float32, eight nines or more become a power of ten.
_CODE = re.compile(r"99+[78]?(\.9+|\.25)?|777+|888+|3276[78]|65535|10{8}|1e\+09")


class Cells(ABC):
    """The cells of a table. A column is known by its position, from 0."""

    @abstractmethod
    def numbers(self) -> dict[int, NDArray[Any]]:
        """Return the columns that hold only numbers and missing values, which are NaN."""

    @abstractmethod
    def texts(self, columns: Sequence[int]) -> dict[int, pd.Categorical]:
        """Return these columns as they are written, with no spaces at the ends."""


@dataclass(frozen=True)
class _FrameCells(Cells):
    frame: pd.DataFrame

    def numbers(self) -> dict[int, NDArray[Any]]:
        columns = [column for _, column in self.frame.items()]
        return {at: _as_numbers(column) for at, column in enumerate(columns) if column.dtype.kind in "iuf"}

    def texts(self, columns: Sequence[int]) -> dict[int, pd.Categorical]:
        return {at: pd.Categorical(_as_text(self.frame.iloc[:, at])) for at in columns}


def _as_numbers(column: pd.Series) -> NDArray[Any]:
    """Return a numeric column as an array, with NaN for a missing value."""
    values: NDArray[Any]
    if isinstance(column.dtype, np.dtype):
        values = column.to_numpy()
    elif column.dtype.kind == "i" and not column.hasnans:
        values = column.to_numpy(np.int64)  # floats would make long ids equal
    else:
        values = column.to_numpy(float, na_value=np.nan)
    return values


def _as_text(column: pd.Series) -> list[str]:
    """Return the cells as a text file would have them. A missing value is an empty text."""
    if column.dtype.kind == "f" and _are_exact_integers(column.dropna().to_numpy(float)):
        column = column.astype("Int64")  # one missing value makes pandas turn the id 6001 into 6001.0
    # As a Python float, the float32 401.9 would be written 401.899993896.
    cells = column.to_numpy() if column.dtype == np.float32 else column.astype(object)
    texts = (cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell) for cell in cells)
    return ["" if is_missing else text.strip() for text, is_missing in zip(texts, column.isna(), strict=True)]


def _are_exact_integers(values: NDArray[np.float64]) -> bool:
    return bool(((values == np.rint(values)) & (np.abs(values) < LARGEST_EXACT_FLOAT)).all())


def _filled_rows(frame: pd.DataFrame) -> NDArray[np.int64]:
    """Return the positions of the rows in which not every value is missing."""
    empty = np.arange(len(frame))
    for _, column in frame.items():
        cells = column.iloc[empty]
        is_missing = cells.isna() if cells.dtype.kind in "biuf" else [not text for text in _as_text(cells)]
        empty = empty[np.array(is_missing, bool)]
        if not len(empty):
            break
    return np.delete(np.arange(len(frame)), empty)


@dataclass(frozen=True, eq=False)
class InputTable:
    """The rows of a table that are samples.

    Samples are named by `row_numbers`. These count from 0 below the header, or from the top if there is no header.
    A row that was skipped counts too, so each number is the row's position in the user's own copy of the table.
    """

    file: Path  # as messages and samples' names show it: `all.xlsx:north` for one sheet among several
    names: list[str]  # of the columns; all empty if there is no header
    lines: NDArray[np.int64]  # where an editor shows each row, from 1
    row_numbers: NDArray[np.int64]
    cells: Cells
    decimal: str = "."
    warnings: list[str] = field(default_factory=list)
    row_word: str = "line"  # what messages call an entry of `lines`
    sheet: str = ""  # its name, if its workbook has several sheets of samples

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, file: Path, row_word: str = "line") -> Self:
        """Make a table of a DataFrame's rows that are not empty. A named level of the index becomes a column."""
        named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        if named_levels:
            frame = frame.reset_index(named_levels)
        filled = _filled_rows(frame)
        if len(filled) < len(frame):
            frame = frame.iloc[filled]
        for name, column in frame.head(1).items():
            if any(isinstance(cell, np.ndarray | list | dict) for cell in column):
                raise MudabenchError(f"{file}: each cell of {name} holds several values. Give each value a column.")
        names = [str(name).strip() for name in frame]
        return cls(file, names, filled + 1, filled, _FrameCells(frame), row_word=row_word)


def as_number(cell: str, decimal: str) -> float | None:
    """Return the number in a cell, or None if it holds none. True is 1 and False is 0."""
    other_mark = "." if decimal == "," else ","
    if NUMBER.fullmatch(cell) and other_mark not in cell:
        return float(cell.replace(",", "."))
    return TRUTHS.get(cell.casefold())


def is_sentence(cell: str) -> bool:
    """Return whether a cell has several words, as free text does."""
    start = cell[:200]
    words = sum(any(map(str.isalpha, word)) for word in start.split())
    return words + len(_UNSPACED_LETTER.findall(start)) // 2 >= _FEWEST_WORDS


def looks_like_a_code(value: float) -> bool:
    """Return whether a number is one that people write for a missing value, such as -9, 999.9, 8888 or -32768."""
    return value == -9 or bool(_CODE.fullmatch(f"{abs(value):.9g}"))


def decimal_mark(cells: Iterable[str]) -> str:
    """Return the decimal mark of these cells. It is a comma only if the commas cannot be marking thousands."""
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    decimal_commas = any("," in cell and not _THOUSANDS.fullmatch(cell) for cell in numbers)
    return "," if decimal_commas and not any("." in cell for cell in numbers) else "."


def compact(values: NDArray[Any]) -> NDArray[Any]:
    """Return a copy in the smallest type that loses nothing that a float32 feature or a row's number needs."""
    if values.dtype.kind == "f":
        fits = not np.fmax.reduce(np.abs(values), initial=0) > 2**24
        return values.astype(np.float32 if fits else np.float64)
    small = values.astype(np.int8)
    return small if (small == values).all() else values.copy()
