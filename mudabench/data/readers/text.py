"""The lines of a text file, and the cells of one that a spreadsheet saved."""

import csv
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from mudabench.core.errors import MudabenchError

MOST_LIST_BYTES = 256 * 2**20
MOST_FEATURE_TEXT_BYTES = 1024 * 2**20
MOST_TITLE_LINES = 50
SEPARATORS = ",;\t|"


def read_lines(path: Path, most_bytes: int) -> list[str]:
    if path.stat().st_size > most_bytes:
        raise MudabenchError(f"{path} is larger than {most_bytes // 2**20:,} MB, the limit for such a file.")
    try:
        return path.read_text(encoding="utf-8-sig").removesuffix("\x1a").split("\n")
    except UnicodeDecodeError as error:
        raise MudabenchError(f"{path} is not text in UTF-8. Save it again with that encoding.") from error


def first_lines(path: Path, characters: int = 4096) -> list[str]:
    """Those that are not blank, for telling what a file is. It need not be UTF-8: `read_lines` will say so."""
    if not path.is_file():
        return []
    with path.open(encoding="utf-8-sig", errors="ignore") as text:
        return [line.strip() for line in text.read(characters).replace("\0", "").splitlines() if line.strip()]


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def possible_headers(lines: list[str]) -> Iterator[Header]:
    """Each of the first lines, under each separator."""
    for number, line in enumerate(lines[:MOST_TITLE_LINES], start=1):
        for separator in SEPARATORS:
            cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
            yield Header(number, separator, [cell.strip() for cell in cells])


def rows_below(
    file: Path, lines: list[str], header: Header, columns: Mapping[str, int]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line and its cells in those columns, but for empty rows and repeats of the header."""
    for number, cells in _records(file, [f"{line}\n" for line in lines], header.line, header.separator):
        if not any(cells) or [cell.casefold() for cell in cells] == [name.casefold() for name in header.names]:
            continue
        if any(cells[len(header.names) :]):
            raise MudabenchError(
                f"{file}, line {number} has more cells than the header. "
                f"Quote each cell that holds {header.separator!r}."
            )
        row = {role: cells[at] if at < len(cells) else "" for role, at in columns.items()}
        if any("\n" in cell for cell in row.values()):
            raise _open_quote(file, number)
        yield number, row


def _records(file: Path, lines: list[str], start: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row after line `start`, with the line on which it begins."""
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
    done = start
    try:
        for cells in reader:
            if any("\n" in cell for cell in cells):  # a note may span lines, if its quotes are in order
                own = lines[done : start + reader.line_num]
                next(csv.reader(own, delimiter=separator, skipinitialspace=True, strict=True))
            yield done + 1, [cell.strip() for cell in cells]
            done = start + reader.line_num
    except csv.Error as error:
        raise _open_quote(file, done + 1) from error


def _open_quote(file: Path, line: int) -> MudabenchError:
    return MudabenchError(f'{file}, line {line} opens a quote (") that it does not close. Close or remove the quote.')
