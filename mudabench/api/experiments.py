"""The Python calls behind `run`, `sweep` and `status`."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Unpack

import pandas as pd
import torch

from mudabench.analysis.ranking.frame import results_frame
from mudabench.core.errors import UsageError, unknown_name
from mudabench.core.names import Precision, Protocol, Setting, Track
from mudabench.core.terminal import fold_warnings
from mudabench.data.cache import temporary_cache
from mudabench.data.in_memory import AS_FILES, DataArgument, DataSettings, InMemory, name_or_data
from mudabench.execution.job import Execution, Job
from mudabench.execution.tensorboard import require_tensorboard
from mudabench.interface.registry import MethodClass, find_methods, plugin_of
from mudabench.launch.estimate import estimate_seconds
from mudabench.launch.launching import Launcher, launch, shard_of, warn_of_collapse
from mudabench.launch.progress import ProgressDisplay
from mudabench.launch.slurm_options import require_slurm
from mudabench.planning.plan import make_plan
from mudabench.planning.request import Request
from mudabench.planning.suites import load_suite
from mudabench.protocols.conditions import ConditionOptions
from mudabench.store.status import folder_states, state_row, states_frame
from mudabench.store.stored_run import StoredRun
from mudabench.training.devices import choose_device

# A suite may not set these, since they would then apply every time that it is run.
_NOT_IN_SUITES = {"dry_run", "force", "quiet", "results_dir"}


def run(
    *,
    protocol: Protocol,
    method: str | MethodClass | Sequence[str | MethodClass] | None = None,
    dataset: DataArgument = "digits-mini",
    data_dir: str | Path | None = None,
    data_settings: DataSettings = None,
    target: str | Sequence[str] = (),
    sources: str | Sequence[str] = (),
    search: int | None = None,
    track: Track | None = None,
    backbone: str | Path | None = None,
    seeds: int | None = None,
    seed: int | Sequence[int] | None = None,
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
    **conditions: Unpack[ConditionOptions],
) -> pd.DataFrame:
    """Run what is not stored yet, and return a row per run and selection rule. A failed run shows in its `status`.

    protocol: how the sources are used. "ceiling" learns from the target's own labels, by default with source-only.
    method: a name or a class, or a list of these. A class with no `@register` goes by its own name, in lower case.
    dataset: a benchmark's name, a folder, `{"north": (x, y), "south": (x, y), "new": x}`, or one DataFrame with the
        columns `domain` and `label`. Data in memory needs `workers=1`.
    data_dir: where the benchmarks are kept.
    data_settings: for data in memory, what a `dataset.toml` would hold, such as `{"columns": {"ignore": ["ward"]}}`.
    target, sources: domains. By default each is the target in turn, and all the others are its sources.
    conditions: `shift="overlap"` or `"disjoint"`, and `label_shift="tail"`, `"half"` or `"dirichlet-ALPHA"`.
        `unknown=N` removes the last N classes from every source. `source_count=K`, or `"K:DRAW"`, keeps K of a task's
        sources. `label_noise=SHARE` gives that share of the first source's samples another class.
    track, backbone: "full" trains the network, and "frozen" takes its cached features.
    seeds, seed: how many seeds, 3 by default, or which ones.
    steps: the number of training steps.
    settings: values for a method or the recipe. A list of values makes a grid.
    search: the number of trials in a search of the settings.
    plugins: files, folders or modules to load first. One that was edited since the last call is loaded again.
    skip_bad_images: leave out unreadable images, and do not stop.
    device, precision, compile, workers: where and how to train, and in how many processes.
    save_model, save_embeddings: keep the model for `predict`, and features for t-SNE.
    checkpoint_every: the seconds between the saves from which a run resumes.
    results_dir, force: where runs are stored, and whether to redo those that are.
    dry_run: train nothing, and return the rows of `status` with an estimate in `seconds`.
    quiet, tensorboard, debug: hide the progress; a folder for live curves; show tracebacks and allow breakpoints.

    >>> mudabench.run(protocol="source-combine", method=["bn-only", "dan"], settings={"weight": [0.1, 1]}, seeds=2)
    """
    options = dict(locals())  # so far only the arguments
    options["dataset"] = name_or_data(dataset, options.pop("data_settings")) if dataset is not None else None
    request, given = _split(options.pop("conditions") | options)
    request, execution = _name_classes(request, Execution.parse(given))
    return _carry_out([Request.parse(request)], execution)


def sweep(
    suite: str | Path,
    *,
    launcher: Launcher = "local",
    slurm: Mapping[str, str | int] | None = None,
    shard: str | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Do what `run` does for all the rows of a suite.

    suite: a shipped suite's name, or a TOML file.
    launcher, slurm: "slurm" submits the runs, with these sbatch options.
    shard: "I/N" runs only the I-th of N equal parts.
    options: those of `run`. They override the suite's.

    >>> mudabench.sweep("leaderboard-digits-mini", seeds=1, workers=2)
    """
    requests, execution = from_suite(suite, options, launcher)
    if launcher not in ("local", "slurm"):
        raise unknown_name("launcher", launcher, ("local", "slurm"))
    if launcher == "local" and slurm:
        raise UsageError("--slurm options need --launcher slurm.")
    if launcher == "slurm" and not execution.dry_run:
        require_slurm(slurm or {})
    return _carry_out(requests, execution, launcher, slurm, shard)


