"""Trying a method on tiny made-up problems, and saying what to change."""

import tempfile
from bdb import BdbQuit
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from mudabench.checking.fake_cuda import try_on_fake_cuda
from mudabench.checking.synthetic import synthetic_problem
from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.names import PIXELS, Setting, Track
from mudabench.interface.base import DeepMethod, MethodConfig, ShallowMethod
from mudabench.interface.pixel_method import PixelMethod
from mudabench.interface.registry import Registered
from mudabench.modalities.choices import toy_inputs
from mudabench.modalities.inputs import Inputs
from mudabench.modalities.problem import Problem
from mudabench.protocols.category_shift import split_classes
from mudabench.training.checkpoint import restore_checkpoint, save_checkpoint
from mudabench.training.configs import make_config
from mudabench.training.contract import BrokenMethod, Diverged
from mudabench.training.crashes import explain_crash
from mudabench.training.evaluation import Snapshot
from mudabench.training.shallow import fit_shallow, require_restorable
from mudabench.training.trainer import Trainer

_CLASSES = range(6)
_BATCH = 8
_ROWS_PER_CLASS = 5
_WIDTH = 20
_BATCH_WITH_BACKBONE = 2  # A real network takes a CPU some time for each image.
_SHORT = 3  # enough steps to check shapes
_LONG = 12  # enough steps to pass through several phases


class MethodCheckFailed(MudabenchError):
    """Some of `check_method`'s checks failed. `checks` has a row for each that was tried."""

    def __init__(self, name: str, checks: pd.DataFrame) -> None:
        failed = checks[~checks["passed"]].groupby("advice", sort=False)["check"].agg("; ".join)
        super().__init__("\n".join([f"{name} failed:", *(f"- {which}: {advice}" for advice, which in failed.items())]))
        self.checks = checks


def run_checks(
    entry: Registered, config: MethodConfig, backbone: str | Path | None, recipe: Mapping[str, Setting]
) -> pd.DataFrame:
    """Run every check, and return a row for each. Raise `MethodCheckFailed` if any fails."""
    cases = _cases(entry, config, backbone, recipe)
    rows = []
    for check, attempt in _checks(cases):
        try:
            attempt()
            advice = ""
        except BdbQuit:
            raise KeyboardInterrupt from None
        except Diverged as error:
            advice = f"{entry.file}: {error}; guard each division, root and logarithm"
        except Exception as error:
            advice = explain_crash(error, entry.name)
        rows.append({"check": check, "passed": not advice, "advice": advice})
    checks = pd.DataFrame(rows)
    if not checks["passed"].all():
        raise MethodCheckFailed(entry.name, checks)
    return checks


@dataclass(frozen=True)
class _CheckCase:
    """A method and the made-up problem to try it on."""

    entry: Registered
    config: MethodConfig
    track: Track
    backbone: str | Path | None
    recipe: Mapping[str, Setting]
    sources: int = 1
    shift: str = "none"
    steps: int = _SHORT
    device: str = "cpu"
    open_set: bool = False

    def inputs(self) -> Inputs:
        recipe = {"batch_size": _BATCH_WITH_BACKBONE if self.backbone else _BATCH, **self.recipe, "steps": self.steps}
        backbone = PIXELS if issubclass(self.entry.method, PixelMethod) else self.backbone
        return toy_inputs(self.track, recipe, torch.device(self.device), backbone)

    def problem(self) -> Problem:
        owned: Sequence[Sequence[int]] = [_CLASSES] * self.sources
        if self.shift != "none":
            owned = split_classes(_CLASSES, self.shift, self.sources)
        inputs = self.inputs()
        rows = 3 * inputs.recipe.batch_size
        if issubclass(self.entry.method, ShallowMethod):  # It takes no batches, and may need several rows of a class.
            rows = max(rows, _ROWS_PER_CLASS * len(_CLASSES))
        return replace(synthetic_problem(inputs, owned, rows=rows, shape=(_WIDTH,)), open_set=self.open_set)

    def trainer(self) -> Trainer:
        assert issubclass(self.entry.method, DeepMethod)
        return Trainer(self.entry.method, self.config, self.problem(), self.inputs().recipe, seed=0)

    def cause(self, error: Exception) -> str:
        """Return one line that says where the method failed, and why."""
        return explain_crash(error, self.entry.name).removeprefix(f"{self.entry.file}, ").splitlines()[0]

    def run(self) -> Snapshot:
        """Train the method, and return its last predictions."""
        if not issubclass(self.entry.method, DeepMethod):
            problem = self.problem()
            return fit_shallow(self.entry.method(self.config, problem.context), problem, seed=0).snapshots[-1]
        trainer = self.trainer()
        trainer.train()
        return trainer.history.snapshots[-1]


