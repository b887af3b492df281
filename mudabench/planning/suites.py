"""Suites: TOML files that list the runs behind a table or figure."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mudabench.core.errors import UsageError, unknown_name
from mudabench.core.toml_text import read_toml_file
from mudabench.planning.request import Request, plain_settings

# A wheel carries a copy of the repository's protocols/ folder; a checkout has the folder itself.
_IN_WHEEL = Path(__file__).with_name("shipped")
_SHIPPED = _IN_WHEEL if _IN_WHEEL.is_dir() else Path(__file__).parents[2] / "protocols"


@dataclass(frozen=True, kw_only=True)
class Suite:
    name: str
    description: str
    requests: tuple[Request, ...]
    general: dict[str, Any]  # The options that hold for the whole command.


def shipped_suites() -> dict[str, Path]:
    """Return the file of each suite that comes with mudabench, by name."""
    return {path.stem: path for path in sorted(_SHIPPED.glob("*.toml"))}


def load_suite(
    suite: str | Path, overrides: Mapping[str, Any] | None = None, general: Collection[str] | None = ()
) -> Suite:
    """Read a shipped suite by name, or a file. An option in `overrides` wins over a row's, and that over the file's.

    `general` names the options that are not a request's, which may stand at the top of the file. With None, any
    such option may.
    """
    path = shipped_suites().get(str(suite).lower(), Path(suite))
    if not path.is_file():
        if path.suffix == ".toml":
            raise UsageError(f"The suite file {path} does not exist.")
        raise unknown_name("suite", str(suite), shipped_suites())
    shared = read_toml_file(path, "a suite")

    description = shared.pop("description", "")
    rows = shared.pop("rows", [{}])
    if not (isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows)):
        raise UsageError(f"{path}: write each group of runs under a [[rows]] heading.")
    if general is None:
        general = shared.keys() - Request.model_fields.keys()
    for_all = {name: shared.pop(name) for name in general if name in shared}
    given = {name: value for name, value in (overrides or {}).items() if value not in (None, (), {})}
    requests = tuple(
        Request.parse(_layer(_layer(shared, row), given), where=f"{path}, row {number}: ")
        for number, row in enumerate(rows, start=1)
    )
    return Suite(name=path.stem, description=str(description), requests=requests, general=for_all)


def _layer(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options of `under`, with those of `over` in their place. Their `settings` are merged."""
    replaced: set[str] = set()
    if "seed" in over or "seeds" in over:
        replaced |= {"seed", "seeds"}
    if "track" in under and over.get("track", under["track"]) != under["track"]:
        replaced |= {"steps"}  # A number of steps belongs to its track.
    merged = {name: value for name, value in under.items() if name not in replaced} | dict(over)
    if isinstance(under.get("settings"), dict) and isinstance(over.get("settings"), dict):
        merged["settings"] = plain_settings(under["settings"]) | plain_settings(over["settings"])
    return merged
