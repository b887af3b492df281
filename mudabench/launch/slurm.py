"""Running jobs as a Slurm job array, through submitit."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from mudabench.core.allocator import keep_freed_memory
from mudabench.core.errors import MudabenchError
from mudabench.core.files import atomic_path, require_locks
from mudabench.data.cache import cache_dir
from mudabench.data.dataset import Dataset
from mudabench.execution.execute import execute
from mudabench.execution.job import Job
from mudabench.launch.caches import are_filled, fill_caches, one_per_cache
from mudabench.launch.local import Outcomes, record_death
from mudabench.launch.progress import ProgressDisplay
from mudabench.launch.slurm_options import SlurmOptions, parameters
from mudabench.plugins.loading import load_plugins
from mudabench.store.record import RunRecord
from mudabench.training.devices import choose_device

_LARGEST_ARRAY = 1000  # Slurm's default MaxArraySize is 1001
_MOST_TIMEOUTS = 100
_FIRST_POLL_SECONDS = 1.0
_LONGEST_POLL_SECONDS = 30
_MOST_UNANSWERED_POLLS = 12  # A busy controller misses a few.


class ArrayTask:
    """The task that a node runs. On pre-emption or near the time limit, submitit calls `checkpoint` and requeues it."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def __call__(self) -> RunRecord:
        _set_up_node(self.job)
        while (record := execute(self.job, {})) is None:
            self.job = self.job.with_execution(force=False)
            time.sleep(5)
        return record

    def checkpoint(self) -> Any:
        """Return the task to requeue. It drops --force, so that it resumes from the trainer's last checkpoint."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(ArrayTask(self.job.with_execution(force=False)))


def _set_up_node(job: Job) -> None:
    keep_freed_memory()
    _require_locks(job)
    if (cpus := os.environ.get("SLURM_CPUS_PER_TASK")) and "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(int(cpus))


def _require_locks(job: Job) -> None:
    """Refuse a file system without working locks.

    There, a pre-empted task would leave a lock file that its successor waits on for ever.
    """
    require_locks(job.execution.results_dir, "Give a --results-dir on another file system.")
    require_locks(cache_dir(), "Set MUDABENCH_CACHE to a folder on another file system.")


def _fill_caches_on_node(jobs: Sequence[Job]) -> None:
    _set_up_node(jobs[0])
    load_plugins(jobs[0].execution.plugins)
    fill_caches(jobs, {}, choose_device(jobs[0].execution.device), ProgressDisplay(quiet=False))


def run_on_slurm(
    jobs: Sequence[Job], datasets: dict[str, Dataset], options: SlurmOptions, display: ProgressDisplay
) -> Outcomes:
    """Submit an array task per job that has none in the queue, and wait. Ending this command leaves them running."""
    _require_locks(jobs[0])
    queue = _Queue(jobs[0], options, display)
    with queue.submission_lock():
        queued = queue.queued()
        last_tasks = {queue.task_of(job): job for job in jobs}
        earlier = {task: job for task, job in last_tasks.items() if task in queued}
        if earlier:
            display.say(f"{len(earlier)} of the runs are already in Slurm's queue. Waiting for those.")
        taken = {job.run_id for job in earlier.values()}
        waiting = queue.submit([job for job in jobs if job.run_id not in taken], datasets)

    while waiting or earlier:
        queued = queue.queued(after_a_pause=True)
        for task in waiting.keys() - queued:
            if record := queue.outcome(task, waiting[task]):
                yield waiting.pop(task), record
        # This loop comes last, since `queued` lacks the tasks that it submits.
        for task in earlier.keys() - queued:
            job = earlier.pop(task).with_execution(force=False)
            if not job.needs_running():
                yield job, job.folder.record()
            else:  # The task was cancelled or crashed, or was not asked to save a model.
                with queue.submission_lock():
                    waiting |= queue.submit([job], datasets)


class _Queue:
    """Slurm's queue, as seen from one results folder."""

    def __init__(self, job: Job, options: SlurmOptions, display: ProgressDisplay) -> None:
        self._logs = job.execution.results_dir.resolve() / "slurm"
        self._display = display
        self._pause = _FIRST_POLL_SECONDS
        self._parameters = parameters(options, gpu=(job.execution.device or "").startswith("cuda"))

    @contextmanager
    def submission_lock(self) -> Iterator[None]:
        """Hold a lock while submitting, so that two commands do not both find a run missing from the queue."""
        self._logs.mkdir(parents=True, exist_ok=True)
        with FileLock(self._logs / "submitting.lock"):
            yield

    def task_of(self, job: Job) -> str:
        """Return the id of the last task that was submitted for a job, or "" if there was none."""
        note = self._note(job)
        return note.read_text(encoding="utf-8") if note.is_file() else ""

    def submit(self, jobs: Sequence[Job], datasets: dict[str, Dataset]) -> dict[str, Job]:
        """Submit the jobs, after one that fills the cache if that is needed. Return them by their tasks' ids."""
        from submitit.core.utils import FailedJobError

        waiting: dict[str, Job] = {}
        try:
            after = None
            if not are_filled(jobs, datasets):
                after = self._executor().submit(_fill_caches_on_node, one_per_cache(jobs)).job_id
                self._display.say(f"Submitted Slurm job {after}, which fills the cache before the runs start.")
            for start in range(0, len(jobs), _LARGEST_ARRAY):
                chunk = jobs[start : start + _LARGEST_ARRAY]
                tasks = self._executor(after).submit_array([ArrayTask(job) for job in chunk])
                for job, task in zip(chunk, tasks, strict=True):
                    waiting[task.job_id] = job
                    with atomic_path(self._note(job)) as scratch:
                        scratch.write_text(task.job_id, encoding="utf-8")
                self._display.say(
                    f"Submitted Slurm job {tasks[0].job_id.partition('_')[0]}; its logs are in {self._logs}."
                )
        except FailedJobError as error:
            raise MudabenchError(f"Slurm refused the job: {str(error).strip()}\nCheck the --slurm options.") from error
        return waiting

    def queued(self, *, after_a_pause: bool = False) -> set[str]:
        """Return the ids of the tasks that are waiting or running. It asks squeue, as some clusters lack sacct."""
        for attempt in range(_MOST_UNANSWERED_POLLS):
            if attempt or after_a_pause:
                time.sleep(self._pause)
                self._pause = min(self._pause * 1.2, _LONGEST_POLL_SECONDS)
            listing = subprocess.run(
                ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"], capture_output=True, text=True
            )
            if listing.returncode == 0:
                return set(listing.stdout.split())
        raise MudabenchError(
            f"squeue failed {_MOST_UNANSWERED_POLLS} times in a row: {listing.stderr.strip()}\n"
            "Submitted tasks go on. Repeat the command when squeue answers."
        )

    def outcome(self, task: str, job: Job) -> RunRecord | None:
        """Return the record of a task that has left the queue, or None if another process now has its run."""
        from submitit.core.utils import JobPaths, pickle_load

        paths = JobPaths(self._logs, job_id=task, task_id=0)
        if paths.result_pickle.exists():
            status, value = pickle_load(paths.result_pickle)
            if status == "success":
                return RunRecord.model_validate(value)
        return record_death(job, f"Slurm task {task} ended without a result; see {paths.stderr}")

    def _executor(self, after: str | None = None) -> Any:
        """Return a submitit executor, whose tasks wait for the Slurm job `after` if one is given."""
        import submitit

        # -P keeps the working folder off the import path.
        python = f"{submitit.SlurmExecutor(self._logs).python} -P"
        executor = submitit.SlurmExecutor(self._logs, max_num_timeout=_MOST_TIMEOUTS, python=python)
        extra = dict(self._parameters["additional_parameters"])
        if after:
            # The tasks start however that job ends, since a run fills what is still missing or says why it cannot.
            # This may replace the user's own dependency, which that job has already waited for.
            extra["dependency"] = f"afterany:{after}"
        executor.update_parameters(**self._parameters | {"additional_parameters": extra})
        return executor

    def _note(self, job: Job) -> Path:
        """Return the file that holds the id of a job's last task."""
        return self._logs / "tasks" / job.run_id