def status(suite: str | Path | None = None, **options: Any) -> pd.DataFrame:
    """Return a row for each run, with its `state` (done, running, failed or missing) and the `reason`.

    suite, options: the same as were given to `sweep`. With no suite, all runs in `results_dir` are listed.

    >>> mudabench.status("leaderboard-digits-mini", seeds=1).state.value_counts()
    """
    if suite is None:
        return folder_states(Execution.parse(_split(options)[1]).results_dir)
    requests, execution = from_suite(suite, options)
    device = choose_device(execution.device, here=False)
    return _states(make_plan(requests, execution, device).jobs)


def _split(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the options that belong to a request, and those that belong to its execution."""
    known = [*Request.model_fields, *Execution.model_fields]
    if unknown := [name for name in options if name not in known]:
        raise unknown_name("option", unknown[0], known)
    request = {name: value for name, value in options.items() if name in Request.model_fields}
    if request.get("dataset") is not None:
        request["dataset"] = name_or_data(request["dataset"])
    return request, {name: value for name, value in options.items() if name not in request}


def _name_classes(
    request: dict[str, Any], execution: Execution, launcher: Launcher = "local"
) -> tuple[dict[str, Any], Execution]:
    """Put names in place of classes, and their files among the plug-ins, for workers and for the stored command."""
    given = request.get("method")
    if given is None or isinstance(given, str):
        return request, execution
    methods = list(given) if isinstance(given, Iterable) else [given]
    if all(isinstance(method, str) for method in methods):
        return request | {"method": methods}, execution
    entries = find_methods(methods, execution.plugins)
    plugins = list(execution.plugins)
    for method, entry in zip(methods, entries, strict=True):
        if entry.unregistered and ((execution.workers > 1 and not execution.debug) or launcher != "local"):
            raise UsageError(
                f"Other processes cannot find {entry.method.__name__}. "
                f'Put it in a file of its own, under @register("{entry.name}"), or run with one local worker.'
            )
        if not isinstance(method, str) and (plugin := plugin_of(entry)) and plugin not in plugins:
            plugins.append(plugin)
    names = [entry.name for entry in entries]
    return request | {"method": names}, execution.model_copy(update={"plugins": tuple(plugins)})


def from_suite(
    suite: str | Path, options: Mapping[str, Any], launcher: Launcher = "local"
) -> tuple[Sequence[Request], Execution]:
    """Return a suite's requests and their execution, with `options` in place of the suite's own."""
    overrides, given = _split(options)
    given = {name: value for name, value in given.items() if value is not None}
    asked = Execution.parse(given)
    overrides, with_classes = _name_classes(overrides, asked, launcher)
    loaded = load_suite(suite, overrides, general=Execution.model_fields.keys() - _NOT_IN_SUITES)
    Execution.parse(loaded.general, where=f"{suite}: ")
    execution = Execution.parse(loaded.general | given)
    plugins = (*execution.plugins, *with_classes.plugins[len(asked.plugins) :])
    return loaded.requests, execution.model_copy(update={"plugins": plugins})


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
    in_memory = any(isinstance(request.dataset, InMemory) for request in requests)
    if in_memory and (execution.workers > 1 or launcher != "local"):
        raise UsageError(f"Other processes cannot read data in memory. Run with one local worker, or {AS_FILES}.")
    with temporary_cache() if in_memory else nullcontext():
        return _plan_and_launch(requests, execution, device, launcher, slurm, shard)


def _plan_and_launch(
    requests: Sequence[Request],
    execution: Execution,
    device: torch.device,
    launcher: Launcher,
    slurm: Mapping[str, str | int] | None,
    shard: str | None,
) -> pd.DataFrame:
    plan = make_plan(requests, execution, device, here=launcher == "local")
    if shard is not None:
        plan.jobs = shard_of(plan.jobs, shard)
    with ProgressDisplay(quiet=execution.quiet, bars=not execution.debug) as display:
        for dataset in plan.datasets.values():
            if not execution.quiet:  # a summary reads the data
                display.say(f"{dataset.name}: {dataset.summary}")
        domains = [domain.name for dataset in plan.datasets.values() for domain in dataset.domains]
        for warning in fold_warnings(plan.warnings, domains):
            display.say(f"Warning: {warning}")
        for hint in plan.hints:
            display.say(hint)
        if not execution.dry_run:
            records = launch(plan, execution, device, display, launcher, slurm)
            warn_of_collapse(plan.jobs, records, display)
            folders = (job.folder for job in plan.jobs)
            return results_frame(StoredRun(r, str(f.path), f) for r, f in zip(records, folders, strict=True))
    pending = [job for job in plan.jobs if job.needs_running()]
    here = device if launcher == "local" else choose_device(None)
    seconds = dict(zip((job.run_id for job in pending), estimate_seconds(pending, plan.datasets, here), strict=True))
    return _states(plan.jobs).assign(seconds=[seconds.get(job.run_id, 0.0) for job in plan.jobs])


def _states(jobs: Sequence[Job]) -> pd.DataFrame:
    return states_frame(state_row(job.spec, job.seed, job.description, *job.state()) for job in jobs)
