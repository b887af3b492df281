"""Helpers that `register_rule` and `register_metric` share."""

import inspect
import re
from collections.abc import Callable

from mudabench.core.errors import MudabenchError

# NumPy stores a rule's predictions under its name, and takes these two for its own arguments.
_UNUSABLE = ("file", "allow_pickle")


def checked_name(name: object, kind: str) -> str:
    """Return the name of a rule or a metric in lower case, or raise an error if it cannot be used."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][\w-]*", name, re.ASCII) or name.lower() in _UNUSABLE:
        raise MudabenchError(
            f'A {kind} needs a name of letters, digits, - and _, as in @register_{kind}("my-{kind}"): {name!r}'
        )
    return name.lower()


def is_built_in(function: Callable[..., object] | None) -> bool:
    """Return whether a function is defined in mudabench itself. None stands for a built-in rule with no score."""
    return function is None or str(getattr(function, "__module__", "")).startswith("mudabench.")


def meaning_of(function: Callable[..., object], otherwise: str) -> str:
    """Return the first line of a function's docstring as a phrase for a caption, or `otherwise` if it has none."""
    docstring = inspect.getdoc(function) if inspect.isroutine(function) else None
    line = (docstring or "").partition("\n")[0].removesuffix(".")
    if line[1:2].islower():  # an acronym keeps its capital
        return line[0].lower() + line[1:]
    return line or otherwise
