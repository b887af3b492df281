"""The Python call behind `adapt`."""

import os
import shlex
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from mudabench.adaptation.answer import Adaptation, SheetAudit, ValidationSummary, score_answers
from mudabench.adaptation.folder import METHOD, AdaptFolder
from mudabench.adaptation.new_site import (
    refuse_recoded_columns,
    sole_target,
    unusable_columns,
    with_labelled_part,
    without_unusable_columns,
)
from mudabench.adaptation.page import adaptation_page
from mudabench.adaptation.sentences import closing_sentences
from mudabench.adaptation.sheets import SiteLabels, match_sheets
from mudabench.api.prediction import by_path, own_target
from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.terminal import fold_warnings
from mudabench.core.text import counted, printable
from mudabench.data.cache import keeping_nothing
from mudabench.data.dataset import Dataset, Domain
from mudabench.data.in_memory import DataArgument, DataSettings, InMemory, name_or_data, with_usable_advice
from mudabench.data.label_sheet import Sheet, in_sample_order, path_key
from mudabench.data.load import load_dataset
from mudabench.data.modality_lookup import modality_of_backbone
from mudabench.data.samples import ArrayRows
from mudabench.execution.job import Execution, Job
from mudabench.execution.saved_model import restore_model
from mudabench.interface.registry import find_method
from mudabench.launch.launching import launch
from mudabench.launch.progress import ProgressDisplay, showing_stages
from mudabench.methods.committee.method import Committee
from mudabench.modalities.problem import find_domain
from mudabench.planning.plan import Plan, make_plan
from mudabench.planning.request import Request, join_list
from mudabench.report.formats.predictions import blank_sheet, predictions_csv
from mudabench.store.folder import MODEL
from mudabench.training.devices import choose_device

_SHEET_SIZE = 50
_COLUMNS = ["path", "predicted", "confidence", "unfamiliar", "id"]  # the last only for a table that has one


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Adapted:
    """What `adapt` returns. Printing it gives the command's closing sentences."""

    predictions: pd.DataFrame  # as in predictions.csv
    sentences: list[str]
    expected: tuple[float, float] | None  # the least and most that the held-out sources scored, in percent
    accuracy: float | None  # on the target's own labels, if it has any
    sheet: Path | None  # to fill in; None once every sample has a label
    run_dir: Path

    def __repr__(self) -> str:
        return "\n".join(self.sentences)


def adapt(
    data: DataArgument,
    output: str | Path,
    *,
    target: str | None = None,
    labels: str | Path | Sequence[str | Path] | None = None,
    new_classes: str | Sequence[str] = (),
    sources: str | Sequence[str] | None = None,
    backbone: str | Path | None = None,
    data_dir: str | Path | None = None,
    data_settings: DataSettings = None,
    skip_bad_images: bool = False,
    plugins: Sequence[str | Path] = (),
    device: str | None = None,
    results_dir: str | Path = "results",
    force: bool = False,
    quiet: bool = False,
) -> Adapted:
    """Classify a new site. Write predictions.csv, model.safetensors, report.html and a sheet to label.

    data: a folder, a benchmark's name, `{"north": (x, y), "south": (x, y), "new": x}`, or one DataFrame.
    output: the folder to write.
    target: the new site; by default the one with no labels. Any labels that it has only score the answer.
    labels: a filled-in sheet, or several, oldest first. Each audits the answer so far, and is then learnt from.
    new_classes: labels in those sheets that no source has.
    sources: the sites to learn from; by default all the others that have labels.
    backbone, data_dir, data_settings, skip_bad_images, plugins, device, results_dir, quiet: as for `run`.
    force: replace files in `output` that are not as `adapt` wrote them. A sheet with labels is never replaced.

    >>> print(mudabench.adapt("heart", "out", target="cleveland"))
    """
    if isinstance(labels, str | os.PathLike):
        labels = [labels]
    if not isinstance(labels, Sequence | None):
        raise UsageError("labels takes the path of a sheet. Save a table with the columns path and label as CSV.")
    sheets = [Sheet.read(Path(file)) for file in labels or ()]
    new_classes = [new_classes] if isinstance(new_classes, str) else new_classes
    how = {"data_dir": data_dir, "skip_bad_images": skip_bad_images, "plugins": plugins, "device": device}
    execution = Execution.parse(how | {"results_dir": results_dir, "quiet": quiet, "save_model": True})
    request = Request.parse(
        {"protocol": "multi-source", "method": METHOD, "track": find_method(METHOD).method.tracks[0], "seed": 0}
        | {"dataset": name_or_data(data, data_settings), "sources": sources, "backbone": backbone}
    )
    privacy = keeping_nothing() if isinstance(request.dataset, InMemory) else nullcontext()
    with privacy, ProgressDisplay(quiet=quiet) as display, showing_stages(display):
        runner = _Runner(execution, choose_device(execution.device), display)
        request, dataset = _task(runner, request, target)
        plan = runner.plan(request, dataset)
        sites = [domain.name for domain in dataset.domains]
        warnings = [f"Warning: {warning}" for warning in fold_warnings([*dataset.warnings, *plan.warnings], sites)]
        for warning in warnings:
            display.say(warning)
        site = find_domain(dataset, plan.jobs[0].spec.target)
        given = [*(sheet.file for sheet in sheets), *map(Path, plugins)]
        folder = AdaptFolder.claim(Path(output), dataset.root, execution.results_dir, given, force=force)
        matched = match_sheets(sheets, dataset, site, new_classes, execution.results_dir)
        adaptation, job = _learn(runner, request, plan, site, matched, folder)
        return _deliver(adaptation, job, site, folder, matched, warnings)


