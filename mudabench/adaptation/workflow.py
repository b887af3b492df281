"""The steps of `adapt`: load the data, train without labels, learn from each sheet of labels, and write the files."""

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

from mudabench.adaptation.answer import Adaptation
from mudabench.adaptation.audits import audit_sheet
from mudabench.adaptation.command import with_adapt_command
from mudabench.adaptation.folder import AdaptFolder
from mudabench.adaptation.new_site import (
    refuse_recoded_columns,
    sole_target,
    unusable_columns,
    with_labelled_part,
    without_unusable_columns,
)
from mudabench.adaptation.sheets import SiteLabels, match_sheets
from mudabench.adaptation.trained import TrainedRun
from mudabench.adaptation.wording import METRIC_NAMES
from mudabench.adaptation.writing import Adapted, write_outputs
from mudabench.core.errors import MudabenchError, unknown_name
from mudabench.core.terminal import fold_warnings
from mudabench.core.text import counted
from mudabench.data.cache import temporary_cache
from mudabench.data.dataset import Dataset, Domain
from mudabench.data.in_memory import InMemory, with_usable_advice
from mudabench.data.label_sheet import Sheet
from mudabench.data.load import load_dataset
from mudabench.execution.job import Execution, Job
from mudabench.interface.registry import find_method
from mudabench.launch.launching import launch
from mudabench.launch.progress import ProgressDisplay, showing_stages
from mudabench.methods.committee.views import FEWEST
from mudabench.modalities.problem import find_domain
from mudabench.planning.plan import Plan, make_plan
from mudabench.planning.request import Request
from mudabench.training.devices import choose_device

_METHOD = "committee"


def committee_request(
    dataset: object, sources: str | Sequence[str] | None, backbone: str | Path | None, metric: str | None
) -> Request:
    """Return the request for the run that `adapt` makes. Its target is chosen once the data is loaded."""
    track = find_method(_METHOD).method.tracks[0]
    fixed = {"protocol": "multi-source", "method": _METHOD, "track": track, "seed": 0}
    if metric not in (None, *METRIC_NAMES):
        raise unknown_name("metric", str(metric), METRIC_NAMES)
    settings = {"metric": metric} if metric else {}
    return Request.parse(fixed | {"dataset": dataset, "sources": sources, "backbone": backbone, "settings": settings})


def adapt_to_site(
    request: Request,
    execution: Execution,
    *,
    target: str | None,
    sheets: Sequence[Sheet],
    new_classes: Sequence[str],
    trust_labels: bool,
    output: Path,
    force: bool,
) -> Adapted:
    """Carry out `adapt`. The data, the output folder and the sheets are all checked before any training."""
    privacy = temporary_cache() if isinstance(request.dataset, InMemory) else nullcontext()
    with privacy, ProgressDisplay(quiet=execution.quiet) as display, showing_stages(display):
        runner = _Runner(execution, choose_device(execution.device), display)
        request, as_read = _load_for_target(runner, request, target)
        [site_name] = request.target
        dataset = without_unusable_columns(as_read, find_domain(as_read, site_name))
        plan = runner.plan(request, dataset)
        site = find_domain(dataset, site_name)

        site_names = [domain.name for domain in dataset.domains]
        warnings = fold_warnings([*dataset.warnings, *plan.warnings], site_names)
        for warning in warnings:
            display.say(f"Warning: {warning}")

        files_read = [*(sheet.file for sheet in sheets), *map(Path, execution.plugins)]
        folder = AdaptFolder.claim(output, dataset.root, execution.results_dir, files_read, force=force)
        matched = match_sheets(sheets, dataset, site, new_classes, execution.results_dir)
        adaptation, run = _learn(runner, request, plan, site, matched, output, trust_labels=trust_labels)
        display.say("Writing the predictions and the report.")
        return write_outputs(adaptation, run, as_read, folder, warnings)


@dataclass(frozen=True)
class _Runner:
    """A helper that plans and launches runs, all with the same options, device and progress display."""

    execution: Execution
    device: torch.device
    display: ProgressDisplay

    def plan(self, request: Request, dataset: Dataset) -> Plan:
        return make_plan([request], self.execution, self.device, loaded={str(request.dataset): dataset})

    def train(self, plan: Plan, site: Domain) -> TrainedRun:
        """Train the plan's one run, unless it is stored."""
        [record] = launch(plan, self.execution, self.device, self.display)
        if record.status != "done":
            raise MudabenchError(f"Training {record.status}, and nothing was written: {record.error}")
        return TrainedRun(plan.jobs[0], site, self.device)


