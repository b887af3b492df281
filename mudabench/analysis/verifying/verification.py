"""Whether a bundle agrees with itself. Someone who forges the predictions too will pass: this cannot show honesty."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from mudabench.analysis.ranking.boards import Board, build_boards
from mudabench.analysis.ranking.data_notes import data_notes
from mudabench.analysis.ranking.grids import unequal_searches
from mudabench.analysis.ranking.rows import Row, by_source
from mudabench.analysis.verifying.submission import broken_rules
from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.names import settings_text
from mudabench.core.text import counted, printable
from mudabench.protocols.conditions import in_force
from mudabench.protocols.rules import LAST
from mudabench.store.bundle_parts import bundle_files, read_parts
from mudabench.store.record import EvalPoint
from mudabench.store.results import published_runs
from mudabench.store.selection import choose_points
from mudabench.store.spec import RunSpec
from mudabench.store.stored_run import StoredRun

_FOOTING: dict[str, Callable[[RunSpec], str]] = {
    "data": lambda spec: spec.data[:12],
    "backbones": lambda spec: f"{spec.backbone} ({(spec.weights or 'no weights')[:12]}, {spec.track})",
    "budgets": lambda spec: counted(spec.recipe.steps, "step"),
}


def check_bundle(path: Path, methods_dir: Path | None = None) -> list[tuple[str, str]]:
    """The level and the message of each finding. With the folder of plug-ins, it is checked as a submission too."""
    runs, errors = read_parts(path)
    errors += [line for run in runs for line in _contradictions(run)]
    errors += _disagreements(runs)
    boards = build_boards(runs, newest_and=None)
    flags = [*data_notes(runs), *_unequal_footing(runs), *(line for board in boards for line in _gaps(board))]
    flags += [f"Run {run.record.run_id} {run.record.status}: {run.record.error}" for run in runs if not run.done]

    if methods_dir is not None:
        errors += broken_rules(runs, published_runs(but=bundle_files(path)), methods_dir)

    findings = [*(("error", line) for line in errors), *(("flag", line) for line in dict.fromkeys(flags))]
    if not errors:
        if methods_dir is not None:
            joining = counted(sum(len(board.rows_and_ceilings) for board in boards), "new row")
            findings.append(
                ("ok", f"It keeps the rules for a submission: {joining} in {counted(len(boards), 'table')}.")
            )
        figures = sum(len(_accuracies(chosen)) for run in runs for chosen in run.record.selections.values())
        summary = f"All {figures:,} accuracies of {counted(len(runs), 'run')} follow from their predictions."
        summary += " Class means and a search's picks are not stored, but computed from these predictions and scores."
        summary += " That shows consistency, not honesty."
        if leaky := sum(run.record.leaked > 0 for run in runs):
            summary += f" But a leak flatters {counted(leaky, 'run')}, as is flagged above."
        findings.append(("ok", summary))
    return findings


def _accuracies(chosen: EvalPoint, heads: Sequence[str] | None = None) -> list[float]:
    of_heads = [chosen.head_accuracy[head] for head in heads or chosen.head_accuracy] if chosen.head_accuracy else []
    return [] if chosen.accuracy is None else [chosen.accuracy, *of_heads]


def refuse_misstated(rows: Sequence[Row]) -> None:
    runs = (run for row in rows for cell in row.runs.values() for run in cell)
    if wrong := next((line for run in runs for line in _misstated_accuracies(run)), None):
        raise MudabenchError(f"{printable(wrong)}. Do not rely on this run; repeat it.")


def _misstated_accuracies(run: StoredRun) -> Iterator[str]:
    record = run.record
    names = ("accuracy", *(f"{head} head's accuracy" for head in record.heads))
    for rule, measured in (run.measured(run.metric) or {}).items():
        for name, stated, actual in zip(
            names, _accuracies(record.selections[rule], record.heads), measured, strict=True
        ):
            if not math.isclose(stated, actual, abs_tol=1e-9):
                yield f"{run.origin}: its {name} under {rule} is {stated:g}, but its predictions give {actual:g}"


def _contradictions(run: StoredRun) -> Iterator[str]:
    yield from run.find_damage()
    yield from _misstated_accuracies(run)
    record = run.record
    if run.curves:
        checkpoints = run.curves.checkpoints
        try:
            expected = {rule: checkpoints[position] for rule, position in choose_points(checkpoints).items()}
        except (IndexError, KeyError, ValueError):  # no checkpoints, or some lack a score or an accuracy
            expected = {}
        if expected != record.selections:
            yield f"{run.origin}: its selected evaluation points are not those that the rules take from its curves"
    if run.done and (not record.effort or record.effort.steps != record.selections[LAST].step):
        yield f"{run.origin}: its last evaluation point is not at the end of its training"


def _disagreements(runs: Sequence[StoredRun]) -> Iterator[str]:
    for run_id, copies in group_by(runs, lambda run: run.record.run_id).items():
        if len(copies) > 1:
            yield f"Run {run_id} is in the bundle {len(copies)} times"
    done = [run.record for run in runs if run.done]
    for (target, *_), records in group_by(done, lambda record: _scored_on(record.spec)).items():
        if len({(record.labels_digest, record.target_size) for record in records}) > 1:
            yield f"Runs on the same data were scored on different labels for {target}"


def _scored_on(spec: RunSpec) -> tuple[object, ...]:
    known = spec.is_open_set and frozenset(name for source in spec.sources for name in source.classes)
    return spec.target, spec.data, known, *((each, value) for each, value in in_force(spec).items() if each.thin_target)


def _unequal_footing(runs: Sequence[StoredRun]) -> Iterator[str]:
    for dataset, members in group_by(runs, lambda run: run.record.description.dataset).items():
        specs = [run.record.spec for run in members]
        recipes = [spec.recipe.model_dump(exclude={"steps"}) for spec in specs]
        varying = [name for name in recipes[0] if len({recipe[name] for recipe in recipes}) > 1]
        values = {what: list(map(measure, specs)) for what, measure in _FOOTING.items()}
        values["recipes"] = [settings_text({name: recipe[name] for name in varying}) for recipe in recipes]
        for what, each in values.items():
            users = group_by(zip(each, specs, strict=True), lambda pair: pair[0])
            if len(users) > 1:
                shares = (
                    f"{v} for {', '.join(sorted({s.method.name for _, s in pairs}))}" for v, pairs in users.items()
                )
                yield f"Unequal {what} on {dataset}, so these are in separate tables: {'; '.join(shares)}"


def _gaps(board: Board) -> Iterator[str]:
    """A seed is missing if the table has it elsewhere, or if it lies between two that the table has."""
    seeds = board.seeds
    if max(seeds) - min(seeds) < 2 * len(seeds) + 5:  # seeds such as 1, 42 and 2024 are no series
        seeds = set(range(min(seeds), max(seeds) + 1))
    if unequal := unequal_searches(board):
        yield f"Unequal search budgets in {board.title}: {unequal}"
    for row in board.rows_and_ceilings:
        for task, runs in row.runs.items():
            for source, group in by_source(runs).items():
                if missing := sorted(seeds - {run.record.seed for run in group}):
                    where = task.label + (f" from {source}" if source else "")
                    yield f"Missing seeds in {board.title}: {row.name} on {where} lacks {', '.join(map(str, missing))}"
            lacking = group_by(runs, lambda run: (run.record.seed, run.record.spec.sources)).values()
            if short := sorted({tried[0].record.seed for tried in lacking if len(tried) < row.trials}):
                yield f"Missing trials in {board.title}: {row.name} on {task.label}, seed {', '.join(map(str, short))}"
        if row.own_budget:
            yield f"Unequal budgets in {board.title}: {row.own_budget}"
        if absent := [task.label for task in board.tasks if task not in row.runs]:
            yield f"Missing tasks in {board.title}: {row.name} lacks {'; '.join(absent)}"