def _cases(
    entry: Registered, config: MethodConfig, backbone: str | Path | None, recipe: Mapping[str, Setting]
) -> list[_CheckCase]:
    """Return a case for each of the method's tracks that accepts the backbone and the recipe."""
    cases = []
    refusals = []
    for track in entry.method.tracks:
        case = _CheckCase(entry, config, track, backbone, recipe)
        try:
            case.inputs()
            cases.append(case)
        except UsageError as error:
            refusals.append(error)
    if not cases:
        raise refusals[0]
    return cases


def _checks(cases: Sequence[_CheckCase]) -> Iterator[tuple[str, Callable[[], object]]]:
    """Yield each check's name, and a function that raises an error if the check fails."""
    entry = cases[0].entry
    method = entry.method
    if method.is_unknown not in (DeepMethod.is_unknown, ShallowMethod.is_unknown):
        cases = [replace(case, open_set=True) for case in cases]  # Every check then tries `is_unknown` too.
    for base in cases:
        track = base.track
        yield f"{track} track, 1 source(s)", base.run
        longer = replace(base, steps=_LONG)
        if "multi-source" in method.protocols:
            for sources in (2, 5):
                yield f"{track} track, {sources} source(s)", replace(base, sources=sources).run
            for shift in ("overlap", "disjoint"):
                yield f"{track} track, {shift} shift", replace(base, sources=2, shift=shift).run
            if getattr(method, "multi_source", True):
                longer = replace(longer, sources=2)
        yield f"{track} track, determinism", partial(_check_determinism, longer)
        if issubclass(method, DeepMethod):
            yield f"{track} track, resume", partial(_check_resume, longer)
            yield f"{track} track, meta device", partial(_check_on_meta, replace(longer, device="meta"))
            yield f"{track} track, simulated CUDA", partial(_check_on_fake_cuda, longer)
        else:
            yield f"{track} track, saving", partial(_check_saving, longer)
    if issubclass(method, DeepMethod):
        yield "budget", partial(_check_budget, replace(cases[0], config=make_config(entry, {}), steps=101))


def _require_equal(first: Snapshot, second: Snapshot, advice: str) -> None:
    same_confidence = np.array_equal(first.confidence, second.confidence, equal_nan=True)  # "unknown" has none
    if not (np.array_equal(first.classes, second.classes) and same_confidence):
        raise BrokenMethod(advice)


def _check_determinism(case: _CheckCase) -> None:
    advice = "one seed gave two results; draw random numbers from torch alone, and keep no state on the class or module"
    _require_equal(case.run(), case.run(), advice)


def _check_resume(case: _CheckCase) -> None:
    """Check that a run that resumes from a checkpoint ends as an unbroken one does."""
    unbroken = case.trainer()
    with tempfile.TemporaryDirectory() as folder:
        # Saving at two neighbouring steps exposes a counter that is kept outside the buffers, whatever its period.
        middle = unbroken.total_steps // 2
        paths = {step: Path(folder, str(step)) for step in (middle, middle + 1)}

        def save() -> None:
            if path := paths.get(unbroken.history.steps):
                save_checkpoint(unbroken, path)

        unbroken.train(save)
        for path in filter(Path.exists, paths.values()):
            resumed = case.trainer()
            restore_checkpoint(resumed, path)
            resumed.train()
            advice = "a resumed run ends differently; keep all that changes in parameters or in register_buffer()"
            _require_equal(unbroken.history.snapshots[-1], resumed.history.snapshots[-1], advice)


def _check_on_meta(case: _CheckCase) -> None:
    """Take some steps on meta tensors, which have no values. That fails wherever a GPU would stall or mix devices."""
    trainer = case.trainer()
    start = 0
    try:
        for phase in trainer.phases:
            trainer.enter_phase_at(start)
            trainer.history.steps = start
            steps_for_all_updates = len(phase.updates) if phase.updates_per_step else 1
            for _ in range(min(phase.steps, steps_for_all_updates)):
                trainer.step()
            start += phase.steps
    except (RuntimeError, NotImplementedError) as error:
        raise BrokenMethod(
            f"{case.cause(error)} A step must not read a tensor's value (item(), if, a boolean index): "
            "mask with torch.where. Make new tensors on their inputs' device, and keep layers in nn.ModuleList, "
            "not in a list"
        ) from error


def _check_on_fake_cuda(case: _CheckCase) -> None:
    trainer = case.trainer()
    try:
        try_on_fake_cuda(trainer)
    except Exception as error:
        raise BrokenMethod(
            f"{case.cause(error)} It would fail on a GPU. Make new tensors on their inputs' device, "
            "keep lasting ones in register_buffer(), and give logits to binary_cross_entropy_with_logits"
        ) from error


def _check_saving(case: _CheckCase) -> None:
    method = case.entry.method
    problem = case.problem()
    assert not issubclass(method, DeepMethod)
    fitted = method(case.config, problem.context)
    fit_shallow(fitted, problem, seed=0)
    require_restorable(fitted, problem)


def _check_budget(case: _CheckCase) -> None:
    total = case.trainer().total_steps
    if total != case.steps:
        raise BrokenMethod(
            f"phases() takes {total} steps of a budget of {case.steps}; make them add up to context.steps"
        )
