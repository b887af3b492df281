"""Training a job's method on one problem, from its checkpoint if it has one."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mudabench.core.seeds import derive_seed
from mudabench.execution.job import Job
from mudabench.execution.provenance import current_machine
from mudabench.execution.tensorboard import LiveCurves
from mudabench.interface.base import DeepMethod, ShallowMethod
from mudabench.interface.registry import find_method
from mudabench.modalities.problem import Problem
from mudabench.plugins.rules import rule_digests
from mudabench.store.record import Effort
from mudabench.training.checkpoint import restore_checkpoint, save_checkpoint
from mudabench.training.configs import make_config
from mudabench.training.history import History
from mudabench.training.optimizers import describe
from mudabench.training.shallow import fit_shallow
from mudabench.training.tensor_files import DamagedFile
from mudabench.training.trainer import Trainer

# Its arguments are the steps taken, the steps in all, and the running loss. The first call has no loss, and gives the
# steps that a checkpoint had taken.
OnStep = Callable[[int, int, float | None], None]

_SECONDS_BETWEEN_REPORTS = 0.25


@dataclass(frozen=True)
class Fitted:
    """A trained method, with its problem and the history of its training."""

    method: DeepMethod | ShallowMethod
    problem: Problem
    history: History
    trainer: Trainer | None = None  # A shallow method has none.

    @property
    def execution(self) -> str:
        """How the steps were run, such as "eager" if they were not compiled."""
        return self.trainer.execution if self.trainer else "eager"

    @property
    def effort(self) -> Effort:
        """What the training cost, as a run's record stores it."""
        history = self.history
        trainer = self.trainer
        rules = []
        if trainer:
            for phase in trainer.phases:
                rules += [describe(rule, trainer.recipe) for rule in phase.optimizers]
        deep = self.method if isinstance(self.method, DeepMethod) else None
        return Effort(
            steps=history.steps,
            updates=history.updates,
            images=history.images,
            optimizers=tuple(dict.fromkeys(rules)),
            joint_batch_norm=trainer is not None and trainer.joint_batch_norm,
            read_target=history.read_target,
            seconds=round(history.seconds, 3),
            parameters=None if deep is None else sum(each.numel() for each in deep.parameters()),
        )


def fit(job: Job, problem: Problem, checkpoint: Path, on_step: OnStep, live: LiveCurves | None) -> Fitted:
    """Train a deep method or fit a shallow one. A deep one resumes from `checkpoint`, and saves to it."""
    spec = job.spec.as_trained(job.seed)
    execution = job.execution
    entry = find_method(spec.method.name)
    config = make_config(entry, spec.method.config)
    seed = derive_seed(job.seed, spec.method.name, tuple(source.name for source in spec.sources), spec.target)
    if not issubclass(entry.method, DeepMethod):
        method = entry.method(config, problem.context)
        return Fitted(method, problem, fit_shallow(method, problem, seed))
    trainer = Trainer(
        entry.method, config, problem, spec.recipe, seed=seed, precision=spec.precision, compile=execution.compile
    )
    _train(trainer, checkpoint, execution.checkpoint_every, on_step, live)
    return Fitted(trainer.method, problem, trainer.history, trainer)


def _train(trainer: Trainer, checkpoint: Path, every: float, on_step: OnStep, live: LiveCurves | None) -> None:
    """Train to the end, saving a checkpoint `every` so many seconds and reporting progress."""
    if checkpoint.exists():
        try:
            restore_checkpoint(trainer, checkpoint)
        except DamagedFile as error:
            logging.getLogger(__name__).warning(
                "Warning: %s is damaged (%s). The run starts afresh.", checkpoint, error
            )
    history = trainer.history
    total = trainer.total_steps
    history.follow_rules(rule_digests())
    history.machines.add(current_machine(trainer.problem.device, trainer.execution))
    save_due = time.monotonic() + every
    report_due = 0.0

    def after_step() -> None:
        nonlocal save_due, report_due
        if time.monotonic() >= save_due and history.steps < total:
            save_checkpoint(trainer, checkpoint)
            save_due = time.monotonic() + every
        # Progress is not reported at each step, since reading the loss waits for the GPU.
        if time.monotonic() >= report_due or history.steps == total:
            on_step(history.steps, total, history.running_loss())
            if live:
                live.follow(history)
            report_due = time.monotonic() + _SECONDS_BETWEEN_REPORTS

    on_step(history.steps, total, None)
    trainer.train(after_step)
