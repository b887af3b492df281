"""The top of a table in text: its separator, and which of its first rows are a title, the header and samples."""

import csv
from collections.abc import Collection
from pathlib import Path
from statistics import mode
from typing import NamedTuple

import numpy as np

from mudabench.core.errors import MudabenchError
from mudabench.data.layouts.text import MOST_TITLE_LINES
from mudabench.data.settings import SETTINGS_FILE
from mudabench.data.tables.cells import GAP_WORDS, NUMBER, TRUTHS

_SEPARATORS = "\t;|,"  # a comma may also be the decimal mark, so the others go first
_SURELY_ORDERED, _PERHAPS_ORDERED = 12, 7  # so many numbers are never, or seldom, in order by chance


class TextRow(NamedTuple):
    line: int
    cells: list[str]


class Header(NamedTuple):
    """What the first rows of a table are. Positions are among those rows."""

    names: list[str]  # of the columns; all empty if there is no header
    at: int | None  # the header's own position
    start: int  # the position from which rows may be samples
    warnings: list[str]


def split_line(line: str, separator: str, *, strip: bool = True) -> list[str]:
    try:
        cells = next(csv.reader([line.strip(" ")], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a long line is one enormous cell under the wrong separator
        return [line.strip()]
    return [cell.strip() for cell in cells] if strip else cells


def is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell)) or cell.casefold() in TRUTHS


def is_comment(cells: list[str], width: int) -> bool:
    """A row that starts with # is a sample if it has a sample's cells."""
    if not cells[0].startswith("#"):
        return False
    spaced, alone = not cells[0].partition(" ")[0].strip("#"), not any(cells[1:])
    return (spaced and alone) if len(cells) == width else (spaced or alone)


def find_separator(lines: list[str], known: Collection[str]) -> str:
    """One that cuts most lines, and of several the one that brings out most known names. Otherwise spaces."""
    lines = [line for line in lines if not line.startswith("# ")] or lines
    names: dict[str, int] = {}
    for separator in _SEPARATORS:
        rows = [cells for line in lines if len(cells := split_line(line.strip("\n"), separator)) > 1]
        count = max((sum(cell.casefold() in known for cell in cells) for cells in rows), default=0)
        if 2 * len(rows) >= len(lines) or count > 1:
            names[separator] = count
    return max(names, key=names.__getitem__, default=" ")


