"""Choosing an output's format by its file's suffix."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from mudabench.core.errors import unknown_name

_Format = TypeVar("_Format", bound=str)

_SUFFIXES = {"markdown": ".md", "latex": ".tex"}  # Any other format's suffix is its name.


def output_format(asked: _Format | None, output: str | Path | None, formats: Sequence[_Format]) -> _Format:
    """Return the format that was asked for, or else the one that the output's suffix names, or else the first."""
    if asked is None:
        suffix = Path(output or "").suffix.lower()
        return next((format for format in formats if _SUFFIXES.get(format, f".{format}") == suffix), formats[0])
    if asked not in formats:
        raise unknown_name("format", asked, formats)
    return asked
