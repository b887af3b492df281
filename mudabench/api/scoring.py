"""Loading the plug-ins that a report's rule or metric comes from."""

from collections.abc import Sequence
from pathlib import Path

from mudabench.core.names import MetricName
from mudabench.interface.plugins import load_plugins
from mudabench.protocols.metrics import METRICS


def load_scoring(plugins: Sequence[str | Path], metric: MetricName | None = None) -> None:
    """Only where it is needed, since an installed plug-in may import torch."""
    if plugins or (metric is not None and metric not in METRICS):
        load_plugins([plugins] if isinstance(plugins, str | Path) else plugins)
