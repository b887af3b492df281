"""Parsing a user's TOML, and refusing nesting so deep that parsing it or printing it in an error could fail."""

import re
import tomllib
from typing import Any

_DEEPEST = 32
_TOO_DEEP = f"it is nested more than {_DEEPEST} deep"
# tomllib's time and memory grow with the square of a dotted key's length, so long keys are refused before parsing.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+)""" + f"{{{_DEEPEST}}}")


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
