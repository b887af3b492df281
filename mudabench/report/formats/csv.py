"""CSV that a spreadsheet will not run."""

import csv
import io
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import cast

import pandas as pd

from mudabench.report.document import Entry, Table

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
    """The header and each row. A column of means becomes three: the mean, its SD and its n."""
    of_means = [any(entry.n for entry in column) for column in zip(*table.rows, strict=True)]

    def headings(name: str, means: bool) -> list[object]:
        return [name, f"{name} SD", f"{name} n"] if means else [name]

    def fields(entry: Entry, means: bool) -> list[object]:
        figure = entry.text if entry.value is None or entry.only_sorts else float(f"{entry.value:.6g}")
        return [figure, entry.sd and float(f"{entry.sd:.4g}"), entry.n] if means else [figure]

    lines = [map(headings, table.header, of_means), *(map(fields, row, of_means) for row in table.rows)]
    return [_line(value for values in line for value in values) for line in lines]


def _line(values: Iterable[object]) -> str:
    csv.writer(text := io.StringIO()).writerow(map(_as_text, values))
    return text.getvalue().removesuffix("\r\n")


def _as_text(value: object) -> object:
    dangerous = isinstance(value, str) and _FORMULA.match(value) and not _PLAIN_NUMBER.fullmatch(value)
    return f"'{value}" if dangerous else value
