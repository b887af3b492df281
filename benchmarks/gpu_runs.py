"""The runs that the project lacks from a GPU, most valuable first.

They go one after another in one process. Processes only take turns on a GPU, so runs side by side would all end late,
and each would have to compile its own graphs.
"""

import math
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
from mudabench.cli.run import typed_options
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
_RESUMING_SECONDS = 90  # to bundle, start the next slice, load the graphs and repeat the steps since a checkpoint
_USUAL_SLICE_SECONDS = 540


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


class _Way(NamedTuple):
    """A job as it would run, eager or compiled, with the seconds of its training and of compiling before that."""

    job: Job
    seconds: float
    warm_up: float


class TimeLeft(NamedTuple):
    """When this slice and the machine end, as `time.time` counts."""

    slice_ends: float
    machine_ends: float

    def allows(self, seconds: float) -> bool:
        """Return whether work of that length, started now, would end before the machine does."""
        ends = time.time() + seconds
        if ends > self.slice_ends:
            ends += _RESUMING_SECONDS * math.ceil((ends - self.slice_ends) / _USUAL_SLICE_SECONDS)
        return ends <= self.machine_ends


@dataclass
class Queue:
    """Runs jobs in turn, and passes over each that would not end in time."""

    device: torch.device
    time_left: TimeLeft
    compilation: Compilation | None
    datasets: dict[str, Dataset] = field(default_factory=dict)
    passed_over: list[Job] = field(default_factory=list)
    failed: list[Job] = field(default_factory=list)
    _compiled: set[str] = field(default_factory=set)  # the methods whose graphs this process has

    def run_row(self, jobs: Sequence[Job]) -> None:
        """Run jobs of one method and protocol."""
        try:
            estimates = estimate_seconds(jobs, self.datasets, self.device) if self.time_left.allows(0) else None
        except MudabenchError as error:
            print(f"Failed: {jobs[0].label}: {error}")
            self.failed += jobs
            return
        if estimates is None:
            self.passed_over += jobs
            return
        correction = _MARGIN
        for position, job in enumerate(jobs):
            is_begun = bool(job.folder.checkpoints())
            ways = self._ways(job, estimates[position:])
            fitting = [way for way in ways if is_begun or self.time_left.allows(correction * way.seconds + way.warm_up)]
            if not fitting:
                needed = min(correction * way.seconds + way.warm_up for way in ways)
                print(f"Not started: {job.label} needs {duration(needed)}.")
                self.passed_over.append(job)
                continue
            way = fitting[0]
            seconds = self._run(way.job)
            if way.job.execution.compile:
                self._compiled.add(job.spec.method.name)
            if not (is_begun or way.warm_up):
                correction = max(correction, seconds / way.seconds)

    def _ways(self, job: Job, eager_estimates: Sequence[float]) -> list[_Way]:
        """Return the ways to run a job, the better first. The estimates are for it and the rest of its row."""
        eager = _Way(job, eager_estimates[0], warm_up=0)
        if self.compilation is None:
            return [eager]
        speedup, warm_up = self.compilation
        if job.spec.method.name in self._compiled:
            warm_up = 0
        compiled = _Way(job.with_execution(compile=True), eager.seconds / speedup, warm_up)
        row_seconds = sum(eager_estimates)
        return [compiled, eager] if row_seconds / speedup + warm_up < row_seconds else [eager]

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
@click.option("--ends", type=(float, float), required=True, help="Of the slice and the machine, in seconds since 1970.")
@click.option("--compilation", type=(float, float), help="Its speedup and its seconds. It is used where it pays.")
@identity_options
@execution_options
def main(ends: tuple[float, float], compilation: tuple[float, float] | None, **options: Any) -> None:
    keep_freed_memory()
    options = typed_options(options) | {"workers": 1}
    try:
        queue = Queue(choose_device(options.get("device")), TimeLeft(*ends), compilation and Compilation(*compilation))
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
