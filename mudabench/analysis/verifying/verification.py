"""The check that a bundle is consistent with itself.

Its accuracies are recomputed from its predictions. That cannot show honesty: someone who forges both will pass.
"""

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

_SETUP_TEXTS: dict[str, Callable[[RunSpec], str]] = {
    "data": lambda spec: spec.data[:12],
    "backbones": lambda spec: f"{spec.backbone} ({(spec.weights or 'no weights')[:12]}, {spec.track})",
    "budgets": lambda spec: counted(spec.recipe.steps, "step"),
}


def check_bundle(path: Path, methods_dir: Path | None = None) -> list[tuple[str, str]]:
    """Check a bundle, and return the level ("error", "flag" or "ok") and the message of each finding.

    If `methods_dir`, the folder of plug-ins, is given, the bundle is also checked as a submission to the leaderboard.
    """
    runs, errors = read_parts(path)
    for run in runs:
        errors += _contradictions(run)
    errors += _disagreements(runs)

    boards = build_boards(runs, newest_and=None)
    flags = [*data_notes(runs), *_unequal_setups(runs)]
    for board in boards:
        flags += _missing_or_unequal(board)
    flags += [f"Run {run.record.run_id} {run.record.status}: {run.record.error}" for run in runs if not run.done]

    if methods_dir is not None:
        errors += broken_rules(runs, published_runs(but=bundle_files(path)), methods_dir)

    findings = [("error", line) for line in errors]
    findings += [("flag", line) for line in dict.fromkeys(flags)]
    if errors:
        return findings
    if methods_dir is not None:
        joining = counted(sum(len(board.rows_and_ceilings) for board in boards), "new row")
        findings.append(("ok", f"It keeps the rules for a submission: {joining} in {counted(len(boards), 'table')}."))
    findings.append(("ok", _summary(runs)))
    return findings


def _summary(runs: Sequence[StoredRun]) -> str:
    """Say what has been checked in a bundle that has no errors, and what that does not show."""
    figures = sum(len(_accuracies(chosen)) for run in runs for chosen in run.record.selections.values())
    summary = f"All {figures:,} accuracies of {counted(len(runs), 'run')} follow from their predictions."
    summary += " Class means and a search's picks are not stored, but computed from these predictions and scores."
    summary += " That shows consistency, not honesty."
    if leaky := sum(run.record.leaked > 0 for run in runs):
        summary += f" But a leak flatters {counted(leaky, 'run')}, as is flagged above."
    return summary


def _accuracies(chosen: EvalPoint, heads: Sequence[str] | None = None) -> list[float]:
    """Return the accuracy recorded at an evaluation point, followed by that of each head."""
    if chosen.accuracy is None:
        return []
    if not chosen.head_accuracy:
        return [chosen.accuracy]
    head_accuracies = [chosen.head_accuracy[head] for head in heads or chosen.head_accuracy]
    return [chosen.accuracy, *head_accuracies]


def refuse_misstated(rows: Sequence[Row]) -> None:
    """Raise an error if any run of these rows records an accuracy that its predictions do not give."""
    for row in rows:
        for run in row.all_runs:
            if wrong := next(_misstated_accuracies(run), None):
                raise MudabenchError(f"{printable(wrong)}. Do not rely on this run; repeat it.")


def _misstated_accuracies(run: StoredRun) -> Iterator[str]:
    """Describe each recorded accuracy that differs from the one computed from the run's predictions."""
    record = run.record
    names = ("accuracy", *(f"{head} head's accuracy" for head in record.heads))
    for rule, measured in (run.measured(run.metric) or {}).items():
        recorded = _accuracies(record.selections[rule], record.heads)
        for name, stated, actual in zip(names, recorded, measured, strict=True):
            if not math.isclose(stated, actual, abs_tol=1e-9):
                yield f"{run.origin}: its {name} under {rule} is {stated:g}, but its predictions give {actual:g}"