@dataclass(frozen=True)
class _Runner:
    execution: Execution
    device: torch.device
    display: ProgressDisplay

    def plan(self, request: Request, dataset: Dataset) -> Plan:
        return make_plan([request], self.execution, self.device, loaded={str(request.dataset): dataset})

    def answers(self, plan: Plan) -> pd.DataFrame:
        """Those of the plan's one run, which trains unless it is stored."""
        [record], folder = launch(plan, self.execution, self.device, self.display), plan.jobs[0].folder
        if record.status != "done":
            raise MudabenchError(f"Training {record.status}, and nothing was written: {record.error}")
        table = own_target(folder)
        return table.assign(strangeness=folder.strangeness(), trained_on=table.index.isin(folder.in_sources()))


def _task(runner: _Runner, request: Request, target: str | None) -> tuple[Request, Dataset]:
    """Return the request with its target, and the data as it can serve that target."""
    execution = runner.execution
    load = partial(
        load_dataset, request.dataset, data_dir=execution.data_dir, skip_bad_images=execution.skip_bad_images
    )
    dataset = load(new_site=str(target or ""))
    runner.display.say(f"{dataset.name}: {dataset.summary}")
    request = request.model_copy(update={"target": (sole_target(dataset) if target is None else str(target),)})
    spec = runner.plan(request, dataset).jobs[0].spec
    if find_domain(dataset, spec.target).test is not None:  # it was named by its abbreviation
        dataset = load(new_site=spec.target)
    try:
        refuse_recoded_columns(dataset, [spec.target, *(source.name for source in spec.sources)])
    except MudabenchError as error:
        if isinstance(request.dataset, InMemory):
            raise MudabenchError(with_usable_advice(str(error))) from error
        raise
    return request, without_unusable_columns(dataset, find_domain(dataset, spec.target))


def _learn(
    runner: _Runner, request: Request, plan: Plan, site: Domain, sheets: Sequence[SiteLabels], folder: AdaptFolder
) -> tuple[Adaptation, Job]:
    """Answer with no labels. Then score that on each sheet in turn, before learning from it."""
    [dataset], [first] = plan.datasets.values(), plan.jobs
    sources = [source.name for source in first.spec.sources]
    if unusable_columns(dataset, site):
        plan.jobs = [_as_adapt_command(first, first, request, folder.path, [], dataset)]
    answers, audits, taught = runner.answers(plan), [], dict[int, str]()
    for number, sheet in enumerate(sheets, 1):
        audits.append(
            SheetAudit(
                sheet=str(sheet.file),
                score=score_answers(answers, sheet.classes),
                blank=len(sheet.listed) - len(sheet.classes),
                is_random=sheet.is_random(list(answers.path[~answers.trained_on])),
                has_moved=sheet.has_moved,
            )
        )
        taught |= sheet.classes
        if len(taught) < 2:  # too few for a source; a later sheet adds to them
            continue
        runner.display.say(f"Learning from {counted(len(taught), 'label')}.")
        extended = with_labelled_part(dataset, site, taught)
        changes = {"sources": (*sources, extended.domains[-1].name), "settings": {"trusted": (len(sources),)}}
        plan = runner.plan(request.model_copy(update=changes), extended)
        plan.jobs = [_as_adapt_command(plan.jobs[0], first, request, folder.path, sheets[:number], dataset)]
        answers = runner.answers(plan)

    [job], own_labels = plan.jobs, site.scored.labels
    mix = dict(zip(dataset.classes, 100 * np.asarray(first.folder.source_mix()), strict=True))
    known = [name for name in job.description.classes if any(name in each.classes for each in job.spec.sources)]
    truth = None if own_labels is None else {row: dataset.classes[label] for row, label in enumerate(own_labels)}
    committee = restore_model(job.folder.file(MODEL), torch.device("cpu")).method
    assert isinstance(committee, Committee)
    adaptation = Adaptation(
        dataset=dataset.name,
        target=site.name,
        backbone=job.spec.backbone if job.spec.has_backbone else None,
        source_mix={name: float(mix.get(name, 0)) for name in known},
        rehearsal=ValidationSummary(committee.findings(), {source.name: source.classes for source in job.spec.sources}),
        answers=answers,
        audits=audits,
        taught=taught,
        score=None if truth is None else score_answers(answers, truth),
    )
    return adaptation, job


