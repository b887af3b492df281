"""The calls behind `list`."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from mudabench.data.catalog import BENCHMARKS
from mudabench.planning.suites import load_suite, shipped_suites


def list_methods(*, plugins: Iterable[str | Path] = ()) -> pd.DataFrame:
    """A row per method, built in or plugged in, with its protocols, tracks, default settings and citation.

    plugins: files, folders or modules to load first.

    >>> mudabench.list_methods().name
    """
    from mudabench.interface.registry import registered_methods
    from mudabench.plugins.loading import load_plugins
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


def list_datasets() -> pd.DataFrame:
    """A row per named benchmark, with its domains, its number of classes and where to get it.

    >>> mudabench.list_datasets().name
    """
    return pd.DataFrame(
        {
            "name": benchmark.name,
            "domains": ", ".join(f"{domain.name} ({domain.abbreviation})" for domain in benchmark.domains),
            "classes": benchmark.classes,
            "origin": benchmark.origin,
        }
        for benchmark in BENCHMARKS
    )


def list_suites() -> pd.DataFrame:
    """A row per shipped suite.

    >>> mudabench.list_suites().name
    """
    return pd.DataFrame({"name": name, "description": load_suite(name).description} for name in shipped_suites())
