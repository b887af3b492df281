"""The one reader of tables: delimited text, xlsx and Parquet. It finds the rows, and pandas reads their cells."""

import csv
import io
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from mudabench.core.errors import MudabenchError
from mudabench.core.text import some_of
from mudabench.data.cells import GAP_WORDS, Cells, Table, compact, decimal_mark
from mudabench.data.readers.header import Row, find_header, find_separator, is_comment, split_line
from mudabench.data.readers.text import MOST_TITLE_LINES, open_text, refuse_large

PACKED_SUFFIXES = (".parquet", ".xlsx")
TABLES = (".csv", ".tsv", *PACKED_SUFFIXES)  # suffixes that other files do not have
MOST_WORKBOOK_BYTES = 64 * 2**20

_CHARACTERS_AT_ONCE = 2**22


def read_table(
    file: Path,
    most_bytes: int,
    known: Collection[str],
    *,
    header: bool | None = None,
    short_rows: bool = False,
    gaps: Collection[str] = (),
) -> Table:
    """`known` names mark the header, and `gaps` do not. With `short_rows`, a row may lack its last, empty cells."""
    refuse_large(file, min(most_bytes, MOST_WORKBOOK_BYTES) if file.suffix.lower() == ".xlsx" else most_bytes)
    if file.suffix.lower() == ".parquet":
        return Table.of_frame(_unpack(file, pd.read_parquet), file)
    if file.suffix.lower() == ".jsonl":
        return Table.of_frame(_unpack(file, pd.read_json, lines=True, dtype=False), file)
    known = {name.strip().casefold() for name in known} - {""}
    if file.suffix.lower() == ".xlsx":
        content = sheet_as_text(file)
        source = _Text(file, lambda: io.StringIO(content), "\t")
    else:
        with open_text(file) as text:
            lines = list(itertools.islice(filter(_is_filled, text), 2 * MOST_TITLE_LINES))
        source = _Text(file, lambda: open_text(file), find_separator(lines, known))
    records = itertools.islice(source.records(), 2 * MOST_TITLE_LINES)
    head = [Row(number, split_line(record, source.separator)) for number, record in records]
    plain = [Row(row.line, ["NA" if cell in gaps else cell for cell in row.cells]) for row in head]
    names, start, notes = find_header(file, plain, known, header, short_rows)
    rows = list(source.row_lines(names, head, start, short_rows))
    decimal = decimal_mark(cell for row in head[start:] for cell in row.cells)
    return Table(file, names, np.array(rows, int), _Body(source, rows, len(names), decimal), decimal, notes)


