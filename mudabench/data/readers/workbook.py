"""The sheets of an xlsx workbook, as rows of text."""

import csv
import io
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mudabench.core.errors import MudabenchError
from mudabench.core.text import some_of
from mudabench.data.cells import GAP_WORDS


@dataclass(frozen=True)
class Worksheet:
    name: str
    hidden: bool
    rows: list[list[str]]  # from the sheet's first row, the empty ones too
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
        """Name the cells that are gaps although something was written in them."""
        if self.errors:
            yield (
                f"{shown_as}: cells that hold an error are taken as gaps: {some_of(self.errors)}. "
                "Mend their formulas, or clear the cells if they are gaps."
            )
        if self.uncalculated:
            yield (
                f"{shown_as}: formulas with no stored result are taken as gaps: {some_of(self.uncalculated)}. "
                "Open the workbook in a spreadsheet program and save it, which stores their results."
            )


def read_sheets(file: Path, most_rows: int | None = None) -> list[Worksheet]:
    """Return the sheets that hold anything."""
    try:
        written = _load(file, most_rows, results=False)
        has_formulas = any(cell.data_type == "f" for rows in written.values() for row in rows for cell in row)
        results = _load(file, most_rows, results=True) if has_formulas else written
    except Exception as error:  # zip and XML each have errors of their own
        raise MudabenchError(f"{file} cannot be read as {file.suffix} ({error}). Save it again.") from error
    sheets = [_worksheet(name, hidden, rows, results[name, hidden]) for (name, hidden), rows in written.items()]
    return [sheet for sheet in sheets if sheet.filled_cells or sheet.errors or sheet.uncalculated]


def _load(file: Path, most_rows: int | None, *, results: bool) -> dict[tuple[str, bool], list[Any]]:
    """Return the rows of cells, by each sheet's name and whether it is hidden."""
    import openpyxl  # slow to import

    sheets = {}
    # openpyxl gives either a formula or its result, and never both.
    with closing(openpyxl.load_workbook(file, read_only=True, data_only=results, keep_links=False)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            sheets[sheet.title, sheet.sheet_state != "visible"] = list(sheet.iter_rows(max_row=most_rows))
    return sheets


def _worksheet(name: str, hidden: bool, written: list[Any], results: list[Any]) -> Worksheet:
    sheet = Worksheet(name, hidden, rows=[], errors=[], uncalculated=[])
    for written_row, result_row in zip(written, results, strict=True):
        row = []
        for cell, result in zip(written_row, result_row, strict=True):
            text = _text(result.value)
            if result.data_type == "e" and text not in GAP_WORDS:
                sheet.errors.append(f"{cell.coordinate} ({text})")
                text = ""
            elif cell.data_type == "f" and result.value is None and result.data_type != "str":  # "str" is a result: ""
                sheet.uncalculated.append(cell.coordinate)
            row.append(text)
        while row and not row[-1]:  # cells that are only formatted
            row.pop()
        sheet.rows.append(row)
    return sheet


def _text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return " ".join(str(value).splitlines())
