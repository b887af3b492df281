"""Runs as one long table."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from mudabench.names import RULES, Shift, Track, settings_text
from mudabench.store.record import RunRecord
from mudabench.store.results import read_results

_COLUMNS = (
    *("dataset", "backbone", "track", "shift", "protocol", "method", "variant", "sources", "target", "seed"),
    *("selection", "accuracy", "status", "run_id", "step", "steps", "precision", "recipe", "data", "error"),
    "code",
)


def results_frame(records: Iterable[RunRecord]) -> pd.DataFrame:
    """A row per run and selection rule. A failed run has one, under `last`."""
    rows = []
    for record in records:
        spec, description = record.spec, record.description
        run = {
            **spec.model_dump(include={"backbone", "track", "shift", "protocol", "target", "precision"}),
            **record.model_dump(include={"seed", "status", "error"}),
            "dataset": description.dataset,
            "method": spec.method.name,
            "variant": settings_text(description.variant),
            "sources": "+".join(source.name for source in spec.sources),
            "run_id": record.run_id,
            "steps": spec.recipe.steps,
            "recipe": settings_text(spec.recipe.model_dump(exclude={"steps"}, exclude_defaults=True)),
            "data": spec.data[:16],
            "code": (spec.method.source_digest or "")[:8] or f"built-in v{spec.method.version}",
        }
        chosen = [(rule, record.selections[rule]) for rule in RULES if rule in record.selections]
        outcomes = [{"selection": rule, "accuracy": point.accuracy, "step": point.step} for rule, point in chosen]
        rows += [run | outcome for outcome in outcomes or [{"selection": "last"}]]
    return pd.DataFrame(rows, columns=list(_COLUMNS)).astype({"accuracy": float, "step": "Int64"})


def sorted_frame(records: Iterable[RunRecord]) -> pd.DataFrame:
    return results_frame(records).sort_values([*_COLUMNS[:10], "run_id"], kind="stable", ignore_index=True)


def load_results(
    results_dir: str | Path = "results",
    *,
    dataset: str | None = None,
    track: Track | None = None,
    backbone: str | None = None,
    shift: Shift | None = None,
) -> pd.DataFrame:
    """A row per run and selection rule in a results folder or a bundle, as `report --format csv` gives them."""
    results = read_results(results_dir).only(dataset=dataset, track=track, backbone=backbone, shift=shift)
    return sorted_frame(run.record for run in results.runs)
