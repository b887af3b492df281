"""Formats that state their own columns, so that no header has to be found: Parquet, Stata, JSON lines and ARFF."""

import json
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from mudabench.core.errors import MudabenchError
from mudabench.data.layouts.text import MOST_FEATURE_TEXT_BYTES, open_text, read_lines
from mudabench.data.tables.cells import InputTable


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
    return pd.DataFrame(records)


def _read_arff(file: Path) -> pd.DataFrame:
    from scipy.io.arff import loadarff  # slow to import

    with open_text(file) as text:
        return pd.DataFrame(loadarff(text)[0])


_READERS: dict[str, Callable[[Path], pd.DataFrame]] = {
    ".parquet": pd.read_parquet,
    ".dta": pd.read_stata,
    ".jsonl": _read_json_lines,
    ".arff": _read_arff,
}
FRAME_SUFFIXES = tuple(_READERS)


def read_frame(file: Path) -> InputTable:
    """Read a file that has one of `FRAME_SUFFIXES`."""
    suffix = file.suffix.lower()
    try:
        frame = _READERS[suffix](file)
    except MudabenchError:
        raise
    except Exception as error:  # each library has errors of its own
        reason = f" ({str(error).rstrip('.')})" if str(error) else ""
        raise MudabenchError(f"{file} cannot be read as {file.suffix}{reason}. Save it again, or as CSV.") from error
    return InputTable.of_frame(frame, file, row_word="line" if suffix == ".jsonl" else "row")
