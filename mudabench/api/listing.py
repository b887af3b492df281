"""The Python calls behind `list methods` and `list suites`."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from mudabench.planning.suites import load_suite, shipped_suites


def list_methods(*, plugins: Iterable[str | Path] = ()) -> pd.DataFrame:
    """A row per method, built in or plugged in, with its protocols, tracks, default settings and citation."""
    from mudabench.interface.plugins import load_plugins
    from mudabench.interface.registry import registered_methods
    from mudabench.training.configs import default_settings  # these import torch, which suites can do without

    load_plugins(plugins)
    for entry in registered_methods():
        entry.log_warnings()
    return pd.DataFrame(
        {
            "name": entry.name,
            "summary": (entry.method.__doc__ or "").strip().partition("\n")[0],
            "protocols": entry.method.protocols,
            "tracks": entry.method.tracks,
            "settings": default_settings(entry),
            "citation": entry.method.citation,
        }
        for entry in registered_methods()
    )


def list_suites() -> pd.DataFrame:
    """A row per shipped suite."""
    return pd.DataFrame({"name": name, "description": load_suite(name).description} for name in shipped_suites())
