"""Loading the plug-ins that a report's rule or metric comes from."""

from collections.abc import Sequence
from pathlib import Path

from mudabench.core.names import MetricName
from mudabench.plugins.loading import load_plugins
from mudabench.protocols.metrics import METRICS
from mudabench.protocols.registering import is_built_in


def load_scoring(plugins: Sequence[str | Path], metric: MetricName | None = None) -> None:
    """Only where it is needed, since an installed plug-in may import torch."""
    of_a_plugin = metric is not None and not (metric in METRICS and is_built_in(METRICS[metric].measure))
    if plugins or of_a_plugin:
        load_plugins([plugins] if isinstance(plugins, str | Path) else plugins)
