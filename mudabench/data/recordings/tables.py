"""Reads one recording from a CSV file, which has a row for each step and a column for each channel."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError
from mudabench.data.recordings.recording import Recording, refuse_large_signal
from mudabench.data.settings import SETTINGS_FILE, DatasetSettings, find_column
from mudabench.data.table_files.table_file import read_table
from mudabench.data.tables.cells import MISSING_WORDS, InputTable, as_number

MOST_RECORDING_BYTES = 32 * 2**20

# A column such as `time`, `Time (s)` or `timestamp_ms`.
_TIME = re.compile(r"(?i)(t|time|time[ _]?stamp|datetime|date|seconds|secs?|ms)([ _]*[(\[].*|[ _](s|sec|ms|us|ns))?")
_COUNTERS = ("", "index", "unnamed: 0", "step", "sample", "frame")
_LABELS = ("label", "class", "target")
_LONGEST_STEP = 4  # as a multiple of the usual one. A phone's clock jitters, and may well double a step.


def read_csv_recording(file: Path, settings: DatasetSettings) -> Recording:
    """Return a file's channels, without the columns that tell the time or count the rows."""
    table = read_table(file, MOST_RECORDING_BYTES, (), header=settings.header)
    if not len(table.lines):
        raise MudabenchError(f"{file} has no values. Remove it.")
    refuse_large_signal(file, len(table.names), len(table.lines))
    _refuse_empty_rows(table)
    numbers = table.cells.numbers()
    ignored = {find_column(column, table.names, file) for column in settings.columns.ignore}
    has_header = any(table.names)
    rate = None
    channels = []
    for at, name in enumerate(table.names):
        if at in ignored:
            continue
        if _TIME.fullmatch(name):
            rate = _rate(table, numbers[at] if at in numbers else _seconds(table, at))
        elif at not in numbers or name.casefold() in _LABELS:
            raise _not_a_channel(table, at)
        elif not (has_header and _is_filler(name, numbers[at])):
            channels.append(at)
    if not channels:
        raise MudabenchError(f"{file} has no column of measurements.")
    signal = np.array([numbers[at] for at in channels], np.float64)
    _refuse_missing_cells(table, signal, settings)
    names = tuple(table.names[at] for at in channels) if has_header else ()
    return Recording(signal, rate, names)


def _is_filler(name: str, values: NDArray[Any]) -> bool:
    """Return whether a column only counts the rows, or is the empty one that a separator at each line's end makes."""
    counts_rows = name.casefold() in _COUNTERS and bool((np.diff(values) == 1).all())
    return counts_rows or (not name and bool(np.isnan(values).all()))


def _refuse_empty_rows(table: InputTable) -> None:
    """Refuse an empty row among the steps. An empty line after every row is only a kind of line ending."""
    distances = np.diff(table.row_numbers)
    skips = np.flatnonzero(distances > distances.min(initial=2))
    if len(skips):
        raise _gap(table, skips[0], "is followed by an empty row")


def _refuse_missing_cells(table: InputTable, signal: NDArray[np.float64], settings: DatasetSettings) -> None:
    codes = [code for code in settings.columns.codes("missing", lambda name: True) if not isinstance(code, str)]
    incomplete = np.flatnonzero((np.isnan(signal) | np.isin(signal, codes)).any(axis=0))
    if len(incomplete):
        raise _gap(table, incomplete[0], "lacks a value")


def _gap(table: InputTable, row: int, what: str) -> MudabenchError:
    return MudabenchError(
        f"{table.file} has a gap: line {table.lines[row]} {what}. Fill its gaps, as by interpolation, or remove the "
        "recording."
    )


def _seconds(table: InputTable, at: int) -> NDArray[np.float64]:
    """Return a column of dates or times of day as seconds from its start."""
    cells = np.asarray(table.cells.texts([at])[at], str)
    moments = pd.to_datetime(cells, format="mixed", errors="coerce", utc=True)
    if moments.hasnans:
        raise _not_a_channel(table, at)
    return np.asarray((moments - moments[0]).total_seconds())


def _rate(table: InputTable, times: NDArray[Any]) -> float | None:
    """Return the steps for each unit of time, or None if the clock is too coarse to tell. Refuse a jump in time."""
    steps = np.diff(times.astype(np.float64))
    usual = float(np.median(steps)) if len(steps) else 0
    if not usual > 0:
        return None
    jumps = np.flatnonzero((steps > _LONGEST_STEP * usual) | (steps < -usual))
    if len(jumps):
        jump = f"is followed by a jump in time of {steps[jumps[0]]:.6g}, where the usual step is {usual:.6g}"
        raise _gap(table, jumps[0], jump)
    return float(1 / steps.mean())


def _not_a_channel(table: InputTable, at: int) -> MudabenchError:
    """Return the error for a column that is no measurement, with its first cell that is no number."""
    name = table.names[at]
    cells = table.cells.texts([at])[at]
    words = (row for row, cell in enumerate(cells) if cell not in MISSING_WORDS)
    row = next((row for row in words if as_number(cells[row], table.decimal) is None), 0)
    entry = f'"{name}"' if name else at + 1
    return MudabenchError(
        f"{table.file}, line {table.lines[row]}: column {entry} holds {cells[row]!r}, which is no measurement. Each "
        f"file here is taken for one recording, whose folder is its class. Mend the cell, or write "
        f"columns.ignore = [{entry}] in {SETTINGS_FILE}."
    )