def _contradictions(run: StoredRun) -> Iterator[str]:
    """Describe each way in which one run is damaged or contradicts itself."""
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
    """Describe conflicts between runs: a run that is there twice, or one target with different labels."""
    for run_id, copies in group_by(runs, lambda run: run.record.run_id).items():
        if len(copies) > 1:
            yield f"Run {run_id} is in the bundle {len(copies)} times"
    done = [run.record for run in runs if run.done]
    for (target, *_), records in group_by(done, lambda record: _scored_on(record.spec)).items():
        if len({(record.labels_digest, record.target_size) for record in records}) > 1:
            yield f"Runs on the same data were scored on different labels for {target}"


def _scored_on(spec: RunSpec) -> tuple[object, ...]:
    """Return a key that is the same for runs that must have been scored on the same target labels.

    It includes the conditions that leave out some of the target's samples, as a label shift does.
    """
    known_classes = None
    if spec.is_open_set:
        known_classes = frozenset(name for source in spec.sources for name in source.classes)
    thinning = [(condition, value) for condition, value in in_force(spec).items() if condition.thin_target]
    return spec.target, spec.data, known_classes, *thinning


def _unequal_setups(runs: Sequence[StoredRun]) -> Iterator[str]:
    """Describe the differences in data, backbone, budget or recipe that split a data set's runs into tables."""
    for dataset, members in group_by(runs, lambda run: run.record.description.dataset).items():
        specs = [run.record.spec for run in members]
        recipes = [spec.recipe.model_dump(exclude={"steps"}) for spec in specs]
        varying = [name for name in recipes[0] if len({recipe[name] for recipe in recipes}) > 1]
        values = {what: list(map(measure, specs)) for what, measure in _SETUP_TEXTS.items()}
        values["recipes"] = [settings_text({name: recipe[name] for name in varying}) for recipe in recipes]
        for what, each in values.items():
            methods_by_value: dict[str, set[str]] = {}
            for value, spec in zip(each, specs, strict=True):
                methods_by_value.setdefault(value, set()).add(spec.method.name)
            if len(methods_by_value) > 1:
                shares = [f"{value} for {', '.join(sorted(names))}" for value, names in methods_by_value.items()]
                yield f"Unequal {what} on {dataset}, so these are in separate tables: {'; '.join(shares)}"


def _missing_or_unequal(board: Board) -> Iterator[str]:
    """Describe a board's missing seeds, trials and tasks, and rows with unequal numbers of trials or steps.

    A seed is missing if the table has it elsewhere, or if it lies between two that the table has.
    """
    seeds = board.seeds
    if max(seeds) - min(seeds) < 2 * len(seeds) + 5:  # scattered seeds, such as 1, 42 and 2024, have no gaps to fill
        seeds = set(range(min(seeds), max(seeds) + 1))
    if unequal := unequal_searches(board):
        yield f"Unequal search budgets in {board.title}: {unequal}"
    for row in board.rows_and_ceilings:
        for task, runs in row.runs.items():
            for source, group in by_source(runs).items():
                missing = sorted(seeds - {run.record.seed for run in group})
                if missing:
                    where = task.label + (f" from {source}" if source else "")
                    yield f"Missing seeds in {board.title}: {row.name} on {where} lacks {', '.join(map(str, missing))}"
            searches = group_by(runs, lambda run: (run.record.seed, run.record.spec.sources)).values()
            short = sorted({tried[0].record.seed for tried in searches if len(tried) < row.trials})
            if short:
                yield f"Missing trials in {board.title}: {row.name} on {task.label}, seed {', '.join(map(str, short))}"
        if row.own_budget:
            yield f"Unequal budgets in {board.title}: {row.own_budget}"
        if absent := [task.label for task in board.tasks if task not in row.runs]:
            yield f"Missing tasks in {board.title}: {row.name} lacks {'; '.join(absent)}"
