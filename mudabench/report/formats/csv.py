"""CSV that a spreadsheet will not run."""

import re

import pandas as pd

_FORMULA = re.compile(r"\s*[=+@-]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"-\d+(\.\d+)?")


def to_csv(frame: pd.DataFrame) -> str:
    """Text that would be read as a formula gets a leading apostrophe, which spreadsheets take to mean text."""
    texts = frame.select_dtypes(exclude="number")
    return str(
        frame.assign(**{name: texts[name].map(_as_text) for name in texts}).to_csv(index=False, lineterminator="\n")
    )


def _as_text(value: object) -> object:
    dangerous = isinstance(value, str) and _FORMULA.match(value) and not _PLAIN_NUMBER.fullmatch(value)
    return f"'{value}" if dangerous else value
