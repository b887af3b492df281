"""Carrying out one job in this process."""

import logging
import re
import time
import traceback
from bdb import BdbQuit
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import Any

import torch
from filelock import Timeout

from mudabench.core.errors import MudabenchError
from mudabench.core.seeds import derive_seed
from mudabench.data.dataset import Dataset
from mudabench.execution.embeddings import sample_embeddings
from mudabench.execution.job import Job
from mudabench.execution.model_contents import model_contents
from mudabench.execution.provenance import environment
from mudabench.execution.saved_model import encode_model
from mudabench.execution.scoring import score, with_sources
from mudabench.execution.tensorboard import LiveCurves
from mudabench.inputs.problem import build_problem, find_domain, source_classes, target_of
from mudabench.interface.base import DeepMethod, ShallowMethod
from mudabench.interface.plugins import load_plugins
from mudabench.interface.registry import find_method
from mudabench.interface.source_digest import is_live
from mudabench.store.arrays import digest_labels
from mudabench.store.folder import CHECKPOINT, EMBEDDINGS, MODEL
from mudabench.store.formats import NEWEST_FORMAT
from mudabench.store.record import Effort, RunRecord, Status
from mudabench.training.checkpoint import restore_checkpoint, save_checkpoint
from mudabench.training.configs import make_config
from mudabench.training.contract import Diverged
from mudabench.training.crashes import explain_crash
from mudabench.training.devices import choose_device, set_up
from mudabench.training.optimizers import describe
from mudabench.training.shallow import fit_shallow, require_restorable
from mudabench.training.tensor_files import DamagedFile
from mudabench.training.trainer import Trainer

OnStep = Callable[[int, int, float | None], None]  # steps taken, steps in all, and the running loss

_SECONDS_BETWEEN_REPORTS = 0.25


def execute(job: Job, datasets: dict[str, Dataset], on_step: OnStep = lambda *progress: None) -> RunRecord | None:
    """Run the job unless its outcome is stored. Return its record, or None if another process is running it.

    `datasets` holds the data sets already loaded, by `Job.dataset`, and gains this job's.
    """
    try:
        held = job.folder.lock().acquire(blocking=False)
    except Timeout:
        return None
    with held:
        job.folder.settle()
        if not job.needs_running():
            return job.folder.record()
        job.folder.path.mkdir(parents=True, exist_ok=True)  # so that `status` sees it
        if job.execution.force:
            (job.folder.path / CHECKPOINT).unlink(missing_ok=True)
        try:
            with _live_curves(job) as live:
                return _train_and_store(job, datasets, on_step, live)
        except BdbQuit:
            raise KeyboardInterrupt from None
        except Exception as error:
            if job.execution.debug:
                traceback.print_exception(error)
            if isinstance(error, Diverged):
                return store_failure(job, "diverged", f"{error}; try a smaller --set lr=...")
            reason = explain_crash(error, job.spec.method.name, job.spec, job.execution.workers)
            return store_failure(job, "crashed", reason)


def store_failure(job: Job, status: Status, error: str) -> RunRecord:
    """The caller holds the job's lock. A crash while redoing a finished run leaves that run as it was."""
    record = _record(job, status=status, error=error)
    earlier = job.stored()
    if status == "diverged" or earlier is None or earlier.status != "done":
        job.folder.write(record)
    return record


def _live_curves(job: Job) -> AbstractContextManager[LiveCurves | None]:
    if job.execution.tensorboard is None:
        return nullcontext()
    name = re.sub(r"[^\w=.,+-]+", "_", job.label.replace("→", "_to_"))[:60]
    return closing(LiveCurves(job.execution.tensorboard / f"{name}_{job.run_id}"))


