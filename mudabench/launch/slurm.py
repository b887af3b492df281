"""Running jobs as a Slurm job array, through submitit."""

import shutil
import subprocess
import time
from collections.abc import Mapping, Sequence
from typing import Any

from mudabench.allocator import keep_freed_memory
from mudabench.errors import MudabenchError, UsageError
from mudabench.launch.local import Outcomes, record_death
from mudabench.launch.progress import ProgressDisplay
from mudabench.runs.execute import execute
from mudabench.runs.job import Job
from mudabench.store.record import RunRecord

_LARGEST_ARRAY = 1000  # Slurm's default MaxArraySize is 1001
_MOST_TIMEOUTS = 100
_LONGEST_POLL_SECONDS = 30


class ArrayTask:
    """What a node runs. On pre-emption or shortly before the time limit, submitit calls `checkpoint` and requeues."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def __call__(self) -> RunRecord:
        keep_freed_memory()
        while (record := execute(self.job, {})) is None:
            self.job = self.job.with_execution(force=False)
            time.sleep(5)
        return record

    def checkpoint(self) -> Any:
        """The trainer's last checkpoint is already on disk, and the requeued task must not throw it away."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(ArrayTask(self.job.with_execution(force=False)))


def require_slurm() -> None:
    try:
        import submitit  # noqa: F401
    except ImportError as error:
        raise UsageError("--launcher slurm needs submitit. Install it with: pip install submitit") from error
    if not all(map(shutil.which, ("sbatch", "srun", "squeue"))):
        raise UsageError("Slurm's commands are not on the PATH. Run this on a login node, or use --launcher local.")


def run_on_slurm(jobs: Sequence[Job], options: Mapping[str, str | int], display: ProgressDisplay) -> Outcomes:
    """Submit an array task per job and wait. Ending this command leaves the tasks running."""
    import submitit
    from submitit.core.utils import FailedJobError

    execution = jobs[0].execution
    logs = execution.results_dir.resolve() / "slurm"
    # -P keeps the working folder off the import path.
    python = f"{submitit.SlurmExecutor(logs).python} -P"
    executor = submitit.SlurmExecutor(logs, max_num_timeout=_MOST_TIMEOUTS, python=python)
    executor.update_parameters(**_parameters(options, gpu=(execution.device or "").startswith("cuda")))

    waiting: dict[str, tuple[Job, Any]] = {}
    for start in range(0, len(jobs), _LARGEST_ARRAY):
        chunk = jobs[start : start + _LARGEST_ARRAY]
        try:
            tasks = executor.submit_array([ArrayTask(job) for job in chunk])
        except FailedJobError as error:
            raise MudabenchError(f"Slurm refused the job: {str(error).strip()}\nCheck the --slurm options.") from error
        waiting |= {task.job_id: (job, task) for job, task in zip(chunk, tasks, strict=True)}
        display.say(f"Submitted Slurm job {tasks[0].job_id.partition('_')[0]}; its logs are in {logs}.")

    pause = 1.0
    while waiting:
        time.sleep(pause := min(pause * 1.2, _LONGEST_POLL_SECONDS))
        queued = _queued()
        for task_id in [] if queued is None else [task_id for task_id in waiting if task_id not in queued]:
            job, task = waiting[task_id]
            cause = f"Slurm task {task_id} ended without a result; see {task.paths.stderr}"
            if record := _returned(task) or record_death(job, cause):
                del waiting[task_id]
                yield job, record


def _parameters(options: Mapping[str, str | int], *, gpu: bool) -> dict[str, Any]:
    """Any sbatch option passes through, and wins over the one that submitit would write."""
    given = {name.lstrip("-").replace("-", "_"): value for name, value in options.items()}
    parameters: dict[str, Any] = {
        "job_name": "mudabench",
        "time": 240,  # submitit does sums with this one, so a user's "4:00:00" goes among the additional options
        "array_parallelism": int(given.pop("array_parallelism", 256)),
    }
    reserves_gpu = "gpu" in str(given.get("gres", "")) or any(name.startswith("gpus") for name in given)
    if reserves_gpu and not gpu:
        raise UsageError("The --slurm options reserve a GPU, but the runs would train on the CPU. Add --device cuda.")
    if gpu and not reserves_gpu:
        given.setdefault("gres", "gpu:1")
    return parameters | {"additional_parameters": {"requeue": True} | given}


def _queued() -> set[str] | None:
    """The tasks that Slurm still holds, or None if it did not answer. Not all clusters have sacct; all have squeue."""
    listing = subprocess.run(
        ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"], capture_output=True, text=True
    )
    return set(listing.stdout.split()) if listing.returncode == 0 else None


def _returned(task: Any) -> RunRecord | None:
    from submitit.core.utils import pickle_load

    if not task.paths.result_pickle.exists():
        return None
    outcome, value = pickle_load(task.paths.result_pickle)
    return value if outcome == "success" else None
