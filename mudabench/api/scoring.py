"""Loading the plug-ins that a report's rule or metric comes from, and listing all that a report reads."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from mudabench.core.names import MetricName
from mudabench.plugins.loading import load_plugins, plugin_files
from mudabench.protocols.metrics import METRICS
from mudabench.protocols.registering import is_built_in
from mudabench.store.results import files_read


def load_scoring(plugins: Sequence[str | Path], metric: MetricName | None = None) -> None:
    """Load plug-ins if any are given or the metric needs one. Otherwise skip them, since they may import torch."""
    needs_plugin = metric is not None and not (metric in METRICS and is_built_in(METRICS[metric].measure))
    if plugins or needs_plugin:
        load_plugins(_as_sequence(plugins))


def report_inputs(results_dir: str | Path, plugins: Sequence[str | Path]) -> Iterator[Path]:
    """Yield the files that a report reads, which no output may replace. Call `load_scoring` first."""
    yield from files_read(results_dir)
    yield from plugin_files(_as_sequence(plugins))


def _as_sequence(plugins: Sequence[str | Path] | Path) -> Sequence[str | Path]:
    return [plugins] if isinstance(plugins, str | Path) else plugins
