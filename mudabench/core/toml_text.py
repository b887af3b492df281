"""Parsing a user's TOML, and refusing nesting so deep that parsing it or printing it in an error could fail."""

import re
import tomllib
from pathlib import Path
from typing import Any

from mudabench.core.errors import UsageError
from mudabench.core.options import explain

_LARGEST_FILE = 2**20
_DEEPEST = 32
_TOO_DEEP = f"it is nested more than {_DEEPEST} deep"
# tomllib's time and memory grow with the square of a dotted key's length, so long keys are refused before parsing.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+)""" + f"{{{_DEEPEST}}}")


def read_toml_file(path: Path, what: str) -> dict[str, Any]:
    """Return the table in a file that a command was given. `what` says what the file is, as in "a suite"."""
    if path.stat().st_size > _LARGEST_FILE:
        raise UsageError(f"{path} is larger than 1 MiB, the limit for {what}.")
    try:
        return parse_toml(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {explain(error)}.") from error
    except ValueError as error:
        raise UsageError(f"{path} is not TOML in UTF-8: {error}") from error


def parse_toml(text: str) -> dict[str, Any]:
    """Return the table that the text holds. Every fault raises `ValueError`."""
    if _LONG_KEY.search(text):
        raise ValueError(_TOO_DEEP)
    try:
        table = tomllib.loads(text)
    except RecursionError as error:
        raise ValueError(_TOO_DEEP) from error
    _refuse_depth(table, _DEEPEST)
    return table


def _refuse_depth(value: object, levels_left: int) -> None:
    if isinstance(value, dict | list):
        if not levels_left:
            raise ValueError(_TOO_DEEP)
        for inner in value.values() if isinstance(value, dict) else value:
            _refuse_depth(inner, levels_left - 1)
