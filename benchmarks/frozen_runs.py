"""A whole frozen run of each core row, from planning to its stored files, on a narrow table and on Office-31."""

import json
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.measuring import ONE_THREAD, Figures, python, take_turns

_ROWS = (
    *(f"source-combine/{method}" for method in ("source-only", "bn-only", "dan", "d-coral", "revgrad")),
    "multi-source/mfsan",
    "multi-source/dctn",
)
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
        take_turns(f"A frozen run on {dataset}, with one thread", {row: partial(timing, row) for row in _ROWS}, rounds)


def time_run(dataset: str, row: str, results_dir: str) -> Figures:
    """Return the CPU time of one run as a sweep makes it, when the libraries are imported and the features cached."""
    import mudabench
    from mudabench.core.allocator import keep_freed_memory
    from mudabench.training.trainer import Trainer

    keep_freed_memory()
    protocol, method = row.split("/")
    options = {"dataset": dataset, "protocol": protocol, "method": method, "seed": 0, **_TASKS[dataset]}
    run = partial(mudabench.run, **options, device="cpu", quiet=True, results_dir=results_dir)
    run(steps=2)

    evaluate = Trainer._evaluate
    evaluations = []

    def timed_evaluate(trainer: Trainer) -> None:
        started = time.process_time()
        evaluate(trainer)
        evaluations.append(time.process_time() - started)

    started = time.process_time()
    with mock.patch.object(Trainer, "_evaluate", timed_evaluate):
        runs = run()
    seconds = time.process_time() - started
    if set(runs.status) != {"done"}:
        sys.exit(f"{row} failed on {dataset}: {runs.error[0]}")
    return {"CPU seconds": seconds, "in evaluation": sum(evaluations)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(time_run(sys.argv[1], sys.argv[2], folder)))