def _train_and_store(job: Job, datasets: dict[str, Dataset], on_step: OnStep, live: LiveCurves | None) -> RunRecord:
    spec, execution, folder = job.spec.as_trained(job.seed), job.execution, job.folder
    load_plugins(execution.plugins, follow_edits=False)  # a plug-in may be edited while its runs go on
    entry = find_method(spec.method.name)
    dataset = job.load_dataset(datasets)
    # Typed-in code runs in the process that planned it, where only its own runs can have changed a global since.
    edited = entry.source_digest != spec.method.source_digest and not is_live(entry.method)
    if dataset.fingerprint != spec.data or edited:
        changed = entry.file if dataset.fingerprint == spec.data else f"the data set {dataset.name}"
        raise MudabenchError(f"{changed} changed after this run was planned. Repeat the command")

    device = choose_device(execution.device)
    set_up(device)
    inputs = job.inputs(device)
    problem = build_problem(spec, dataset, inputs)
    config = make_config(entry, spec.method.config)
    source_names = tuple(source.name for source in spec.sources)
    seed = derive_seed(job.seed, spec.method.name, source_names, spec.target)
    target, embeddings, weights = target_of(spec, dataset), None, None

    # A file that an earlier attempt stored is written again, so that it matches the new predictions.
    if issubclass(entry.method, DeepMethod):
        trainer = Trainer(
            entry.method, config, problem, spec.recipe, seed=seed, precision=spec.precision, compile=execution.compile
        )
        _train(trainer, folder.path / CHECKPOINT, execution.checkpoint_every, on_step, live)
        method: DeepMethod | ShallowMethod = trainer.method
        history, how, joint = trainer.history, trainer.execution, entry.method.joint_batch_norm
        weights = trainer.class_weights
        optimizers = [describe(rule, trainer.recipe) for phase in trainer.phases for rule in phase.optimizers]
        if execution.save_embeddings or folder.has(EMBEDDINGS):
            embeddings = sample_embeddings(
                trainer, inputs, [*(find_domain(dataset, name) for name in source_names), target]
            )
    else:
        method = entry.method(config, problem.context)
        history, how, joint, optimizers = fit_shallow(method, problem, seed), "eager", False, []

    known = source_classes(spec, dataset.classes)
    heads = source_names if len(history.snapshots[-1].classes) > 1 else ()
    selections, curves, arrays = score(history, target, known, heads, embeddings)
    arrays = with_sources(arrays, spec, dataset, problem.context)
    if live:
        live.add_accuracies(curves)
    model, contents = None, None
    if execution.save_model or folder.has(MODEL):
        if isinstance(method, ShallowMethod):
            require_restorable(method, problem)
        model = encode_model(method, spec, inputs, target, problem.scalings.get(target.name), weights)
        contents = model_contents(method, problem, plugged_in=entry.source_digest is not None)
    record = _record(
        job,
        status="done",
        heads=heads,
        target_size=len(arrays.names),
        labels_digest=None if arrays.labels is None else digest_labels(arrays.labels),
        selections=selections,
        effort=Effort(
            steps=history.steps,
            updates=history.updates,
            images=history.images,
            optimizers=tuple(dict.fromkeys(optimizers)),
            joint_batch_norm=joint,
            seconds=round(history.seconds, 3),
            parameters=sum(p.numel() for p in method.parameters()) if isinstance(method, DeepMethod) else None,
        ),
        environment=environment(device, how, dataset.root),
        model_holds=contents,
    )
    folder.write(record, curves, arrays, model)
    return record


def _train(trainer: Trainer, checkpoint: Path, every: float, on_step: OnStep, live: LiveCurves | None) -> None:
    if checkpoint.exists():
        try:
            restore_checkpoint(trainer, checkpoint)
        except DamagedFile as error:
            logging.getLogger(__name__).warning(
                "Warning: %s is damaged (%s). The run starts afresh.", checkpoint, error
            )
    history, total = trainer.history, trainer.total_steps
    save_due, report_due = time.monotonic() + every, 0.0

    def after_step() -> None:
        nonlocal save_due, report_due
        if time.monotonic() >= save_due and history.steps < total:
            save_checkpoint(trainer, checkpoint)
            save_due = time.monotonic() + every
        if time.monotonic() >= report_due or history.steps == total:  # not at each step: it waits for the GPU
            on_step(history.steps, total, history.running_loss())
            if live:
                live.follow(history)
            report_due = time.monotonic() + _SECONDS_BETWEEN_REPORTS

    on_step(history.steps, total, None)
    trainer.train(after_step)


def _record(job: Job, **outcome: Any) -> RunRecord:
    no_result: dict[str, Any] = {
        "error": None,
        "heads": (),
        "target_size": 0,
        "labels_digest": None,
        "selections": {},
        "effort": None,
    }
    # After a crash the GPU may no longer answer, so a failure names the device as it was asked for.
    unstarted = environment(torch.device("cpu"), "eager", None).model_copy(update={"device": job.execution.device})
    return RunRecord(
        schema_version=NEWEST_FORMAT,
        spec=job.spec,
        spec_hash=job.spec.digest(),
        seed=job.seed,
        description=job.description,
        drawn=job.spec.drawn(job.seed),
        **(no_result | {"environment": unstarted} | outcome),
    )
