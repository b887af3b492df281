"""From requests to jobs. Every mistake that can be seen before training is reported here."""

import itertools
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from mudabench.data.dataset import Dataset
from mudabench.data.load import load_dataset
from mudabench.engine.backbones import BackboneChoice, choose_backbone
from mudabench.engine.devices import default_precision
from mudabench.engine.job import Execution, Job
from mudabench.engine.problem import find_domain, source_rows
from mudabench.engine.settings import default_settings, grid, make_config, refuse_unknown
from mudabench.errors import MudabenchError, UsageError
from mudabench.methods.base import ShallowMethod
from mudabench.methods.plugins import load_plugins
from mudabench.methods.registry import Registered, find_method
from mudabench.methods.source_digest import source_digest
from mudabench.names import Setting, Track, setting_text
from mudabench.protocols.recipes import resolve_recipe
from mudabench.protocols.request import Request, join_list
from mudabench.protocols.tasks import DomainOutline, Task, plan_tasks
from mudabench.store.record import Description
from mudabench.store.spec import MethodSpec, Recipe, RunSpec
from mudabench.text import some_of

MOST_RUNS = 100_000


@dataclass(kw_only=True)
class Plan:
    jobs: list[Job] = field(default_factory=list)
    datasets: dict[str, Dataset] = field(default_factory=dict)  # by `Job.dataset`
    warnings: list[str] = field(default_factory=list)


def make_plan(requests: Sequence[Request], execution: Execution, device: torch.device) -> Plan:
    """A run that several requests ask for appears once."""
    resolved = execution.model_copy(
        update={
            "plugins": load_plugins(execution.plugins),
            "device": str(device),
            "precision": execution.precision or default_precision(device),
        }
    )
    methods = [[_current(name) for name in request.method] for request in requests]
    refuse_unknown(
        {name: values for request in requests for name, values in request.settings.items()},
        list(itertools.chain(*methods)),
    )
    plan = Plan()
    for request, entries in zip(requests, methods, strict=True):
        for entry in entries:
            _refuse_protocol(entry, request)
        if (name := str(request.dataset)) not in plan.datasets:
            dataset = load_dataset(
                request.dataset, data_dir=execution.data_dir, skip_bad_images=execution.skip_bad_images
            )
            plan.datasets[name] = dataset
            plan.warnings += dataset.warnings
        plan.jobs += _jobs(request, entries, plan, typed=execution, execution=resolved)
    plan.jobs = list({job.run_id: job for job in plan.jobs}.values())
    plan.warnings = list(dict.fromkeys(plan.warnings))
    return plan


def _current(name: str) -> Registered:
    entry = find_method(name)
    if entry.source_digest is not None and entry.source_digest != source_digest(entry.method):
        raise MudabenchError(f"{entry.file} has changed since it was imported. Restart Python to run the new code.")
    return entry


def _refuse_protocol(entry: Registered, request: Request) -> None:
    if request.protocol not in entry.method.protocols:
        raise UsageError(
            f"{entry.name} cannot run under {request.protocol}: "
            f"it supports only {' and '.join(entry.method.protocols)}. Use --protocol {entry.method.protocols[0]}."
        )


def _jobs(
    request: Request, entries: Sequence[Registered], plan: Plan, *, typed: Execution, execution: Execution
) -> Iterator[Job]:
    dataset = plan.datasets[str(request.dataset)]
    track: Track = request.track or ("frozen" if dataset.kind == "features" else "full")
    for entry in entries:
        if track not in entry.method.tracks:
            other = entry.method.tracks[0]
            raise UsageError(f"{entry.name} cannot run on the {track} track, only on {other}. Use --track {other}.")
    tasks = plan_tasks(request, _outlines(dataset), dataset.classes, dataset.targets)
    plan.warnings += [warning for task in tasks if (warning := _unseen_classes(task, dataset))]
    _refuse_too_many(request, len(entries) * len(tasks), len(plan.jobs))
    configs = [
        (entry, make_config(entry, values).model_dump())
        for entry in entries
        for values in grid(request.settings, entry.method.Config.model_fields)
    ]
    backbone = choose_backbone(request.backbone, dataset, track)

    for overrides in grid(request.settings, Recipe.model_fields):
        overrides |= {} if request.steps is None else {"steps": request.steps}
        recipe = resolve_recipe(
            overrides,
            track=track,
            kind=dataset.kind,
            backbone=backbone.name,
            side=backbone.side,
            pretrained=backbone.pretrained,
        )
        for task in tasks:
            _refuse_tiny_domains(task, dataset, recipe)
        for (entry, config), task in itertools.product(configs, tasks):
            shallow = issubclass(entry.method, ShallowMethod)
            spec = RunSpec(
                data=dataset.fingerprint,
                sources=task.sources,
                target=task.target,
                protocol=request.protocol,
                shift=request.shift,
                track=track,
                backbone=backbone.name,
                weights=backbone.digest,
                recipe=recipe,
                precision="fp32" if shallow else execution.precision or "fp32",
                method=MethodSpec(
                    name=entry.name, version=entry.method.version, config=config, source_digest=entry.source_digest
                ),
            )
            defaults = default_settings(entry)
            variant = {name: value for name, value in config.items() if value != defaults[name]}
            changed = variant | {name: getattr(recipe, name) for name in overrides if name != "steps"}
            for seed in request.each_seed():
                description = Description(
                    dataset=dataset.name,
                    classes=dataset.classes,
                    domains={domain.name: domain.abbreviation for domain in dataset.domains},
                    targets=dataset.targets,
                    title=entry.title,
                    variant=variant,
                    command=_command(spec, seed, changed, request, typed, backbone),
                )
                yield Job(
                    spec=spec,
                    seed=seed,
                    description=description,
                    changed=changed,
                    dataset=str(request.dataset),
                    backbone=backbone,
                    shallow=shallow,
                    execution=execution,
                )


