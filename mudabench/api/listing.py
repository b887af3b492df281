"""The Python calls behind `list`."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from mudabench.catalog.benchmarks import BENCHMARKS
from mudabench.planning.suites import load_suite, shipped_suites


def list_methods(*, plugins: Iterable[str | Path] = ()) -> pd.DataFrame:
    """Return a row for each method, built in or plugged in, with its protocols, tracks, default settings and citation.

    plugins: files, folders or modules to load first.

    >>> mudabench.list_methods().name
    """
    # These import torch, which the other lists can do without.
    from mudabench.interface.registry import registered_methods
    from mudabench.plugins.loading import load_plugins
    from mudabench.training.configs import default_settings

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
    """Return a row for each named benchmark, with its domains, its number of classes and where to get it.

    Further columns give its title, description, kind, terms and metric, and the fingerprint of the copy that the
    published runs used.

    >>> mudabench.list_datasets().name
    """
    return pd.DataFrame(
        {
            "name": benchmark.name,
            "domains": ", ".join(f"{domain.name} ({domain.abbreviation})" for domain in benchmark.domains),
            "classes": benchmark.classes,
            "origin": benchmark.origin,
            "title": benchmark.title,
            "description": benchmark.description,
            "kind": benchmark.kind,
            "terms": benchmark.terms,
            "metric": benchmark.metric,
            "fingerprint": benchmark.fingerprint,
        }
        for benchmark in BENCHMARKS.values()
    )


def list_suites() -> pd.DataFrame:
    """Return a row for each suite that comes with the package, with its description.

    >>> mudabench.list_suites().name
    """
    return pd.DataFrame({"name": name, "description": load_suite(name).description} for name in shipped_suites())
