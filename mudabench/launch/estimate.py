"""A rough time for jobs that have not run, from a few steps of each kind on noise."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from mudabench.data.dataset import Dataset
from mudabench.errors import MudabenchError
from mudabench.inputs.problem import Problem, find_domain, target_of
from mudabench.inputs.synthetic import synthetic_problem
from mudabench.inputs.track import Inputs
from mudabench.methods.base import DeepMethod
from mudabench.methods.registry import find_method
from mudabench.runs.job import Job
from mudabench.training.configs import make_config
from mudabench.training.crashes import explain_crash
from mudabench.training.devices import set_up
from mudabench.training.per_source import build_deep
from mudabench.training.shallow import fit_shallow
from mudabench.training.trainer import Trainer

_SECONDS_PER_PROBE = 0.1
_SHALLOW_ROWS = 800
_SMALL_BATCH = 2  # a pretrained network on a CPU costs seconds a step, in proportion to the batch


def estimate_seconds(jobs: Sequence[Job], datasets: dict[str, Dataset], device: torch.device) -> list[float]:
    """Training and predicting on one worker. Filling the caches, and a method's hooks, are not counted."""
    set_up(device)
    probes: dict[str, Callable[[Job], float]] = {}
    estimates = []
    for job in jobs:
        spec, dataset = job.spec, datasets[job.dataset]
        sources = len(spec.sources) if spec.protocol == "multi-source" else 1
        kind = repr((spec.method, spec.recipe, spec.track, spec.backbone, spec.data, sources))
        if kind not in probes:
            try:
                probes[kind] = (_probe_shallow if job.shallow else _probe_deep)(job, dataset, sources, device)
            except Exception as error:
                raise MudabenchError(explain_crash(error, spec.method.name)) from error
        estimates.append(probes[kind](job))
    return estimates


def _noise(inputs: Inputs, dataset: Dataset, sources: int, rows: int) -> Problem:
    width = inputs.feature_width or dataset.domains[0].train.samples.array(0).shape[1]
    return synthetic_problem(inputs, [range(len(dataset.classes))] * sources, rows=rows, width=width)


def _probe_shallow(job: Job, dataset: Dataset, sources: int, device: torch.device) -> Callable[[Job], float]:
    """Its time grows as some power of the number of rows, which two sizes show."""
    entry = find_method(job.spec.method.name)
    assert not issubclass(entry.method, DeepMethod)
    config, seconds = make_config(entry, job.spec.method.config), []
    for rows in (_SHALLOW_ROWS // 2, _SHALLOW_ROWS // 2, _SHALLOW_ROWS):  # the first pays for imports
        problem = _noise(job.inputs(device), dataset, sources, max(rows, len(dataset.classes)))
        seconds.append(fit_shallow(entry.method(config, problem.context), problem, seed=0).seconds)
    power = min(max(math.log2(seconds[2] / seconds[1]), 0.5), 3)

    def estimate(each: Job) -> float:
        domains = [target_of(each.spec, dataset), *(find_domain(dataset, source.name) for source in each.spec.sources)]
        return float(
            seconds[2] * (sum(len(d.train.samples) for d in domains) / (_SHALLOW_ROWS * (sources + 1))) ** power
        )

    return estimate


def _probe_deep(job: Job, dataset: Dataset, sources: int, device: torch.device) -> Callable[[Job], float]:
    spec, entry = job.spec, find_method(job.spec.method.name)
    assert issubclass(entry.method, DeepMethod)
    config, recipe = make_config(entry, spec.method.config), spec.recipe
    if device.type == "cpu" and job.fine_tunes:
        recipe = recipe.model_copy(update={"batch_size": _SMALL_BATCH})
    target = target_of(spec, dataset).train.samples
    problem = _noise(replace(job.inputs(device), recipe=recipe), dataset, sources, recipe.batch_size)

    # A schedule may depend on the target's size, so the numbers of steps come from the true one.
    true_context = replace(problem.context, target_size=len(target), batch_size=spec.recipe.batch_size)
    true_steps = [phase.steps for phase in build_deep(entry.method, config, true_context).phases() if phase.steps]
    trainer = Trainer(entry.method, config, problem, recipe, seed=0, precision=spec.precision)
    per_step: dict[tuple[object, ...], float] = {}
    start, training = 0, 0.0
    for phase, steps in zip(trainer.phases, true_steps, strict=False):

        def step(start: int = start) -> None:
            trainer.history.steps = start
            trainer.step()

        if (updates := tuple(repr(update.loss)[:80] for update in phase.updates)) not in per_step:
            trainer.enter_phase_at(start)
            per_step[updates] = _seconds_per_call(step, device)
        start, training = start + phase.steps, training + steps * per_step[updates]
    x = next(problem.batches(problem.scored))
    with trainer.predicting():
        per_image = _seconds_per_call(lambda: trainer.method.predict(x), device) / len(x)
    training *= spec.recipe.batch_size / recipe.batch_size
    return lambda each: (
        training + per_image * spec.recipe.eval_points * len(target_of(each.spec, dataset).scored.samples)
    )


def _seconds_per_call(call: Callable[[], object], device: torch.device) -> float:
    def now() -> float:
        torch.get_device_module(device).synchronize()
        return time.perf_counter()

    call()  # warms up
    started, calls = now(), 0
    while not calls or now() - started < _SECONDS_PER_PROBE:
        call()
        calls += 1
    return (now() - started) / calls
