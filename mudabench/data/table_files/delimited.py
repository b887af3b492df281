"""Reads tables in delimited text. This module finds the rows, and pandas reads their cells."""

import csv
import io
import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self, TextIO

import numpy as np
import pandas as pd

from mudabench.core.errors import MudabenchError
from mudabench.core.text import some_of
from mudabench.data.layouts.text import MOST_TITLE_LINES, open_text
from mudabench.data.table_files.header import (
    NO_SEPARATOR,
    TextRow,
    find_header,
    find_separator,
    is_comment,
    is_note,
    split_line,
    start_with_texts,
)
from mudabench.data.table_files.outline import Outline
from mudabench.data.tables.cells import MISSING_WORDS, Cells, InputTable, compact, decimal_mark

_CHARACTERS_AT_ONCE = 2**22


class _TextRecord(NamedTuple):
    """The text of one row, which may span lines if a cell is quoted."""

    line: int  # the line on which it begins, from 1
    row: int  # its row as a spreadsheet would count it, but from 0
    text: str


def _is_filled(line: str) -> bool:
    return bool(line.strip(' \t;|,"\n\x1a'))


def _with_plain_breaks(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def open_quote(file: Path, line: int) -> MudabenchError:
    """Return the error for a quote that is never closed."""
    return MudabenchError(f'{file}, line {line} opens a quote (") that it does not close. Close or remove the quote.')


@dataclass(frozen=True)
class Delimited:
    """A table in delimited text. It is opened again for each pass, so that it need not be held in memory."""

    file: Path
    open: Callable[[], Any]
    separator: str

    @classmethod
    def of_file(cls, file: Path, known: Collection[str]) -> Self:
        """Return the table in a file, with the separator that its first lines show."""
        with open_text(file) as text:
            lines = list(itertools.islice(filter(_is_filled, text), 2 * MOST_TITLE_LINES))
        return cls(file, lambda: open_text(file, newline=""), find_separator(lines, known))

    @classmethod
    def of_tabbed(cls, file: Path, content: str) -> Self:
        """Return the table in a text with tabs between its cells. `file` is only for messages."""
        return cls(file, lambda: io.StringIO(content), "\t")

    def outline(self, known: Collection[str], has_header: bool | None = None) -> Outline:
        """Describe the table from its first rows alone."""
        head = self._split(self._first_records())
        try:
            header = find_header(self.file, head, known, has_header, short_rows=False)
        except MudabenchError:  # the doubt is raised again if the table is read
            return Outline.of_rows([], [row.cells for row in head], known)
        return Outline.of_rows(header.names, [row.cells for row in head[header.start :]], known)

    def table(
        self, known: Collection[str], has_header: bool | None, short_rows: bool, missing_words: Collection[str]
    ) -> InputTable:
        """Find the header and the rows of samples. The arguments are those of `read_file_tables`."""
        top = self._first_records()
        head = self._split(top)
        with_na = [TextRow(row.line, ["NA" if cell in missing_words else cell for cell in row.cells]) for row in head]
        header = find_header(self.file, with_na, known, has_header, short_rows)
        first_samples = [row.cells for row in head[header.start :]]
        has_remarks = short_rows or not start_with_texts(first_samples)

        places = []
        notes = []
        for record in self._rows_below_header(header.names, head, header.start, short_rows, has_remarks):
            if has_remarks and not short_rows and self._is_note(record.text, first_samples, missing_words):
                notes.append(f"line {record.line}")
            else:
                places.append((record.line, record.row))
        warnings = list(header.warnings)
        if notes:
            warnings.append(f"{self.file.name}: rows that hold only a note are not used: {some_of(notes)}.")

        lines, rows = np.array(places, np.int64).reshape(-1, 2).T
        first_row = 0 if header.at is None else top[header.at].row + 1
        decimal = decimal_mark(cell for cells in first_samples for cell in cells)
        body = _Body(self, lines.tolist(), len(header.names), decimal)
        return InputTable(self.file, header.names, lines, rows - first_row, body, decimal, warnings)

    def _first_records(self) -> list[_TextRecord]:
        return list(itertools.islice(self.records(), 2 * MOST_TITLE_LINES))

    def _split(self, records: Sequence[_TextRecord]) -> list[TextRow]:
        return [TextRow(record.line, split_line(record.text, self.separator)) for record in records]

    def _is_note(self, text: str, samples: list[list[str]], missing_words: Collection[str]) -> bool:
        if not text.endswith((self.separator, '""')):  # a quick test that spares nearly all rows the splitting
            return False
        cells = split_line(text, self.separator)
        return cells[0] not in missing_words and is_note(cells, samples)

    def records(self) -> Iterator[_TextRecord]:
        """Yield the rows that are not empty."""
        with self.open() as text:
            number = 1
            for row, written in enumerate(self._with_returns_joined(self._whole_quotes(text))):
                record = _with_plain_breaks(written)
                is_a_text = self.separator == NO_SEPARATOR and record.strip(" \t\n\x1a")  # even if only `;` or `""`
                if is_a_text or _is_filled(record):
                    yield _TextRecord(number, row, record.strip(" \n\x1a"))
                number += record.count("\n")

    def _whole_quotes(self, text: TextIO) -> Iterator[str]:
        """Yield the lines with their own endings, where those that a quoted cell spans are one."""
        number = 1
        for line in text:
            record = self._to_closing_quote(line, text, number) if '"' in line else line
            number += _with_plain_breaks(record).count("\n")
            yield record

    def _with_returns_joined(self, records: Iterator[str]) -> Iterator[str]:
        """Yield the records, and join those that are one row with a carriage return in a cell.

        Where rows end with a line feed, pandas and Python's csv may write such a cell without quotes.
        """
        first = next(records, "")
        yield first
        width = len(split_line(first, self.separator))
        pieces = []
        for record in records:
            if record.endswith("\r") and first.endswith("\n") and self.separator != " ":
                pieces.append(record)
            elif pieces:
                yield from self._as_one_row([*pieces, record], width)
                pieces = []
            else:
                yield record
        yield from pieces

    def _as_one_row(self, pieces: list[str], width: int) -> list[str]:
        """Return the pieces as one record if their cells fit in a row, or else as they are."""
        cells: list[str] = []
        for piece in pieces:
            continued, *others = split_line(piece, self.separator, strip=False) or [""]
            cells += [f"{cells.pop()}\n{continued}" if cells else continued, *others]
            if len(cells) > width or len(cells[-1]) > csv.field_size_limit():
                return pieces
        record = io.StringIO()
        csv.writer(record, delimiter=self.separator, lineterminator="\n").writerow(cells)
        return [record.getvalue()]

    def _to_closing_quote(self, line: str, text: TextIO, number: int) -> str:
        """Return a line, joined with the next lines of `text` if a quoted cell goes on there."""
        if not any("\n" in cell for cell in split_line(f"{line.rstrip()}\n", self.separator, strip=False)):
            return line
        parsed, kept = itertools.tee(itertools.chain([line], text))
        reader = csv.reader(parsed, delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            next(reader)
        except csv.Error as error:
            raise open_quote(self.file, number) from error
        return "".join(itertools.islice(kept, reader.line_num))

    def _rows_below_header(
        self, names: list[str], head: list[TextRow], start: int, short_rows: bool, has_remarks: bool
    ) -> Iterator[_TextRecord]:
        """Yield the records below the header, without comments and the headers that repeat where files were joined."""
        above = [[cell.casefold() for cell in row.cells] for row in head[:start]]
        if len(names) == 1:  # there a text may well equal the header
            above = []
        openings = tuple(cells[0] or self.separator for cells in above if cells)
        fewest_cells = max((at + 1 for at, name in enumerate(names) if name), default=len(names))
        for record in itertools.islice(self.records(), start, None):
            number = record.line
            text = record.text
            plain = '"' not in text and not text[:200].casefold().startswith(("#", *openings))
            if plain and self.separator != " " and text.count(self.separator) + 1 == len(names):
                yield record
                continue
            cells = split_line(text, self.separator)
            may_be_a_comment = has_remarks or len(cells) != len(names)
            if (may_be_a_comment and is_comment(cells, len(names))) or [cell.casefold() for cell in cells] in above:
                continue
            if len(cells) == 1 and len(text) > csv.field_size_limit():
                raise MudabenchError(
                    f"{self.file}, line {number} has a cell of more than {csv.field_size_limit():,} characters, which "
                    "is past the limit. Shorten it."
                )
            if any(cells[len(names) :]) and any(names):
                raise MudabenchError(
                    f"{self.file}, line {number} has more cells than the header. "
                    f"Quote each cell that holds {self.separator!r}."
                )
            if any(cells[len(names) :]) or (len(cells) < fewest_cells and not short_rows):
                raise MudabenchError(
                    f"{self.file}, line {number} has {len(cells)} cell(s), and the table {len(names)} columns. Mend it."
                )
            yield record


@dataclass(frozen=True)
class _Body(Cells):
    """The cells of a table in text.

    They are read in pieces, to save memory: neither the whole text nor 8 bytes for each small number are ever held.
    """

    source: Delimited
    lines: list[int]
    width: int
    decimal: str

    def numbers(self) -> dict[int, Any]:
        pieces: dict[int, list[Any]] = {at: [] for at in range(self.width)}
        for frame in self._frames(
            range(self.width), decimal=self.decimal, na_values=MISSING_WORDS, keep_default_na=False
        ):
            for at, column in frame.items():
                if column.dtype.kind not in "iuf":
                    pieces.pop(at, None)
                elif at in pieces:
                    pieces[at].append(compact(column.to_numpy()))
        return {at: np.concatenate(pieces.pop(at)) for at in list(pieces)}

    def texts(self, columns: Sequence[int]) -> dict[int, Any]:
        if not columns:
            return {}
        frame = pd.concat(self._frames(sorted(set(columns)), dtype=str, na_filter=False), ignore_index=True)
        return {at: pd.Categorical(column.fillna("").str.strip()) for at, column in frame.items()}

    def _intact(self, record: _TextRecord) -> str:
        """Return a row's text, or refuse it if it has a NUL, at which some versions of pandas would end the cell."""
        if "\0" in record.text:
            raise MudabenchError(
                f"{self.source.file}, line {record.line} has a NUL character, as a damaged file has. Remove it."
            )
        return record.text

    def _frames(self, columns: Sequence[int], **options: Any) -> Iterator[pd.DataFrame]:
        """Yield these columns, a few megabytes of text at a time. `options` go to `pandas.read_csv`."""
        separator = self.source.separator
        wanted = set(self.lines)
        options |= {"sep": r"\s+" if separator == " " else separator, "skipinitialspace": True, "low_memory": False}
        records = (self._intact(record) for record in self.source.records() if record.line in wanted)
        header = separator.join(map(str, range(self.width)))  # tells pandas the width, even if the first row is short
        piece = [header]
        size = 0
        for record in itertools.chain(records, [""]):
            piece.append(record)
            size += len(record)
            if not record or size > _CHARACTERS_AT_ONCE:
                if size or not self.lines:
                    frame = pd.read_csv(io.StringIO("\n".join(piece)), usecols=columns, index_col=False, **options)
                    yield frame.set_axis(columns, axis=1)
                piece = [header]
                size = 0
