"""The runs that the project lacks from a GPU, most valuable first.

They go one after another in one process. Processes only take turns on a GPU, so runs side by side would all end late,
and each would have to compile its own graphs.
"""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import click
import torch

from benchmarks.slices import OUT_OF_TIME
from mudabench.api.experiments import from_suite
from mudabench.cli.options import execution_options, identity_options
from mudabench.cli.run import _given
from mudabench.core.allocator import keep_freed_memory
from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.text import counted
from mudabench.data.dataset import Dataset
from mudabench.execution.job import Job
from mudabench.launch.estimate import estimate_seconds
from mudabench.launch.launching import launch
from mudabench.launch.progress import ProgressDisplay, duration
from mudabench.planning.plan import Plan, make_plan
from mudabench.store.results import published_runs
from mudabench.training.devices import choose_device

_MARGIN = 1.15  # on an estimate, which leaves out loading the data, a method's hooks and the checkpoints


class Stage(NamedTuple):
    suite: str
    takes: Callable[[Job], bool] = lambda job: True  # of those that no earlier stage has


STAGES = (
    Stage("mfsan-released", lambda job: job.seed == 0),
    Stage("office31-4000", lambda job: job.seed == 0 and job.spec.protocol != "single-best"),
    Stage("office31-4000", lambda job: job.seed == 1 and job.spec.protocol != "single-best"),
    Stage("office31-4000", lambda job: job.spec.protocol != "single-best"),
    Stage("office31-4000"),
    Stage("office31-4000-shift"),
    Stage("mfsan-released"),
)


class Compilation(NamedTuple):
    """What compiling was measured to gain and to cost."""

    speedup: float
    seconds: float  # before a method's first compiled step


@dataclass
class Queue:
    """Runs jobs in turn, and passes over each that would not end by the deadline."""

    device: torch.device
    deadline: float  # as `time.time` counts
    compilation: Compilation | None
    datasets: dict[str, Dataset] = field(default_factory=dict)
    passed_over: list[Job] = field(default_factory=list)
    failed: list[Job] = field(default_factory=list)
    _compiled: set[str] = field(default_factory=set)  # the methods whose graphs this process has

    def run_row(self, jobs: Sequence[Job]) -> None:
        """Run jobs of one method and protocol."""
        if time.time() >= self.deadline:
            self.passed_over += jobs
            return
        estimates = estimate_seconds(jobs, self.datasets, self.device)
        method = jobs[0].spec.method.name
        compiling = self._compilation_that_pays(method, sum(estimates))
        correction = _MARGIN
        for job, eager_seconds in zip(jobs, estimates, strict=True):
            expected = eager_seconds / compiling.speedup if compiling else eager_seconds
            warm_up = compiling.seconds if compiling and method not in self._compiled else 0
            is_begun = bool(job.folder.checkpoints())
            needed, left = correction * expected + warm_up, self.deadline - time.time()
            if needed > left and not is_begun:
                print(f"Not started: {job.label} needs {duration(needed)}, and {duration(max(0, left))} is left.")
                self.passed_over.append(job)
                continue
            seconds = self._run(job.with_execution(compile=True) if compiling else job)
            if compiling:
                self._compiled.add(method)
            if not (is_begun or warm_up):
                correction = max(correction, seconds / expected)

    def _compilation_that_pays(self, method: str, eager_seconds: float) -> Compilation | None:
        if self.compilation is None:
            return None
        cost = 0 if method in self._compiled else self.compilation.seconds
        return self.compilation if eager_seconds / self.compilation.speedup + cost < eager_seconds else None

    def _run(self, job: Job) -> float:
        """Run one job, and return the seconds that it took."""
        started = time.time()
        with ProgressDisplay(quiet=False) as display:
            [record] = launch(Plan(jobs=[job], datasets=self.datasets), job.execution, self.device, display)
        if record.status != "done":
            self.failed.append(job)
        return time.time() - started


def wanted_rows(options: dict[str, Any], device: torch.device, datasets: dict[str, Dataset]) -> Iterator[list[Job]]:
    """Yield the jobs that are neither published nor stored, a method and protocol at a time, in the order of work."""
    taken = {run.record.run_id for run in published_runs(but=[])}
    for stage in STAGES:
        requests, execution = from_suite(stage.suite, options)
        plan = make_plan(requests, execution, device, loaded=datasets)
        datasets |= plan.datasets
        jobs = [job for job in plan.jobs if stage.takes(job) and job.run_id not in taken and job.needs_running()]
        taken |= {job.run_id for job in jobs}
        yield from group_by(jobs, lambda job: (job.spec.protocol, job.spec.method.name)).values()


@click.command(help=__doc__)
@click.option("--deadline", type=float, required=True, help="When the last run must end, in seconds since 1970.")
@click.option("--compilation", type=(float, float), help="Its speedup and its seconds. It is used where it pays.")
@identity_options
@execution_options
def main(deadline: float, compilation: tuple[float, float] | None, **options: Any) -> None:
    keep_freed_memory()
    options = _given(options) | {"workers": 1}
    try:
        queue = Queue(choose_device(options.get("device")), deadline, compilation and Compilation(*compilation))
        for jobs in wanted_rows(options, queue.device, queue.datasets):
            queue.run_row(jobs)
    except MudabenchError as error:
        raise click.ClickException(str(error)) from error
    if queue.failed:
        sys.exit(f"{counted(len(queue.failed), 'run')} failed, such as {queue.failed[0].label}.")
    if queue.passed_over:
        print(
            f"{counted(len(queue.passed_over), 'run')} would not have ended in time, the first being "
            f"{queue.passed_over[0].label}. To let runs span slices, give --machine-minutes."
        )
        sys.exit(OUT_OF_TIME)
    print("Every run is published or stored.")


if __name__ == "__main__":
    main()