def find_header(
    file: Path, head: list[TextRow], known: Collection[str], stated: bool | None, short_rows: bool
) -> Header:
    """Tell a title, the header and a row of units from the samples."""
    rows = [row.cells for row in head]
    width = mode(map(len, [cells for cells in rows[::-1] if not is_comment(cells, 0)] or rows or [[]]))
    full = [cells for cells in rows if len(cells) == width]
    numeric = [at for at in range(width) if any(is_value(cells[at]) for cells in full[len(full) // 2 :][-5:])]
    firsts = {cells[0] for cells in full if any(map(is_value, cells[1:]))}
    first = next((at for at, cells in enumerate(rows) if _is_sample(cells, width, numeric, firsts)), len(rows))

    def rank(at: int) -> tuple[int, bool, int]:
        names = _uncommented(rows[at])
        below = {cell for cells in full if cells != rows[at] for cell in cells}  # a class may be called `target`
        telling = set(filter(_is_word, names)) - below
        if len(numbers := list(filter(is_value, names))) > 2 and len(set(numbers) & set(known)) == len(numbers):
            telling |= set(numbers)  # a saved model's wavelengths
        return sum(name.casefold() in known for name in telling), len(names) == width, len(set(names))

    marked = [at for at, cells in enumerate(rows[:MOST_TITLE_LINES]) if sum(c.casefold() in known for c in cells) > 1]
    places = [at for at in marked[:1] if rank(at)[0] > 1]
    places += [at for at in range(first) if _fits(_uncommented(rows[at]), rows[first:], width)]
    if first < len(rows) and stated is not False:
        below = [cells for cells in rows[first + 1 :] if len(cells) == width and cells != rows[first]]
        if rank(first)[0] or (not places and (stated or _names_columns(file, head[first], below, short_rows))):
            places.append(first)
    if not places or stated is False:
        return Header([""] * width, None, first, [])
    at = max(places, key=rank)
    names, start, notes = _uncommented(rows[at]), at + 1, []
    units = next((below for below in range(start, first) if not is_comment(rows[below], width)), None)
    if units is not None and not short_rows and _are_units(rows[units], rows[units + 1 :]):
        notes.append(f"{file.name}: line {head[units].line} has no number, and is taken for the columns' units.")
        start = units + 1
    if len(names) == width - 1 and not short_rows and _has_row_names(rows[start:]):
        names = ["", *names]
    return Header(names, at, start, notes)


def _are_units(cells: list[str], below: list[list[str]]) -> bool:
    """Return whether a row has no number, and none of the words that the samples have."""
    others = {cell for row in below if row != cells for cell in row} - {""}
    return len(cells) > 1 and not any(map(is_value, cells)) and others.isdisjoint(cells)


def _uncommented(cells: list[str]) -> list[str]:
    """NumPy writes its header as a comment."""
    if cells[0] == "#" and len(cells) > 1:
        return cells[1:]
    return [cells[0].lstrip("# "), *cells[1:]]


def _is_word(cell: str) -> bool:
    return cell not in GAP_WORDS and not is_value(cell)


def _is_sample(cells: list[str], width: int, numeric: list[int], firsts: set[str]) -> bool:
    if is_comment(cells, width):
        return False
    if len(cells) != width:  # a title, unless it is a sample that is cut short
        return 2 * sum(map(is_value, cells)) > max(len(cells), 2)
    if not any(cells[1:]):  # a title, unless samples start so too
        return is_value(cells[0]) or cells[0] in firsts
    return sum(_is_word(cells[at]) for at in numeric) <= sum(is_value(cells[at]) for at in numeric)


def _fits(names: list[str], below: list[list[str]], width: int) -> bool:
    """Whether a row of words can be the header. A spreadsheet pads a title with empty cells."""
    if len(names) == width - 1:
        return all(names) and (not any(cells[-1] for cells in below) or _has_row_names(below))
    return len(names) >= width and not any(names[width:]) and 2 * sum(map(bool, names)) > width


def _has_row_names(rows: list[list[str]]) -> bool:
    """R gives their column no name."""
    firsts = {cells[0] for cells in rows if cells[0].isdecimal() or not is_value(cells[0])}
    return len(firsts) == len(rows) and any(cells[-1] for cells in rows)


def _names_columns(file: Path, row: TextRow, below: list[list[str]], short_rows: bool) -> bool:
    """Of a row that could be a sample: pandas counts columns from 0, and a spectrum's are called by wavelengths."""
    columns = [{cells[at] for cells in below} for at in range(len(row.cells))]
    strange = [
        cell
        for cell, others in zip(row.cells, columns, strict=True)
        if _is_word(cell) and cell not in others and (2 * len(others) <= len(below) or all(map(is_value, others)))
    ]
    steps = _steps(row.cells)
    counts = len(steps) > 2 and set(steps) == {1} and next(filter(NUMBER.fullmatch, row.cells)) in ("0", "1")
    ordered = _in_order(steps) and not any(_in_order(_steps(cells)) for cells in below[:1])
    even = len(steps) > 2 and np.allclose(steps, steps[0], atol=0)
    if 2 * len(strange) > len(row.cells) or (ordered and (counts or len(steps) + 1 >= _SURELY_ORDERED)):
        return True
    if ordered and even and any("." in cell or "," in cell for cells in below[:1] for cell in cells):
        return True
    if not short_rows and below and (strange or (ordered and (even or len(steps) + 1 >= _PERHAPS_ORDERED))):
        raise MudabenchError(
            f"{file}, line {row.line} may be a sample or the columns' names. In {SETTINGS_FILE}, write header = true "
            "if it has the names, or header = false if not."
        )
    return False


def _steps(cells: list[str]) -> list[float]:
    return list(np.diff([float(cell.replace(",", ".")) for cell in cells if NUMBER.fullmatch(cell)]))


def _in_order(steps: list[float]) -> bool:
    return bool(steps) and (min(steps) > 0 or max(steps) < 0)
