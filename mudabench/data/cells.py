"""A table, from a file or from memory, and what its cells can say: a number, True or False, a gap, or a word."""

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

GAP_WORDS = frozenset(
    ["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NaT", "NULL", "null", "?", "."]
)  # not `None`, which is often a category
TRUTHS = {"true": 1.0, "false": 0.0}
NUMBER = re.compile(r"(?i)[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]+)?|[-+]?inf")

_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class Cells(ABC):
    """Columns are known by their place, from 0."""

    @abstractmethod
    def numbers(self) -> dict[int, NDArray[Any]]:
        """The columns that hold only numbers and gaps, which are NaN."""

    @abstractmethod
    def texts(self, columns: Sequence[int]) -> dict[int, pd.Categorical]:
        """These columns as they are written, with no spaces at the ends."""


@dataclass(frozen=True)
class _FrameCells(Cells):
    frame: pd.DataFrame

    def numbers(self) -> dict[int, NDArray[Any]]:
        columns = enumerate(column for _, column in self.frame.items())
        return {
            at: column.to_numpy() if isinstance(column.dtype, np.dtype) else column.to_numpy(float, na_value=np.nan)
            for at, column in columns
            if column.dtype.kind in "iuf"
        }

    def texts(self, columns: Sequence[int]) -> dict[int, pd.Categorical]:
        chosen = {at: self.frame.iloc[:, at].astype(object) for at in columns}
        return {at: pd.Categorical([str(c).strip() for c in s.where(s.notna(), "")]) for at, s in chosen.items()}


@dataclass(frozen=True, eq=False)
class Table:
    file: Path
    names: list[str]  # of the columns; all empty if there is no header
    lines: NDArray[np.int64]  # each row's place in the file, from 1
    cells: Cells
    decimal: str = "."
    warnings: list[str] = field(default_factory=list)
    row_word: str = "line"  # what messages call an entry of `lines`

    @classmethod
    def of_frame(cls, frame: pd.DataFrame, file: Path) -> Self:
        """A level of the index that has a name is a column too."""
        if named := [name for name in frame.index.names if name is not None and name not in frame.columns]:
            frame = frame.reset_index(named)
        for name, column in frame.head(1).items():
            if any(isinstance(cell, np.ndarray | list | dict) for cell in column):
                raise MudabenchError(f"{file}: each cell of {name} holds several values. Give each value a column.")
        return cls(file, [str(name).strip() for name in frame], np.arange(1, len(frame) + 1), _FrameCells(frame))

    def title(self, column: int) -> str:
        return self.names[column] or str(column + 1)


def as_number(cell: str, decimal: str) -> float | None:
    other_mark = "." if decimal == "," else ","
    if NUMBER.fullmatch(cell) and other_mark not in cell:
        return float(cell.replace(",", "."))
    return TRUTHS.get(cell.casefold())


def decimal_mark(cells: Iterable[str]) -> str:
    """A comma only where it cannot be marking thousands."""
    numbers = [cell for cell in cells if NUMBER.fullmatch(cell)]
    decimal_commas = any("," in cell and not _THOUSANDS.fullmatch(cell) for cell in numbers)
    return "," if decimal_commas and not any("." in cell for cell in numbers) else "."


def compact(values: NDArray[Any]) -> NDArray[Any]:
    """A copy in as few bytes as keep what a float32 feature, or a row's number, needs."""
    if values.dtype.kind == "f":
        fits = not np.fmax.reduce(np.abs(values), initial=0) > 2**24
        return values.astype(np.float32 if fits else np.float64)
    small = values.astype(np.int8)
    return small if (small == values).all() else values.copy()
