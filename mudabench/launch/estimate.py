"""Estimating how long jobs will take, by timing a few steps of each kind on noise."""

import math
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial

import torch

from mudabench.checking.synthetic import synthetic_problem
from mudabench.core.errors import MudabenchError
from mudabench.core.names import CEILING
from mudabench.data.dataset import Dataset
from mudabench.execution.job import Job
from mudabench.interface.base import DeepMethod
from mudabench.interface.pixel_method import PixelMethod
from mudabench.interface.registry import find_method
from mudabench.modalities.folds import fold_rows
from mudabench.modalities.inputs import Inputs
from mudabench.modalities.problem import Problem, find_domain, target_of
from mudabench.modalities.true_fp32 import true_fp32
from mudabench.store.spec import Recipe, RunSpec
from mudabench.training.configs import make_config
from mudabench.training.crashes import explain_crash
from mudabench.training.devices import set_up
from mudabench.training.per_source import build_deep
from mudabench.training.shallow import fit_shallow
from mudabench.training.trainer import Trainer

_SECONDS_PER_PROBE = 0.1
_SECONDS_PER_GPU_PROBE = 0.5
_SHALLOW_ROWS = 800
_PIXEL_ROWS = 20  # They have two classes. Hundreds of images would take minutes.
_SMALL_BATCH = 2  # On a CPU, a pretrained network costs seconds a step, in proportion to the batch.

Estimate = Callable[[Job], float]


@true_fp32()
def estimate_seconds(jobs: Sequence[Job], datasets: dict[str, Dataset], device: torch.device) -> list[float]:
    """Return each job's time to train and predict on one worker. Filling caches and running hooks are not counted."""
    set_up(device)
    probes: dict[Hashable, Estimate] = {}
    estimates = []
    for job in jobs:
        spec = job.spec
        dataset = datasets[job.dataset]
        sources = len(spec.sources) if spec.protocol == "multi-source" else 1
        try:
            kind = _kind_of_work(spec), sources
            if kind not in probes:
                make_probe = _probe_shallow if job.shallow else _DeepProbe
                probes[kind] = make_probe(job, dataset, sources, device)
            folds = len(fold_rows(target_of(spec, dataset))) if spec.protocol == CEILING else 1
            estimates.append(folds * probes[kind](job))
        except Exception as error:
            raise MudabenchError(explain_crash(error, spec.method.name, spec)) from error
    return estimates


def _kind_of_work(spec: RunSpec) -> Hashable:
    """Return a key that is equal for runs whose steps cost the same, however many steps they take.

    A real-valued setting, such as a weight or a rate, changes what is computed and not how much, unless it is 0.
    """
    settings = (*spec.method.config.items(), *spec.recipe.model_dump(exclude={"steps", "eval_points"}).items())
    costly = tuple((name, value != 0 if isinstance(value, float) else value) for name, value in settings)
    return spec.method.name, costly, spec.track, spec.backbone, spec.data, spec.precision


def _noise(inputs: Inputs, dataset: Dataset, sources: int, rows: int) -> Problem:
    shape = dataset.domains[0].train.samples.shape
    return synthetic_problem(inputs, [range(len(dataset.classes))] * sources, rows=rows, shape=shape)


