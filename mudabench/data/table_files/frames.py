"""Reads the formats that state their own columns and need no search for a header: Parquet, Stata, JSON lines, ARFF."""

import json
from collections.abc import Callable, Collection
from pathlib import Path

import pandas as pd

from mudabench.core.errors import MudabenchError
from mudabench.data.layouts.text import MOST_FEATURE_TEXT_BYTES, MOST_TITLE_LINES, open_text, read_lines
from mudabench.data.table_files.outline import Outline
from mudabench.data.tables.cells import LARGEST_EXACT_FLOAT, InputTable


def _read_json_lines(file: Path) -> pd.DataFrame:
    """Return a row for each line. pandas's own reader would drop the blank ones, and so renumber the rest."""
    records = []
    for number, line in enumerate(read_lines(file, MOST_FEATURE_TEXT_BYTES), start=1):
        try:
            record = json.loads(line.strip() or "{}")
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise MudabenchError(
                f'{file}, line {number} is not a JSON object. Give each sample one line, such as {{"age": 61, '
                '"label": "sick"}.'
            )
        records.append(record)
    frame = pd.DataFrame(records)
    for name in _rounded_columns(frame):
        values = [record.get(name) for record in records]
        if all(value is None or (isinstance(value, int) and abs(value) < 2**63) for value in values):
            frame[name] = pd.array(values, dtype="Int64")
    return frame


def _read_parquet(file: Path) -> pd.DataFrame:
    frame = pd.read_parquet(file)
    if rounded := _rounded_columns(frame):
        exact = pd.read_parquet(file, dtype_backend="numpy_nullable")
        frame[rounded] = exact[rounded]
    return frame


def _rounded_columns(frame: pd.DataFrame) -> list[str]:
    """Return the columns that may have lost digits, since pandas makes floats of integers if one value is missing."""
    floats = frame.select_dtypes("float64")
    return [name for name, column in floats.items() if column.hasnans and column.abs().max() >= LARGEST_EXACT_FLOAT]


def _read_arff(file: Path) -> pd.DataFrame:
    from scipy.io.arff import loadarff  # slow to import

    with open_text(file) as text:
        return pd.DataFrame(loadarff(text)[0])


_READERS: dict[str, Callable[[Path], pd.DataFrame]] = {
    ".parquet": _read_parquet,
    ".dta": pd.read_stata,
    ".jsonl": _read_json_lines,
    ".arff": _read_arff,
}
FRAME_SUFFIXES = tuple(_READERS)


def read_frame(file: Path) -> InputTable:
    """Read a file that has one of `FRAME_SUFFIXES`."""
    row_word = "line" if file.suffix.lower() == ".jsonl" else "row"
    return InputTable.of_frame(_load(file), file, row_word=row_word)


def outline_frame(file: Path, known: Collection[str]) -> Outline:
    """Summarise the header and first rows of a file that has one of `FRAME_SUFFIXES`.

    `known` has the names of columns that are not features, such as the label's.
    """
    top = _load(file).head(2 * MOST_TITLE_LINES)
    rows = [list(map(str, row)) for row in top.to_numpy(object)]
    return Outline.of_rows(list(map(str, top.columns)), rows, known)


def _load(file: Path) -> pd.DataFrame:
    try:
        return _READERS[file.suffix.lower()](file)
    except MudabenchError:
        raise
    except Exception as error:  # each library has errors of its own
        reason = f" ({str(error).rstrip('.')})" if str(error) else ""
        raise MudabenchError(f"{file} cannot be read as {file.suffix}{reason}. Save it again, or as CSV.") from error