def _outlines(dataset: Dataset) -> list[DomainOutline]:
    return [
        DomainOutline(
            name=domain.name,
            abbreviation=domain.abbreviation,
            classes=None
            if (labels := domain.train.labels) is None
            else tuple(dataset.classes[i] for i in np.unique(labels)),
        )
        for domain in dataset.domains
    ]


def _unseen_classes(task: Task, dataset: Dataset) -> str | None:
    labels = find_domain(dataset, task.target).scored.labels
    owned = {name for source in task.sources for name in source.classes}
    unseen = [] if labels is None else [name for i in np.unique(labels) if (name := dataset.classes[i]) not in owned]
    if labels is None or not unseen:
        return None
    sources = "+".join(source.name for source in task.sources)
    if len(unseen) == len(np.unique(labels)):
        raise MudabenchError(
            f"{task.target} has no class in common with {sources}: it has {some_of(unseen)}. Name the classes alike, "
            f"or, if {task.target} has no labels, put its images directly in its folder."
        )
    return f"{task.target} has classes that {sources} lacks, and their images count as wrong: {', '.join(unseen)}."


def _refuse_too_many(request: Request, runs: int, planned: int) -> None:
    for values in request.settings.values():
        runs *= len(values)
    if planned + runs * len(request.each_seed()) > MOST_RUNS:
        raise UsageError(f"That asks for more than {MOST_RUNS:,} runs, the limit for one command. Use a smaller grid.")


def _refuse_tiny_domains(task: Task, dataset: Dataset, recipe: Recipe) -> None:
    sizes = {task.target: len(find_domain(dataset, task.target).train.samples)}
    for source in task.sources:
        split = find_domain(dataset, source.name).train
        sizes[source.name] = len(source_rows(split, source, dataset.classes, recipe.holdout)[0])
    for name, size in sizes.items():
        if size < 2:
            raise MudabenchError(f"{name} has {size} image(s) to train on, and batch norm needs 2. Add images to it.")


def _command(
    spec: RunSpec,
    seed: int,
    settings: Mapping[str, Setting],
    request: Request,
    typed: Execution,
    backbone: BackboneChoice,
) -> str:
    """Paths stay as they were typed, so the command works from the same folder."""
    options: list[tuple[str, object]] = [
        ("dataset", request.dataset),
        ("data-dir", typed.data_dir),
        ("track", spec.track),
        ("backbone", request.backbone if backbone.file else backbone.name),
        ("protocol", spec.protocol),
        ("method", join_list([spec.method.name])),
        ("sources", join_list(source.name for source in spec.sources)),
        ("target", join_list([spec.target])),
        ("shift", None if spec.shift == "none" else spec.shift),
        ("steps", spec.recipe.steps),
        ("precision", spec.precision),
        ("seed", seed),
        *(("set", f"{name}={join_list([setting_text(value)])}") for name, value in settings.items()),
        *(("plugin", plugin) for plugin in typed.plugins if spec.method.source_digest),
    ]
    words = [word for name, value in options if value is not None for word in (f"--{name}", str(value))]
    return shlex.join(["mudabench", "run", *words, *["--skip-bad-images"] * typed.skip_bad_images])
