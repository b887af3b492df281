"""A text file of numbers in columns: its separator, title, header and cells."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError
from mudabench.data.readers.text import MOST_FEATURE_TEXT_BYTES, MOST_TITLE_LINES, first_lines, read_lines

LABEL_NAMES = ("label", "labels", "class", "y", "target", "category")

_SEPARATORS = ("\t", ";", "|", ",", " ")  # a comma may also be the decimal mark, so the others go first
_BLANK = ' \t;|,"'
_COMMENT = re.compile(r" *#(?![A-Z/0]+[!?]|N/A|#+[,;\t|])")  # and not a spreadsheet's #DIV/0!
_NUMBER = re.compile(r"(?i)[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|[-+]?(nan|inf)")
_FEWEST_ORDERED = 12  # so many numbers are not in order by chance
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True, kw_only=True)
class TextTable:
    file: Path
    names: list[str]  # of the columns; all empty if there is no header
    lines: list[int]  # each row's place in the file
    values: NDArray[np.float64]  # NaN where a cell is no number
    body: str
    separator: str

    def text(self, column: int) -> list[str]:
        """A column's cells as they are written."""
        cells = _parse(self.body, self.separator, usecols=[column], dtype=str, na_filter=False)
        return [cell.strip() for cell in cells[column]]


def reads_as_table(file: Path) -> bool:
    lines = [line[:2000] for line in first_lines(file, 2**21) if line.strip(_BLANK)][: 2 * MOST_TITLE_LINES]
    separator = _separator(lines)
    rows = [line for line in lines if _numbers(_cells(line, separator)) > 1]
    if file.suffix.lower() in (".csv", ".tsv"):
        return bool(rows)
    return 2 * sum(_is_row(_cells(line, separator), 2) for line in rows) > len(lines)


def read_table(file: Path) -> TextTable:
    numbered = enumerate(read_lines(file, MOST_FEATURE_TEXT_BYTES), start=1)
    lines = {number: line for number, line in numbered if line.strip(_BLANK)}
    head = list(lines.values())[: 2 * MOST_TITLE_LINES]
    separator = _separator(head)
    cells = [_cells(line, separator) for line in head]
    width = max((len(row) for row in cells if _numbers(row) > 1), key=list(map(len, cells)).count, default=0)
    starts = (at for at, row in enumerate(cells) if _is_row(row, width) and not _names_columns(*cells[at : at + 2]))
    if (start := next(starts, None)) is None:
        raise MudabenchError(f"{file} has no rows of numbers at its start. Give each sample a line of its features.")
    above = set(head[:start])  # which come again where files were joined end to end
    rows = {number: line for number, line in lines.items() if line not in above and not _COMMENT.match(line)}
    _refuse_ragged(file, rows, separator, width)

    body = "\n".join(line.strip(" ") for line in rows.values())
    decimal = _decimal_mark(file, cells[start:], separator)
    frame = _parse(body, separator, decimal=decimal, low_memory=False)
    for column in frame.select_dtypes(exclude="number"):
        frame[column] = pd.to_numeric(frame[column].astype(str).str.replace(decimal, "."), errors="coerce")
    names = _header([_cells(line.lstrip("# "), separator) for line in head[:start]], cells[start:], width)
    return TextTable(
        file=file, names=names, lines=list(rows), values=frame.to_numpy(float), body=body, separator=separator
    )


def _parse(body: str, separator: str, **options: Any) -> pd.DataFrame:
    return pd.read_csv(
        io.StringIO(body), sep=r"\s+" if separator == " " else separator, header=None, skipinitialspace=True, **options
    )


def _cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a long line is one enormous cell under the wrong separator
        return []
    return [cell.strip() for cell in cells]


def _numbers(cells: list[str]) -> int:
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)


def _separator(lines: list[str]) -> str:
    """The first that cuts most lines into cells, some of which are numbers."""
    for separator in _SEPARATORS:
        rows = (_cells(line[:2000], separator) for line in lines)
        if 2 * sum(len(row) > 1 and _numbers(row) > 0 for row in rows) >= len(lines):
            return separator
    return ","


def _is_row(cells: list[str], width: int) -> bool:
    filled = sum(map(bool, cells))
    return 2 * len(cells) > width and _numbers(cells) > max(1, filled / 4) and not _COMMENT.match(cells[0])


def _names_columns(cells: list[str], below: Sequence[str] = ()) -> bool:
    """A header may be of numbers: pandas counts columns from 0, and a spectrum's are called by their wavelengths."""
    ours, theirs = ([float(c.replace(",", ".")) for c in row if _NUMBER.fullmatch(c)] for row in (cells, below))
    counting = ours[0] in (0, 1) and (np.diff(ours) == 1).all() and all(c.isdecimal() for c in cells[1:-1])
    ordered = [
        len(row) >= _FEWEST_ORDERED and abs(np.sign(np.diff(row)).sum()) == len(row) - 1 for row in (ours, theirs)
    ]
    called = any(cell.casefold() in LABEL_NAMES[:3] for cell in cells)
    return bool(called or (counting and len(ours) > 3) or (below and ordered == [True, False]))


def _header(above: list[list[str]], rows: list[list[str]], width: int) -> list[str]:
    """The columns' names, from among titles, which a spreadsheet pads with empty cells, and a line of units."""
    firsts = [row[0] for row in rows]
    if not any(row[-1] for row in rows):  # each row ends in a separator
        above = [[*names, ""] if len(names) == width - 1 else names for names in above]
    elif len(set(firsts)) == len(firsts) and not any(_NUMBER.fullmatch(c) and not c.isdecimal() for c in firsts):
        above = [["", *names] if len(names) == width - 1 else names for names in above]  # R's row names have no title
    headers = [names for names in above if len(names) == width and 2 * sum(map(bool, names)) > width]
    return max(headers[::-1], key=lambda names: len(set(names)), default=[""] * width)


def _refuse_ragged(file: Path, rows: dict[int, str], separator: str, width: int) -> None:
    for number, line in rows.items():
        if line.count('"') % 2:
            raise MudabenchError(f'{file}, line {number} opens a quote (") that it does not close.')
        plain = '"' not in line and separator != " "
        if (count := line.count(separator) + 1 if plain else len(_cells(line, separator))) != width:
            raise MudabenchError(f"{file}, line {number} has {count} cell(s), and most lines have {width}. Mend it.")


def _decimal_mark(file: Path, rows: list[list[str]], separator: str) -> str:
    numbers = [cell for row in rows for cell in row if _NUMBER.fullmatch(cell)]
    with_comma = [cell for cell in numbers if "," in cell]
    if with_comma and (all(map(_THOUSANDS.fullmatch, with_comma)) or any("." in cell for cell in numbers)):
        raise MudabenchError(
            f"{file}: the comma in {with_comma[0]!r} may mark decimals or thousands. Save the numbers with a decimal "
            "point and no thousands separator."
        )
    return "," if with_comma else "."
