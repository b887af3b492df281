"""Turning the `--slurm` options into the parameters that submitit writes into the batch script."""

import re
import shutil
import subprocess
from collections.abc import Mapping
from typing import Any

from mudabench.core.errors import UsageError

SlurmOptions = Mapping[str, str | int]

_CPUS = 4
_MINUTES = 240
_TASKS_AT_ONCE = 256
_SET_BY_US = ("array", "output", "error", "signal", "wrap")


def require_slurm(options: SlurmOptions) -> None:
    """Refuse bad options, and a machine that lacks submitit or Slurm's commands."""
    _checked(options)
    try:
        import submitit  # noqa: F401
    except ImportError as error:
        raise UsageError("--launcher slurm needs submitit. Install it with: pip install submitit") from error
    if not all(map(shutil.which, ("sbatch", "srun", "squeue"))):
        raise UsageError("Slurm's commands are not on the PATH. Run this on a login node, or use --launcher local.")


def _checked(options: SlurmOptions) -> dict[str, str | int]:
    """Validate the options, and return them under submitit's spelling of their names.

    A value may hold no line break, since the text after it would run as a command of the script.
    """
    given = {name.strip().lstrip("-").replace("-", "_"): value for name, value in options.items()}
    for name, value in given.items():
        if not re.fullmatch(r"[a-z][a-z0-9_]+", name):
            raise UsageError(f"--slurm takes the long name of an sbatch option, such as partition, not {name!r}.")
        if name in _SET_BY_US:
            raise UsageError(f"--slurm cannot set {name}, which the runs rely on.")
        if not (str(value).isprintable() and str(value).strip()):
            raise UsageError(f"--slurm {name} must be one line of text, not {value!r}.")
        if name in ("array_parallelism", "cpus_per_task") and not re.fullmatch(r"0*[1-9][0-9]{0,8}", str(value)):
            raise UsageError(f"--slurm {name} must be a whole number from 1, not {value!r}.")
    return given


def parameters(options: SlurmOptions, *, gpu: bool) -> dict[str, Any]:
    """Return submitit's parameters. Any sbatch option passes through, and overrides the one that submitit writes."""
    given = _checked(options)
    reserves_gpu = "gpu" in str(given.get("gres", "")) or any(name.startswith("gpus") for name in given)
    if reserves_gpu and not gpu:
        raise UsageError("The --slurm options reserve a GPU, but the runs would train on the CPU. Add --device cuda.")
    if gpu and not reserves_gpu:
        given.setdefault("gres", "gpu:1")
    if not given.keys() & {"cpus_per_task", "cpus_per_gpu"}:
        given["cpus_per_task"] = min(_CPUS, _most_cpus(given.get("partition")))
    return {
        "job_name": "mudabench",
        "time": _MINUTES,  # submitit needs a number here, so a user's "4:00:00" goes among the additional options.
        "array_parallelism": int(given.pop("array_parallelism", _TASKS_AT_ONCE)),
        # In Slurm 22.05 and 23.02, srun does not take this number over from sbatch.
        "setup": ['if [ -n "$SLURM_CPUS_PER_TASK" ]; then export SRUN_CPUS_PER_TASK=$SLURM_CPUS_PER_TASK; fi'],
        "additional_parameters": {"requeue": True} | given,
    }


def _most_cpus(partition: object) -> int:
    """Return the most CPUs that any node has. Slurm refuses a task that asks for more."""
    command = ["sinfo", "--noheader", "--exact", "--format=%c"]
    if partition:
        command.append(f"--partition={partition}")
    listing = subprocess.run(command, capture_output=True, text=True).stdout if shutil.which("sinfo") else ""
    return max(map(int, re.findall(r"\d+", listing)), default=_CPUS)
