"""The Python calls behind `run`, `sweep` and `status`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mudabench.core.errors import UsageError, unknown_name
from mudabench.core.names import Precision, Protocol, Setting, Shift, Track
from mudabench.execution.job import Execution, Job
from mudabench.execution.tensorboard import require_tensorboard
from mudabench.launch.estimate import estimate_seconds
from mudabench.launch.launching import Launcher, launch, shard_of
from mudabench.launch.progress import ProgressDisplay
from mudabench.launch.slurm_options import require_slurm
from mudabench.planning.plan import make_plan
from mudabench.planning.request import Request
from mudabench.planning.suites import load_suite
from mudabench.report.frame import results_frame
from mudabench.store.status import folder_states, state_row, states_frame
from mudabench.store.stored_run import StoredRun
from mudabench.training.devices import choose_device

# These belong to one call. In a file, they would act each time that it is used.
_NOT_IN_SUITES = {"dry_run", "force", "quiet", "results_dir"}


def run(
    *,
    protocol: Protocol,
    method: str | Sequence[str],
    dataset: str | Path = "digits-mini",
    data_dir: str | Path | None = None,
    target: str | Sequence[str] = (),
    sources: str | Sequence[str] = (),
    shift: Shift = "none",
    label_shift: str = "none",
    search: int | None = None,
    track: Track | None = None,
    backbone: str | Path | None = None,
    seeds: int | None = None,
    seed: int | None = None,
    steps: int | None = None,
    settings: Mapping[str, Setting | Sequence[Setting]] | None = None,
    plugins: Sequence[str | Path] = (),
    skip_bad_images: bool = False,
    device: str | None = None,
    precision: Precision | None = None,
    compile: bool = False,
    workers: int = 1,
    save_model: bool = False,
    save_embeddings: bool = False,
    checkpoint_every: float = 60,
    results_dir: str | Path = "results",
    force: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
    tensorboard: str | Path | None = None,
    debug: bool = False,
) -> pd.DataFrame:
    """Run what is not stored yet, and return a row per run and selection rule. Options are those of `mudabench run`.

    A failed run raises nothing: its row has a `status` other than "done". With `dry_run` nothing trains, and the rows
    are those of `status`, with an estimate in `seconds`.
    """
    request = {
        "protocol": protocol,
        "method": method,
        "dataset": dataset,
        "target": target,
        "sources": sources,
        "shift": shift,
        "label_shift": label_shift,
        "search": search,
        "track": track,
        "backbone": backbone,
        "seeds": seeds,
        "seed": seed,
        "steps": steps,
        "settings": settings,
    }
    execution = {
        "data_dir": data_dir,
        "skip_bad_images": skip_bad_images,
        "plugins": plugins,
        "device": device,
        "precision": precision,
        "compile": compile,
        "workers": workers,
        "save_model": save_model,
        "save_embeddings": save_embeddings,
        "checkpoint_every": checkpoint_every,
        "results_dir": results_dir,
        "force": force,
        "dry_run": dry_run,
        "quiet": quiet,
        "tensorboard": tensorboard,
        "debug": debug,
    }
    return _carry_out([Request.parse(request)], Execution.parse(execution))


def sweep(
    suite: str | Path,
    *,
    launcher: Launcher = "local",
    slurm: Mapping[str, str | int] | None = None,
    shard: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """`run` for all rows of a suite. `options` are `run`'s and override the suite's; `slurm` holds sbatch options."""
    requests, execution = _from_suite(suite, options)
    if launcher not in ("local", "slurm"):
        raise unknown_name("launcher", launcher, ("local", "slurm"))
    if launcher == "local" and slurm:
        raise UsageError("--slurm options need --launcher slurm.")
    if launcher == "slurm" and not execution.dry_run:
        require_slurm(slurm or {})
    return _carry_out(requests, execution, launcher, slurm, shard)


def status(suite: str | Path | None = None, **options: Any) -> pd.DataFrame:
    """A row per run with its `state` (done, running, failed or missing) and the `reason`.

    With a suite, and the options that `sweep` was given, these are the suite's runs. Without, all in `results_dir`.
    """
    if suite is None:
        return folder_states(Execution.parse(_split(options)[1]).results_dir)
    requests, execution = _from_suite(suite, options)
    device = choose_device(execution.device, here=False)
    return _states(make_plan(requests, execution, device).jobs)


def _split(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Those of a request, and those of its execution."""
    request = {name: value for name, value in options.items() if name in Request.model_fields}
    return request, {name: value for name, value in options.items() if name not in request}


def _from_suite(suite: str | Path, options: Mapping[str, Any]) -> tuple[Sequence[Request], Execution]:
    overrides, given = _split(options)
    loaded = load_suite(suite, overrides, general=Execution.model_fields.keys() - _NOT_IN_SUITES)
    Execution.parse(loaded.general, where=f"{suite}: ")
    return loaded.requests, Execution.parse(loaded.general | {n: v for n, v in given.items() if v is not None})


def _carry_out(
    requests: Sequence[Request],
    execution: Execution,
    launcher: Launcher = "local",
    slurm: Mapping[str, str | int] | None = None,
    shard: str | None = None,
) -> pd.DataFrame:
    device = choose_device(execution.device, here=launcher == "local")
    if execution.results_dir.exists() and not execution.results_dir.is_dir():
        raise UsageError(f"{execution.results_dir} is a file. Give a folder as --results-dir.")
    if execution.tensorboard is not None:
        require_tensorboard(execution.tensorboard)
    if execution.debug:  # a debugger needs this terminal, and the method's own lines
        if launcher != "local":
            raise UsageError("--debug runs in this process. Leave out --launcher slurm.")
        execution = execution.model_copy(update={"workers": 1, "compile": False})
    plan = make_plan(requests, execution, device)
    if shard is not None:
        plan.jobs = shard_of(plan.jobs, shard)
    with ProgressDisplay(quiet=execution.quiet, bars=not execution.debug) as display:
        for dataset in plan.datasets.values() if not execution.quiet else ():
            display.say(f"{dataset.name}: {dataset.summary}")
        for warning in plan.warnings:
            display.say(f"Warning: {warning}")
        if not execution.dry_run:
            records = launch(plan, execution, device, display, launcher, slurm)
            folders = (job.folder for job in plan.jobs)
            return results_frame(StoredRun(r, str(f.path), f) for r, f in zip(records, folders, strict=True))
    pending = [job for job in plan.jobs if job.needs_running()]
    here = device if launcher == "local" else choose_device(None)
    seconds = dict(zip((job.run_id for job in pending), estimate_seconds(pending, plan.datasets, here), strict=True))
    return _states(plan.jobs).assign(seconds=[seconds.get(job.run_id, 0.0) for job in plan.jobs])


def _states(jobs: Sequence[Job]) -> pd.DataFrame:
    return states_frame(state_row(job.spec, job.seed, job.description, *job.state()) for job in jobs)