def _as_adapt_command(
    job: Job, first: Job, request: Request, output: Path, sheets: Sequence[SiteLabels], dataset: Dataset
) -> Job:
    """Return the job with the `adapt` command, since `run` neither learns from sheets nor leaves columns out."""
    new_classes = [name for name in job.description.classes if name not in dataset.classes]
    options = [
        ("-o", output),
        ("--target", job.spec.target),
        ("--sources", join_list(source.name for source in first.spec.sources)),
        ("--backbone", request.backbone),
        ("--data-dir", job.execution.data_dir),
        *(("--labels", sheet.file) for sheet in sheets),
        *(("--new-class", name) for name in new_classes),
        *(("--plugin", plugin) for plugin in job.execution.plugins),
    ]
    words = [word for option, value in options if value is not None for word in (option, str(value))]
    if job.execution.skip_bad_images:
        words.append("--skip-bad-images")
    command = shlex.join(["mudabench", "adapt", str(request.dataset), *words])
    return job.model_copy(update={"description": job.description.model_copy(update={"command": command})})


def _deliver(
    adaptation: Adaptation,
    job: Job,
    site: Domain,
    folder: AdaptFolder,
    sheets: Sequence[SiteLabels],
    warnings: Sequence[str],
) -> Adapted:
    answers, used = adaptation.answers, [sheet.file for sheet in sheets]
    unlabelled = answers.path[~answers.trained_on]
    drawn = in_sample_order(unlabelled)[:_SHEET_SIZE]
    samples = job.folder.samples()
    their_checksums = (
        each[row] for each in (samples.checksums, samples.feature_checksums) if each for row in unlabelled.index
    )
    sheet, is_filled_in = folder.next_sheet(len(used), {*map(path_key, unlabelled), *their_checksums})
    again = shlex.join(word for file in (*used, sheet) for word in ("--labels", str(file)))
    notes = [f"Wrote predictions.csv, {MODEL} and report.html in {folder.path}."]
    if isinstance(site.scored.samples, ArrayRows):  # a label on the neighbouring row would do harm unseen
        notes.append("The number that ends a sample's name is its row, counted from 0 below any header.")
    if copied := int(answers.trained_on.drop(list(adaptation.taught)).sum()):
        notes.append(f"The sheets leave out {counted(copied, 'sample')} that the model has a labelled copy of.")
    blank = {}
    if is_filled_in:
        notes.append(
            f"{sheet} has labels that were not used, and is left as it is. To use them, repeat the command with {again}"
        )
    elif drawn:
        blank[sheet] = predictions_csv(blank_sheet(drawn, samples))
        notes.append(
            f"To measure this answer and then improve it, label the {counted(len(drawn), 'random sample')} in {sheet}, "
            f"and repeat the command with {again}"
        )

    images = None
    modality = modality_of_backbone(job.spec.backbone)
    if modality.has_pictures:
        side = job.inputs(torch.device("cpu")).picture_side
        images = modality.pictures(site.scored.samples, side).__getitem__
    on_model = f"The model holds {job.folder.record().model_holds} Its run is {job.folder.path}."
    predictions = by_path(adaptation.predictions.filter(_COLUMNS))
    folder.write(
        predictions_csv(predictions),
        job.folder.file(MODEL).read_bytes(),
        adaptation_page(adaptation, [*notes[1:], on_model, *warnings], images),
        blank,
    )
    score = adaptation.score
    return Adapted(
        predictions=predictions,
        sentences=[*(sentence.text for sentence in closing_sentences(adaptation)), *map(printable, notes)],
        expected=adaptation.rehearsal.findings.expected_range,
        accuracy=score.accuracy if score and score.total else None,
        sheet=sheet if is_filled_in or drawn else None,
        run_dir=job.folder.path,
    )
