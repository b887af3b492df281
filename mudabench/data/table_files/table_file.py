"""Reads the tables in a file, whatever its format."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from mudabench.core.errors import MudabenchError
from mudabench.core.text import some_of
from mudabench.data.layouts.text import MOST_TITLE_LINES, refuse_large
from mudabench.data.table_files.delimited import Delimited, open_quote
from mudabench.data.table_files.frames import FRAME_SUFFIXES, outline_frame, read_frame
from mudabench.data.table_files.header import is_value
from mudabench.data.table_files.outline import Outline
from mudabench.data.table_files.workbook import Worksheet, read_sheets
from mudabench.data.tables.cells import InputTable

TABLES = (".csv", ".tsv", ".xlsx", *FRAME_SUFFIXES)  # the suffixes that only tables have
MOST_WORKBOOK_BYTES = 64 * 2**20


def read_file_tables(
    file: Path,
    most_bytes: int,
    known: Collection[str],
    *,
    header: bool | None = None,
    short_rows: bool = False,
    missing_words: Collection[str] = (),
) -> list[InputTable]:
    """Read a file's table, or one table for each sheet of samples in a workbook.

    `known` has names that mark a row as the header, and `header` says whether there is one, if that is known.
    `missing_words` has the user's words for a missing value. With `short_rows`, a row may lack its last, empty cells.
    """
    suffix = file.suffix.lower()
    refuse_large(file, min(most_bytes, MOST_WORKBOOK_BYTES) if suffix == ".xlsx" else most_bytes)
    if suffix in FRAME_SUFFIXES:
        return [read_frame(file)]
    keys = _keys(known)

    def parse(text: Delimited) -> InputTable:
        return text.table(keys, header, short_rows, missing_words)

    return _workbook_tables(file, keys, parse) if suffix == ".xlsx" else [parse(Delimited.of_file(file, keys))]


def outline_file(file: Path, most_bytes: int, known: Collection[str], *, header: bool | None = None) -> Outline:
    """Describe a file's table, or a workbook's main sheet. The arguments are those of `read_file_tables`."""
    suffix = file.suffix.lower()
    refuse_large(file, min(most_bytes, MOST_WORKBOOK_BYTES) if suffix == ".xlsx" else most_bytes)
    keys = _keys(known)
    if suffix in FRAME_SUFFIXES:
        return outline_frame(file, keys)
    if suffix != ".xlsx":
        return Delimited.of_file(file, keys).outline(keys, header)
    sheets = _visible(read_sheets(file, 2 * MOST_TITLE_LINES))
    text = _main_sheet(file, sheets, keys).text() if sheets else ""
    return Delimited.of_tabbed(file, text).outline(keys, header)


def _keys(names: Collection[str]) -> set[str]:
    return {name.strip().casefold() for name in names} - {""}


def read_table(
    file: Path, most_bytes: int, known: Collection[str], *, header: bool | None = None, short_rows: bool = False
) -> InputTable:
    """Read a file that must hold one table."""
    tables = read_file_tables(file, most_bytes, known, header=header, short_rows=short_rows)
    if len(tables) > 1:
        sheets = some_of([table.sheet for table in tables])
        raise MudabenchError(f"{file} has the sheets {sheets}, with the same columns. Keep one, or join them.")
    return tables[0]


def text_rows(table: InputTable, columns: Mapping[str, int]) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line number, and its cells in the given columns as they are written."""
    texts = table.cells.texts(list(columns.values()))
    for line, *cells in zip(table.lines.tolist(), *(texts[at].tolist() for at in columns.values()), strict=True):
        if any("\n" in cell for cell in cells):
            raise open_quote(table.file, line)
        yield line, dict(zip(columns, cells, strict=True))


def _workbook_tables(file: Path, known: set[str], parse: Callable[[Delimited], InputTable]) -> list[InputTable]:
    """Read the main sheet and the sheets that have its columns. The rest are notes, codebooks and the like."""
    sheets = read_sheets(file)
    visible = _visible(sheets)
    if not visible:
        return [parse(Delimited.of_tabbed(file, ""))]

    def read(sheet: Worksheet, *, named: bool) -> InputTable:
        shown = file.with_name(f"{file.name}:{sheet.name}") if named else file
        table = parse(Delimited.of_tabbed(shown, sheet.text()))
        return replace(
            table, sheet=sheet.name if named else "", warnings=[*table.warnings, *sheet.warnings(shown.name)]
        )

    main = _main_sheet(file, visible, known)
    main_table = read(main, named=len(visible) > 1)
    alike = [sheet for sheet in sheets if sheet is main or _has_columns_of(sheet, main_table)]
    used = [sheet for sheet in alike if sheet in visible]
    if len(used) > 1:
        tables = [main_table if sheet is main else read(sheet, named=True) for sheet in used]
    else:
        tables = [read(main, named=False) if main_table.sheet else main_table]
    if others := [sheet.name for sheet in visible if sheet not in used]:
        tables[0].warnings.append(
            f"{file.name}: sheets that lack the columns of the sheet {main.name} are not used: {some_of(others)}."
        )
    if hidden := [sheet.name for sheet in alike if sheet not in visible]:
        tables[0].warnings.append(f"{file.name}: hidden sheets are not used: {some_of(hidden)}.")
    return tables


def _visible(sheets: list[Worksheet]) -> list[Worksheet]:
    """Return the sheets that are not hidden, or all of them if all are hidden."""
    return [sheet for sheet in sheets if not sheet.hidden] or sheets


def _main_sheet(file: Path, sheets: list[Worksheet], known: set[str]) -> Worksheet:
    """Return the sheet most likely to hold the samples. One that has most of the known names always wins."""
    if len(sheets) == 1:
        return sheets[0]
    outlines = {sheet.name: Delimited.of_tabbed(file, sheet.text()).outline(known) for sheet in sheets}

    def rank(sheet: Worksheet) -> tuple[int, tuple[bool, int, int], int]:
        found = _most_in_a_row(sheet, known)
        likeness = outlines[sheet.name].rank_among(list(outlines.values()))
        return found if 2 * found > len(known) else 0, likeness, sheet.filled_cells

    return max(sheets, key=rank)


def _most_in_a_row(sheet: Worksheet, names: set[str]) -> int:
    """Count how many of these names stand side by side near the top of a sheet."""
    return max(len(names & {cell.strip().casefold() for cell in row}) for row in _top_rows(sheet) or [[]])


def _has_columns_of(sheet: Worksheet, table: InputTable) -> bool:
    """Return whether a sheet has most of a table's names, or, if there are none, a row of as many values."""
    if names := {name.casefold() for name in table.names} - {""}:
        return 2 * _most_in_a_row(sheet, names) > len(names)
    return any(2 * sum(map(is_value, row)) >= len(table.names) for row in _top_rows(sheet))


def _top_rows(sheet: Worksheet) -> list[list[str]]:
    return [row for row in sheet.rows if row][:MOST_TITLE_LINES]