def _load_for_target(runner: _Runner, request: Request, target: str | None) -> tuple[Request, Dataset]:
    """Return the request with its target filled in, and the data with the target whole."""
    execution = runner.execution
    load = partial(
        load_dataset, request.dataset, data_dir=execution.data_dir, skip_bad_images=execution.skip_bad_images
    )
    runner.display.say("Reading and checking the data.")
    dataset = load(new_site=str(target or ""))
    runner.display.say(f"{dataset.name}: {dataset.summary}")
    name = sole_target(dataset) if target is None else str(target)
    request = request.model_copy(update={"target": (name,)})
    spec = runner.plan(request, dataset).jobs[0].spec
    # A new site is loaded whole. If it still has a test part, it was named by its abbreviation.
    if find_domain(dataset, spec.target).test is not None:
        dataset = load(new_site=spec.target)
    try:
        refuse_recoded_columns(dataset, [spec.target, *(source.name for source in spec.sources)])
    except MudabenchError as error:
        if isinstance(request.dataset, InMemory):
            raise MudabenchError(with_usable_advice(str(error))) from error
        raise
    return request.model_copy(update={"target": (spec.target,)}), dataset


def _learn(
    runner: _Runner,
    request: Request,
    plan: Plan,
    site: Domain,
    sheets: Sequence[SiteLabels],
    output: Path,
    *,
    trust_labels: bool,
) -> tuple[Adaptation, TrainedRun]:
    """Train with no labels of the site. Then, for each sheet, score the answers so far on it and learn from it.

    Return the results and the last run.
    """
    [dataset] = plan.datasets.values()
    [first_job] = plan.jobs
    sources = [source.name for source in first_job.spec.sources]
    with_command = partial(
        with_adapt_command, request=request, dataset=dataset, sources=sources, output=output, trust_labels=trust_labels
    )
    if unusable_columns(dataset, site):
        plan.jobs = [with_command(first_job, sheets=[])]
    run = runner.train(plan, site)
    # Later runs keep the first one's metric, so that an audit and the model after it are about the same thing.
    later_settings = {"metric": (run.validation.findings.metric,), "trusted": (len(sources),)}

    audits = []
    user_labels: dict[int, str] = {}
    learnt_labels: list[str] = []
    for number, sheet in enumerate(sheets, 1):
        audits.append(audit_sheet(run, sheet, trust_labels=trust_labels))
        user_labels |= sheet.classes
        class_sizes = _class_sizes(dataset, run.validation.used) + Counter(user_labels.values())
        learnable = [name for name in user_labels.values() if class_sizes[name] >= FEWEST]
        if len(learnable) < FEWEST:  # the model would give so few away, and a later sheet adds to them
            continue
        learnt_labels = learnable
        runner.display.say(f"Learning from {counted(len(learnt_labels), 'label')}.")
        extended = with_labelled_part(dataset, site, user_labels)
        changes = {"sources": (*sources, extended.domains[-1].name), "settings": later_settings}
        plan = runner.plan(request.model_copy(update=changes), extended)
        plan.jobs = [with_command(plan.jobs[0], sheets=sheets[:number])]
        run = runner.train(plan, site)

    class_sizes = _class_sizes(dataset, run.validation.used) + Counter(learnt_labels)
    on_own_labels = None
    if site.scored.labels is not None:
        on_own_labels = run.compare(dict(enumerate(np.array(dataset.classes, object)[site.scored.labels])))
    adaptation = Adaptation(
        dataset=dataset.name,
        target=site.name,
        sources=sources,
        backbone=run.job.spec.backbone if run.job.spec.has_backbone else None,
        metric_was_asked="metric" in request.settings,
        source_mix=_source_mix(dataset, first_job, run.job),
        learnt_classes={name for name, size in class_sizes.items() if size >= FEWEST},
        validation=run.validation,
        answers=run.answers,
        audits=audits,
        user_labels=user_labels,
        learnt_label_count=len(learnt_labels),
        on_own_labels=on_own_labels,
    )
    return adaptation, run


def _class_sizes(dataset: Dataset, sources: Sequence[str]) -> Counter[str]:
    """Count each class's samples in these sources."""
    sizes: Counter[str] = Counter()
    for name in sources:
        labels = find_domain(dataset, name).train.labels
        assert labels is not None
        sizes.update(dict(zip(dataset.classes, np.bincount(labels).tolist(), strict=False)))
    return sizes


def _source_mix(dataset: Dataset, first_job: Job, last_job: Job) -> dict[str, float]:
    """Return the share in percent that each class of the last run's sources has in the first run's.

    The first run has no sheet among its sources, so a class that only a sheet has gets 0.
    """
    shares = dict(zip(dataset.classes, 100 * np.asarray(first_job.folder.source_mix()), strict=True))
    in_sources = {name for source in last_job.spec.sources for name in source.classes}
    return {name: float(shares.get(name, 0)) for name in last_job.description.classes if name in in_sources}
