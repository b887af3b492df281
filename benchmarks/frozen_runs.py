"""A whole frozen run of each core row, on a narrow table and on Office-31."""

import json
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.measuring import ONE_THREAD, Figures, python, take_turns
from mudabench.core.names import Protocol

_ROWS: dict[str, Protocol] = {
    "source-only": "source-combine",
    "bn-only": "source-combine",
    "dan": "source-combine",
    "d-coral": "source-combine",
    "revgrad": "source-combine",
    "mfsan": "multi-source",
    "dctn": "multi-source",
}
_TASKS: dict[str, dict[str, Any]] = {
    "heart": {"target": "va"},
    "office31": {"target": "amazon", "track": "frozen", "backbone": "resnet50.a1_in1k"},
}


def whole_runs(_scratch: Path, rounds: int) -> None:
    """Time each row on each task. A data set that is not in `MUDABENCH_DATA` is skipped."""
    from mudabench import UsageError
    from mudabench.data.load import locate

    for dataset in _TASKS:
        try:
            locate(dataset, None)
        except UsageError as error:
            print(f"\nThe runs on {dataset} are skipped: {error}")
            continue
        timing = partial(python, "-m", "benchmarks.frozen_runs", dataset, **ONE_THREAD)
        take_turns(f"CPU seconds of frozen runs on {dataset}, with one thread", {dataset: timing}, rounds)


@contextmanager
def _timing(owner: object, name: str) -> Iterator[list[float]]:
    """Collect the CPU seconds of each call of a function within the block."""
    function = getattr(owner, name)
    seconds = []

    def timed(*arguments: Any, **options: Any) -> Any:
        started = time.process_time()
        result = function(*arguments, **options)
        seconds.append(time.process_time() - started)
        return result

    with mock.patch.object(owner, name, timed):
        yield seconds


def time_runs(dataset: str, results_dir: str) -> Figures:
    """Return the CPU seconds of starting, of each row's run, and of the evaluation points within that run.

    Starting is what a sweep pays once: the imports and reading the data. It is timed up to the end of a two-step run.
    """
    import mudabench
    from mudabench.core.allocator import keep_freed_memory
    from mudabench.launch import local
    from mudabench.training.trainer import Trainer

    keep_freed_memory()
    run = partial(mudabench.run, dataset=dataset, seed=0, device="cpu", quiet=True, results_dir=results_dir)
    run(protocol="source-combine", method="dan", steps=2, **_TASKS[dataset])
    figures = {"starting": time.process_time()}
    for method, protocol in _ROWS.items():
        with _timing(local, "execute") as whole, _timing(Trainer, "_evaluate") as evaluations:
            runs = run(protocol=protocol, method=method, **_TASKS[dataset])
        if set(runs.status) != {"done"}:
            sys.exit(f"{method} failed on {dataset}: {runs.error[0]}")
        figures[method] = sum(whole)
        figures[f"{method}, evaluating"] = sum(evaluations)
    return figures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(time_runs(sys.argv[1], folder)))