def text_rows(table: Table, columns: Mapping[str, int]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line, and its cells in those columns as they are written."""
    texts = table.cells.texts(list(columns.values()))
    for line, *cells in zip(table.lines.tolist(), *(texts[at].tolist() for at in columns.values()), strict=True):
        if any("\n" in cell for cell in cells):
            raise _open_quote(table.file, line)
        yield line, dict(zip(columns, cells, strict=True))


def sheet_as_text(file: Path, rows: int | None = None) -> str:
    """With tabs between the cells, so that a workbook's title and header are found as a text file's are."""
    options = {"sheet_name": None, "header": None, "dtype": object, "na_filter": False, "nrows": rows}
    sheets = {name: s for name, s in _unpack(file, pd.read_excel, engine="openpyxl", **options).items() if s.size}
    if len(sheets) > 1 and rows is None:
        raise MudabenchError(f"{file} has the sheets {some_of(list(sheets))}. Save each table as a file of its own.")
    flat = (sheet.map(lambda cell: " ".join(str(cell).splitlines())) for sheet in sheets.values())
    return "".join(sheet.to_csv(sep="\t", header=False, index=False, lineterminator="\n") for sheet in flat)


def _unpack(file: Path, read: Callable[..., Any], **options: Any) -> Any:
    try:
        return read(file, **options)
    except Exception as error:  # zip, XML and Arrow each have errors of their own
        raise MudabenchError(f"{file} cannot be read as {file.suffix} ({error}). Save it again.") from error


def _is_filled(line: str) -> bool:
    return bool(line.strip(' \t;|,"\n\x1a'))


def _open_quote(file: Path, line: int) -> MudabenchError:
    return MudabenchError(f'{file}, line {line} opens a quote (") that it does not close. Close or remove the quote.')


@dataclass(frozen=True)
class _Text:
    file: Path
    open: Callable[[], Any]
    separator: str

    def records(self) -> Iterator[tuple[int, str]]:
        """Each that is not empty, with the line on which it begins. A quoted cell may span lines."""
        with self.open() as text:
            number = 1
            for line in text:
                record = self._to_closing_quote(line, text, number) if '"' in line else line
                if _is_filled(record):
                    yield number, record.strip(" \n\x1a")
                number += record.count("\n")

    def _to_closing_quote(self, line: str, text: TextIO, number: int) -> str:
        if not any("\n" in cell for cell in split_line(f"{line.rstrip()}\n", self.separator, strip=False)):
            return line
        parsed, kept = itertools.tee(itertools.chain([line], text))
        reader = csv.reader(parsed, delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            next(reader)
        except csv.Error as error:
            raise _open_quote(self.file, number) from error
        return "".join(itertools.islice(kept, reader.line_num))

    def row_lines(self, names: list[str], head: list[Row], start: int, short_rows: bool) -> Iterator[int]:
        """Of all records below the header, but for comments and what comes again where files were joined."""
        above = [[cell.casefold() for cell in row.cells] for row in head[:start]]
        openings = tuple(cells[0] or self.separator for cells in above if cells)
        fewest = max((at + 1 for at, name in enumerate(names) if name), default=len(names))
        for number, record in itertools.islice(self.records(), start, None):
            plain = '"' not in record and not record[:200].casefold().startswith(("#", *openings))
            if plain and self.separator != " " and record.count(self.separator) + 1 == len(names):
                yield number
                continue
            cells = split_line(record, self.separator)
            if is_comment(cells, len(names)) or [cell.casefold() for cell in cells] in above:
                continue
            if any(cells[len(names) :]) and any(names):
                raise MudabenchError(
                    f"{self.file}, line {number} has more cells than the header. "
                    f"Quote each cell that holds {self.separator!r}."
                )
            if any(cells[len(names) :]) or (len(cells) < fewest and not short_rows):
                raise MudabenchError(
                    f"{self.file}, line {number} has {len(cells)} cell(s), and the table {len(names)} columns. Mend it."
                )
            yield number


@dataclass(frozen=True)
class _Body(Cells):
    """Read in pieces, so that neither the text nor 8 bytes for each small number are ever held whole."""

    source: _Text
    lines: list[int]
    width: int
    decimal: str

    def numbers(self) -> dict[int, Any]:
        pieces: dict[int, list[Any]] = {at: [] for at in range(self.width)}
        for frame in self._frames(range(self.width), decimal=self.decimal, na_values=GAP_WORDS, keep_default_na=False):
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

    def _frames(self, columns: Sequence[int], **options: Any) -> Iterator[pd.DataFrame]:
        separator, wanted = self.source.separator, set(self.lines)
        options |= {"sep": r"\s+" if separator == " " else separator, "skipinitialspace": True, "low_memory": False}
        records = (record for number, record in self.source.records() if number in wanted)
        header, size = separator.join(map(str, range(self.width))), 0
        piece = [header]  # tells pandas the width, whatever the first row's
        for record in itertools.chain(records, [""]):
            piece.append(record)
            size += len(record)
            if not record or size > _CHARACTERS_AT_ONCE:
                if size or not self.lines:
                    frame = pd.read_csv(io.StringIO("\n".join(piece)), usecols=columns, index_col=False, **options)
                    yield frame.set_axis(columns, axis=1)
                piece, size = [header], 0
