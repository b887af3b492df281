"""Telling whether one of this project's own methods was developed on a run's data."""

from mudabench.catalog.benchmarks import BENCHMARKS, Benchmark, find_benchmark
from mudabench.catalog.methods import DEVELOPED_ON
from mudabench.store.record import Description


def benchmark_of(description: Description) -> Benchmark | None:
    """Return the benchmark that a run was made on, or None.

    A copy may lie in a folder of any name, so a benchmark is also recognised by its domains and classes.
    """
    if named := find_benchmark(description.dataset):
        return named
    for benchmark in BENCHMARKS.values():
        if benchmark.classes == len(description.classes) and all(map(benchmark.domain, description.domains)):
            return benchmark
    return None


def was_developed_on(method: str, description: Description) -> bool:
    """Return whether the target labels of a run's data were in view while this method was made."""
    benchmark = benchmark_of(description)
    return benchmark is not None and benchmark.name in DEVELOPED_ON.get(method, ())