def _probe_shallow(job: Job, dataset: Dataset, sources: int, device: torch.device) -> Estimate:
    """Time a shallow method on noise, and return a function that estimates a job's time.

    The time grows as some power of the number of rows, which is found by timing two sizes.
    """
    entry = find_method(job.spec.method.name)
    assert not issubclass(entry.method, DeepMethod)
    config = make_config(entry, job.spec.method.config)
    seconds = []
    if issubclass(entry.method, PixelMethod):
        inputs = job.inputs(device)
        probed_rows = _PIXEL_ROWS
        power = 1.0
        problem = synthetic_problem(inputs, [range(2)] * sources, rows=probed_rows, shape=())
        seconds.append(fit_shallow(entry.method(config, problem.context), problem, seed=0).seconds)
    else:
        for rows in (_SHALLOW_ROWS // 2, _SHALLOW_ROWS // 2, _SHALLOW_ROWS):  # The first fit pays for imports.
            problem = _noise(job.inputs(device), dataset, sources, max(rows, len(dataset.classes)))
            seconds.append(fit_shallow(entry.method(config, problem.context), problem, seed=0).seconds)
        probed_rows = _SHALLOW_ROWS
        power = min(max(math.log2(seconds[2] / seconds[1]), 0.5), 3)

    def estimate(each: Job) -> float:
        domains = [target_of(each.spec, dataset), *(find_domain(dataset, source.name) for source in each.spec.sources)]
        rows = sum(len(domain.train.samples) for domain in domains)
        return float(seconds[-1] * (rows / (probed_rows * (sources + 1))) ** power)

    return estimate


class _DeepProbe:
    """An estimator for one kind of deep work. It times each different step once, and counts each job's steps."""

    def __init__(self, job: Job, dataset: Dataset, sources: int, device: torch.device) -> None:
        self._dataset = dataset
        self._device = device
        self._batch_size = job.spec.recipe.batch_size
        if device.type == "cpu" and job.fine_tunes:
            self._batch_size = _SMALL_BATCH
        inputs = replace(job.inputs(device), recipe=self._timed_recipe(job.spec))
        self._problem = _noise(inputs, dataset, sources, self._batch_size)
        self._per_step: dict[Hashable, float] = {}
        self._per_image = 0.0
        self._training: dict[Hashable, float] = {}  # This saves building the network for each seed and trial.

    def __call__(self, job: Job) -> float:
        spec = job.spec
        target = target_of(spec, self._dataset)
        target_size = len(target.train.samples)
        schedule = repr(spec.method), spec.recipe, target_size
        if schedule not in self._training:
            self._training[schedule] = self._training_seconds(spec, target_size)
        predicting = self._per_image * spec.recipe.eval_points * len(target.scored.samples)
        return self._training[schedule] + predicting

    def _timed_recipe(self, spec: RunSpec) -> Recipe:
        return spec.recipe.model_copy(update={"batch_size": self._batch_size})

    def _training_seconds(self, spec: RunSpec, target_size: int) -> float:
        entry = find_method(spec.method.name)
        recipe = spec.recipe
        assert issubclass(entry.method, DeepMethod)
        config = make_config(entry, spec.method.config)
        context = replace(self._problem.context, steps=recipe.steps)
        # A schedule may depend on the target's size, so the numbers of steps come from the true one.
        method = build_deep(
            entry.method, config, replace(context, target_size=target_size, batch_size=recipe.batch_size)
        )
        phases = [phase for phase in method.phases() if phase.steps]
        size = sum(parameter.numel() for parameter in method.parameters())  # A real-valued setting may be a width.
        kinds = []
        for phase in phases:
            losses = [_code_of(update.loss) for update in phase.updates]
            kinds.append((size, *losses))
        if any(kind not in self._per_step for kind in kinds):
            problem = replace(self._problem, context=context)
            trainer = Trainer(entry.method, config, problem, self._timed_recipe(spec), seed=0, precision=spec.precision)
            self._time(trainer, kinds)
        seconds = sum(phase.steps * self._per_step.get(kind, 0) for phase, kind in zip(phases, kinds, strict=True))
        return seconds * recipe.batch_size / self._batch_size

    def _time(self, trainer: Trainer, kinds: Sequence[Hashable]) -> None:
        """Measure a step of each new kind of phase, and the prediction of one sample."""
        start = 0
        for phase, kind in zip(trainer.phases, kinds, strict=False):

            def step(start: int = start) -> None:
                trainer.history.steps = start
                trainer.step()

            if kind not in self._per_step:
                trainer.enter_phase_at(start)
                self._per_step[kind] = _seconds_per_call(step, self._device)
            start += phase.steps
        x = next(self._problem.batches(self._problem.scored))
        with trainer.predicting():
            self._per_image = _seconds_per_call(lambda: trainer.method.predict(x), self._device) / len(x)


def _code_of(loss: object) -> object:
    """Return the code that a loss runs, which is the same whichever model it is bound to."""
    if isinstance(loss, partial):
        return tuple(map(_code_of, (loss.func, *loss.args)))
    code: object = getattr(loss, "__code__", None)
    return code or type(loss).__qualname__


def _seconds_per_call(call: Callable[[], object], device: torch.device) -> float:
    def now() -> float:
        torch.get_device_module(device).synchronize()
        return time.perf_counter()

    # A GPU's first calls search for kernels and fill the allocator, and its later ones are short.
    on_cpu = device.type == "cpu"
    warm_ups = 1 if on_cpu else 5
    least_seconds = _SECONDS_PER_PROBE if on_cpu else _SECONDS_PER_GPU_PROBE
    for _ in range(warm_ups):
        call()
    started = now()
    calls = 0
    while not calls or time.perf_counter() - started < least_seconds:
        call()
        calls += 1
    return (now() - started) / calls
