"""CSV that a spreadsheet will not run."""

import csv
import io
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import cast

import pandas as pd

from mudabench.report.document import Entry, Table
from mudabench.report.tables.wording import MISSING

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"-\d+(\.\d+)?")


def any_file_names() -> AbstractContextManager[None]:
    """pandas otherwise keeps texts in Arrow, which cannot hold a file's name that is not UTF-8."""
    return cast("AbstractContextManager[None]", pd.option_context("mode.string_storage", "python"))


def to_csv(frame: pd.DataFrame) -> str:
    """Text that would be read as a formula gets a leading apostrophe, which spreadsheets take to mean text."""
    texts = frame.select_dtypes(exclude="number")
    with any_file_names():
        guarded = frame.assign(**{name: texts[name].map(_as_text) for name in texts})
        return str(guarded.to_csv(index=False, lineterminator="\n"))


def table_lines(table: Table) -> list[str]:
    """The header and each row. A mean's SD and n, and an interval's ends, get columns of their own.

    A column of figures holds only numbers. Words that stand in a figure's place go to a last column, Remarks.
    """
    columns: list[list[object]] = []
    remarks: list[list[str]] = [[] for _ in table.rows]
    for place, name in enumerate(table.header):
        entries = [row[place] for row in table.rows]
        figures = [None if entry.only_sorts else _rounded(entry.value) for entry in entries]
        if all(figure is None for figure in figures) and not (place >= table.text_columns and _lacks_figures(entries)):
            columns.append([name, *(entry.text for entry in entries)])
            continue
        columns.append([name, *figures])
        if any(entry.n for entry in entries):
            columns.append([f"{name} SD", *(_rounded(entry.sd, 4) for entry in entries)])
            columns.append([f"{name} n", *(entry.n for entry in entries)])
        if any(entry.interval for entry in entries):
            for end, word in enumerate(("low", "high")):
                columns.append([f"{name} {word}", *(e.interval and _rounded(e.interval[end]) for e in entries)])
        for said, entry in zip(remarks, entries, strict=True):
            if entry.value is None and entry.text != MISSING:
                said.append(f"{name}: {entry.text}")
    if any(remarks):
        columns.append(["Remarks", *map("; ".join, remarks)])
    return [_line(values) for values in zip(*columns, strict=True)]


def _lacks_figures(entries: Iterable[Entry]) -> bool:
    """A column of figures in which no row has one shows a dash, at least for its baseline."""
    return any(entry.text == MISSING for entry in entries)


def _rounded(value: float | None, digits: int = 6) -> float | None:
    return None if value is None else float(f"{value:.{digits}g}")


def _line(values: Iterable[object]) -> str:
    csv.writer(text := io.StringIO()).writerow(map(_as_text, values))
    return text.getvalue().removesuffix("\r\n")


def _as_text(value: object) -> object:
    dangerous = isinstance(value, str) and _FORMULA.match(value) and not _PLAIN_NUMBER.fullmatch(value)
    return f"'{value}" if dangerous else value
