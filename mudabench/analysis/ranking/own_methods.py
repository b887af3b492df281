"""This project's own methods, and the data whose target labels were in view while they were made."""

from mudabench.data.catalog import BENCHMARKS, Benchmark, find_benchmark
from mudabench.store.record import Description

DEVELOPED_ON = {
    "graph-ridge": ("office31", "pacs", "office-caltech", "digits-mini", "amazon-reviews"),
    "committee": ("office31", "pacs", "office-caltech", "digits-mini", "gas-drift", "heart"),
}
MEMBERS = {"committee": ("graph-ridge",)}  # the own methods that another is partly made of


def benchmark_of(description: Description) -> Benchmark | None:
    """By its name, or else by its domains and classes, since a copy may lie in a folder of any name."""
    for benchmark in BENCHMARKS:
        if benchmark.classes == len(description.classes) and all(map(benchmark.domain, description.domains)):
            return find_benchmark(description.dataset) or benchmark
    return find_benchmark(description.dataset)


def was_developed_on(method: str, description: Description) -> bool:
    benchmark = benchmark_of(description)
    return benchmark is not None and benchmark.name in DEVELOPED_ON.get(method, ())
