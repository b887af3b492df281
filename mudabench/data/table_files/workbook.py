"""Reads the sheets of an xlsx workbook as rows of text."""

import csv
import io
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mudabench.core.errors import MudabenchError
from mudabench.core.text import some_of
from mudabench.data.tables.cells import MISSING_WORDS


@dataclass(frozen=True)
class Worksheet:
    """One sheet of a workbook, with its cells as text."""

    name: str
    hidden: bool
    rows: list[list[str]]  # all rows from the top of the sheet, including the empty ones
    errors: list[str]  # cells such as `C5 (#DIV/0!)`, which are empty in `rows`
    uncalculated: list[str]  # cells with a formula and no stored result, which are empty too

    @property
    def filled_cells(self) -> int:
        return sum(len(row) - row.count("") for row in self.rows)

    def text(self) -> str:
        """Return a line for each row, with tabs between its cells, so that a sheet is read as a text file is."""
        width = max(map(len, self.rows), default=0)
        text = io.StringIO()
        writer = csv.writer(text, delimiter="\t", lineterminator="\n")
        writer.writerows(row + [""] * (width - len(row)) for row in self.rows)
        return text.getvalue()

    def warnings(self, shown_as: str) -> Iterator[str]:
        """Yield warnings for the cells that are read as missing although something was written in them."""
        if self.errors:
            yield (
                f"{shown_as}: cells that hold an error are taken as missing: {some_of(self.errors)}. "
                "Mend their formulas, or clear the cells if they have no value."
            )
        if self.uncalculated:
            yield (
                f"{shown_as}: formulas with no stored result are taken as missing: {some_of(self.uncalculated)}. "
                "Open the workbook in a spreadsheet program and save it, which stores their results."
            )


def read_sheets(file: Path, most_rows: int | None = None) -> list[Worksheet]:
    """Return the sheets that hold anything."""
    try:
        sheets = _read_sheets(file, most_rows)
    except Exception as error:  # zip and XML each have errors of their own
        raise MudabenchError(f"{file} cannot be read as {file.suffix} ({error}). Save it again.") from error
    return [sheet for sheet in sheets if sheet.filled_cells or sheet.errors or sheet.uncalculated]


def _read_sheets(file: Path, most_rows: int | None) -> list[Worksheet]:
    import openpyxl  # slow to import

    # openpyxl gives either the formulas or their results, and never both.
    options = {"read_only": True, "keep_links": False}
    with (
        closing(openpyxl.load_workbook(file, data_only=True, **options)) as results,
        closing(openpyxl.load_workbook(file, data_only=False, **options)) as formulas,
    ):
        return [_worksheet(sheet, formulas[sheet.title], most_rows) for sheet in results.worksheets]


def _rows(sheet: Any, most_rows: int | None) -> Any:
    sheet.reset_dimensions()  # some programs state them wrongly
    return sheet.iter_rows(max_row=most_rows)


def _worksheet(results: Any, formulas: Any, most_rows: int | None) -> Worksheet:
    """Read one sheet, given openpyxl's view of its results and its view of its formulas."""
    rows = []
    errors = []
    blanks = {}  # the type of each cell that is stored with no value
    for cells in _rows(results, most_rows):
        row = []
        for cell in cells:
            text = _text(cell.value)
            if cell.data_type == "e" and text not in MISSING_WORDS:
                errors.append(f"{cell.coordinate} ({text})")
                text = ""
            elif cell.value is None and hasattr(cell, "coordinate"):
                blanks[cell.coordinate] = cell.data_type
            row.append(text)
        while row and not row[-1]:  # a cell that is only formatted is stored too
            row.pop()
        rows.append(row)
    uncalculated = _uncalculated(formulas, blanks, most_rows) if blanks else []
    return Worksheet(results.title, results.sheet_state != "visible", rows, errors, uncalculated)


def _uncalculated(formulas: Any, blanks: dict[str, str], most_rows: int | None) -> list[str]:
    """Return the cells that have a formula and no stored result."""
    places = [cell.coordinate for row in _rows(formulas, most_rows) for cell in row if cell.data_type == "f"]
    if all(place in blanks for place in places):
        return places
    # Among formulas that were calculated, a blank of the type "str" has the empty text as its result.
    return [place for place in places if place in blanks and blanks[place] != "str"]


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return " ".join(str(value).splitlines())
