"""The named benchmarks. Each is one record in `records/`."""

from mudabench.catalog.records import features, images, signals, text
from mudabench.catalog.records.record import USUAL_DIGITS_NETWORK, is_among
from mudabench.catalog.records.record import Benchmark as Benchmark
from mudabench.core.names import MetricName

DEFAULT_DATASET = "digits-mini"

_RECORDS = (*images.RECORDS, *features.RECORDS, *signals.RECORDS, *text.RECORDS)
BENCHMARKS = {benchmark.name: benchmark for benchmark in _RECORDS}


def find_benchmark(name: str) -> Benchmark | None:
    """Return the benchmark that has this name or alias, in any spelling, or None."""
    for benchmark in BENCHMARKS.values():
        if is_among(name, (benchmark.name, *benchmark.aliases)):
            return benchmark
    return None


def dataset_title(name: str) -> str:
    """Return what reports call a data set. One that is not a benchmark keeps its name."""
    return BENCHMARKS[name].title if name in BENCHMARKS else name


def dataset_description(name: str) -> str:
    """Return a benchmark's description, or nothing for any other data set."""
    return BENCHMARKS[name].description if name in BENCHMARKS else ""


def dataset_metric(name: str) -> MetricName:
    """Return the metric that a data set's tables show by default."""
    return BENCHMARKS[name].metric if name in BENCHMARKS else Benchmark.metric


def dataset_backbone(name: str, kind: str) -> str | None:
    """Return the default backbone that a benchmark of this name and kind of data names, or None."""
    benchmark = BENCHMARKS.get(name)
    return benchmark.backbone if benchmark and benchmark.kind == kind else None


def digits_network(name: str) -> str:
    """Return the default backbone for a data set of small images."""
    return BENCHMARKS[name].digits_network if name in BENCHMARKS else USUAL_DIGITS_NETWORK
