"""Runs as one long table."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mudabench.core.names import RULES, Shift, Track, settings_text
from mudabench.store.results import read_results
from mudabench.store.sharing import for_sharing
from mudabench.store.stored_run import StoredRun

_COLUMNS = (
    *("dataset", "backbone", "track", "shift", "protocol", "method", "variant", "sources", "target", "seed"),
    *("selection", "accuracy", "status", "run_id", "step", "steps", "precision", "recipe", "data", "error"),
    *("code", "label_shift", "trial", "class_accuracy", "target_size"),
)


def results_frame(runs: Iterable[StoredRun]) -> pd.DataFrame:
    """A row per run and selection rule. A failed run has one, under `last`. A trial shows the values that it drew."""
    rows = []
    for stored in runs:
        record = stored.record
        spec, description = record.spec.as_trained(record.seed), record.description
        drawn = {name: value for name, value in record.drawn.items() if name in spec.method.config}
        run = {
            **spec.model_dump(include={"backbone", "track", "shift", "label_shift", "protocol", "target", "precision"}),
            **record.model_dump(include={"seed", "status", "error"}),
            "dataset": description.dataset,
            "method": spec.method.name,
            "variant": settings_text(description.variant | drawn),
            "sources": "+".join(source.name for source in spec.sources),
            "run_id": record.run_id,
            "steps": spec.recipe.steps,
            "recipe": settings_text(spec.recipe.model_dump(exclude={"steps"}, exclude_defaults=True)),
            "data": spec.data[:16],
            "code": (spec.method.source_digest or "")[:8] or f"built-in v{spec.method.version}",
            "trial": spec.trial_number,
            "target_size": record.target_size or None,
        }
        class_means = {rule: scores[0] for rule, scores in (stored.unread().measured("class-mean") or {}).items()}
        chosen = [(rule, record.selections[rule]) for rule in RULES if rule in record.selections]
        outcomes = [
            {"selection": rule, "accuracy": point.accuracy, "step": point.step, "class_accuracy": class_means.get(rule)}
            for rule, point in chosen
        ]
        rows += [run | outcome for outcome in outcomes or [{"selection": "last"}]]
    types = {"accuracy": float, "class_accuracy": float, "step": "Int64", "target_size": "Int64"}
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype(types)


def sorted_frame(runs: Iterable[StoredRun]) -> pd.DataFrame:
    """For a report, which may be passed on, and so names only the kind of each failure."""
    runs = [replace(run, record=for_sharing(run.record)) if run.record.error else run for run in runs]
    order = [*_COLUMNS[:4], "label_shift", *_COLUMNS[4:6], "trial", *_COLUMNS[6:10], "run_id"]
    return results_frame(runs).sort_values(order, kind="stable", ignore_index=True)


def load_results(
    results_dir: str | Path = "results",
    *,
    dataset: str | None = None,
    track: Track | None = None,
    backbone: str | None = None,
    shift: Shift | None = None,
    label_shift: str | None = None,
) -> pd.DataFrame:
    """A row per run and selection rule in a results folder or a bundle, as `report --format csv` gives them."""
    results = read_results(results_dir).only(
        dataset=dataset, track=track, backbone=backbone, shift=shift, label_shift=label_shift
    )
    return sorted_frame(results.runs)
