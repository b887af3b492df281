"""What reports say of the built-in methods.

Importing a method loads torch, so reports read these facts from `methods.json`. That file is a copy of what the
classes declare: `python -m scripts.method_catalog` writes it, and a test keeps the two in agreement.
"""

import functools
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mudabench.core.names import METHOD_ALIASES

METHODS_FILE = Path(__file__).with_name("methods.json")

# This project's own methods, each with the benchmarks whose target labels were in view while it was made.
DEVELOPED_ON = {
    "graph-ridge": ("office31", "pacs", "office-caltech", "digits-mini", "amazon-reviews"),
    "committee": (
        *("office31", "pacs", "office-caltech", "digits-mini", "gas-drift", "heart", "amazon-reviews"),
        *("uci-har", "myo-emg", "promise-defects", "landmine", "wisdm-features", "crisislex-t26"),
    ),
}
# The own methods that are ensembles, each with the other own methods among its members.
MEMBERS = {"committee": ("graph-ridge",)}


@dataclass(frozen=True, kw_only=True)
class BuiltInMethod:
    """The description of one built-in method."""

    title: str
    summary: str  # the first line of the class's docstring
    citation: str
    version: int
    settings: dict[str, str]  # what each one means


@functools.cache
def built_in_methods() -> dict[str, BuiltInMethod]:
    """Return the description of each built-in method, by its registered name."""
    stored = json.loads(METHODS_FILE.read_bytes())
    return {name: BuiltInMethod(**facts) for name, facts in stored.items()}


def built_in_settings(method: str) -> dict[str, str]:
    """Return what each setting of a built-in method means. A method that this release lacks has none."""
    known = built_in_methods().get(method)
    return known.settings if known else {}


def is_named(method: str, names: Iterable[str], *, is_plugin: bool) -> bool:
    """Return whether a leaderboard's list of names, in any letter case, includes a stored run's method.

    A built-in method's name means that method, and never a plug-in that has taken the name.
    """
    if is_plugin and method in built_in_methods():
        return False
    lowered = (name.lower() for name in names)
    return any(METHOD_ALIASES.get(name, name) == method for name in lowered)
