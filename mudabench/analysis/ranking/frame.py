"""The conversion of stored runs into one long DataFrame."""

from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from mudabench.analysis.measures.cost import machine
from mudabench.core.names import RuleName, settings_text
from mudabench.protocols.conditions import CONDITIONS, NONE
from mudabench.protocols.metrics import ACCURACY, METRICS
from mudabench.protocols.registering import is_built_in
from mudabench.protocols.rules import LAST
from mudabench.store.sharing import for_sharing
from mudabench.store.spec import RunSpec
from mudabench.store.stored_run import StoredRun

_USUAL_COLUMNS = (
    *("dataset", "backbone", "track", "shift", "protocol", "method", "variant", "sources", "target", "seed"),
    *("selection", "accuracy", "status", "run_id", "step", "steps", "precision", "recipe", "data", "error"),
    *("code", "label_shift", "trial", "class_accuracy", "target_size", "kind"),
)
_COST = ("seconds", "parameters", "machine")
_ON_THE_DATA = ("leaked", "findings")  # columns only where some run has one
_DRAW_COLUMNS = {name: f"{name}_draw" for name, each in CONDITIONS.items() if each.number and each.drawn}
_CONDITION_COLUMNS = (*CONDITIONS, *_DRAW_COLUMNS.values())
_TAKEN = {*_USUAL_COLUMNS, *_CONDITION_COLUMNS, *_COST, *_ON_THE_DATA, "h_score", "macro_f1"}


def _metric_columns() -> dict[str, str]:
    """Return the name of each metric's column. A plug-in's gets a prefix if it would replace another column."""
    columns = {}
    for name, metric in METRICS.items():
        clashes = metric.column in _TAKEN and not is_built_in(metric.measure)
        columns[name] = f"metric_{metric.column}" if clashes else metric.column
    return columns


def _condition_cells(spec: RunSpec) -> dict[str, object]:
    """Return the value of each condition's column. One that is a number leaves its draw to a column of its own."""
    cells: dict[str, object] = {}
    for name, condition in CONDITIONS.items():
        value = getattr(spec, name)
        cells[name] = condition.number(value) if condition.number else value
        if name in _DRAW_COLUMNS and value != NONE:
            cells[_DRAW_COLUMNS[name]] = condition.split_draw(value)[1]
    return cells


def results_frame(runs: Iterable[StoredRun]) -> pd.DataFrame:
    """Return a table with a row for each run and selection rule.

    A failed run has one row, under `last`. A trial of a search shows the values that it drew.
    """
    columns = _metric_columns()
    rows = []
    for stored in runs:
        record = stored.record
        spec = record.spec.as_trained(record.seed)
        description = record.description
        drawn = {name: value for name, value in record.drawn.items() if name in spec.method.config}
        run = {
            **spec.model_dump(include={"backbone", "track", "protocol", "target", "precision"}),
            **_condition_cells(spec),
            **record.model_dump(include={"seed", "status", "error"}),
            "dataset": description.dataset,
            "kind": spec.modality_name,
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
            "leaked": record.leaked or None,
            "findings": " ".join(record.findings) or None,
        }
        if effort := record.effort:
            run |= {"seconds": effort.seconds, "parameters": effort.parameters, "machine": machine(record)}
        outcomes: dict[RuleName, dict[str, object]] = {
            rule: {"selection": rule, "step": point.step, "accuracy": point.accuracy}
            for rule, point in record.selections.items()
        }
        # The predictions are read through a copy, so that they do not all stay in memory.
        copy = stored.unread()
        for metric in columns.keys() - {ACCURACY}:
            for rule, (value, *_) in (copy.measured(metric) or {}).items():
                outcomes[rule][columns[metric]] = value
        if outcomes:
            rows += [run | outcome for outcome in outcomes.values()]
        else:
            rows.append(run | {"selection": LAST})

    on_the_data = [name for name in _ON_THE_DATA if any(row[name] for row in rows)]
    header = dict.fromkeys([*_USUAL_COLUMNS, *_CONDITION_COLUMNS, *columns.values(), *_COST, *on_the_data])
    table = pd.DataFrame(rows, columns=list(header))
    counts = [name for name, condition in CONDITIONS.items() if condition.is_count]
    counts += _DRAW_COLUMNS.values()
    shares = [name for name, condition in CONDITIONS.items() if condition.number and not condition.is_count]
    floats = [*columns.values(), "seconds", *shares]
    integers = [name for name in ("step", "target_size", "parameters", "leaked", *counts) if name in header]
    return table.astype(dict.fromkeys(floats, "float") | dict.fromkeys(integers, "Int64"))


def sorted_frame(runs: Iterable[StoredRun]) -> pd.DataFrame:
    """Return the table of runs for a report, sorted.

    A report may be passed on, so it names only the kind of each failure.
    """
    runs = [replace(run, record=for_sharing(run.record)) if run.record.error else run for run in runs]
    table = ["dataset", "backbone", "track", *_CONDITION_COLUMNS]
    order = [*table, "protocol", "method", "trial", "variant", "sources", "target", "seed", "run_id"]
    return results_frame(runs).sort_values(order, kind="stable", ignore_index=True)
