"""The papers' main table, and the tables that look inside its rows."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import fmean

from mudabench.names import Rule
from mudabench.report.boards import Board, counted
from mudabench.report.contrasts import Contrast, contrast, correct_together, gains_over_baseline
from mudabench.report.document import Entry, Table
from mudabench.report.grids import ablations, headline_rows
from mudabench.report.rows import BASELINE, Row, Task
from mudabench.report.statistics import Sample, best_and_tied
from mudabench.report.tables.wording import (
    MISSING,
    average_entry,
    caption,
    cell_entry,
    difference_entry,
    names,
    p_entry,
    sample_entry,
    single_best_notes,
    words,
)
from mudabench.store.record import Checkpoint

WELCH = "Welch's t-test on each seed's average over the tasks, with Holm's correction"


def leaderboard(board: Board, rule: Rule) -> Table:
    rows, gains = headline_rows(board), gains_over_baseline(board, rule)
    figures = [_accuracies(board, row, rule) for row in rows]
    for column in zip(*figures, strict=True):
        _emphasise(column)
    return Table(
        kind="leaderboard",
        title="Accuracy",
        caption=caption([board], "Target accuracy (%), mean ± SD over n seeds", rule, f"Test: {WELCH}."),
        header=["Standards", "Method", *(task.label for task in board.tasks), "Avg", "Gain", "p (Holm)"],
        rows=[[*names(row), *entries, *_gain(row, gains.get(row))] for row, entries in zip(rows, figures, strict=True)],
        notes=_leaderboard_notes(board, rows, gains, rule),
        rule=rule,
    )


def _accuracies(board: Board, row: Row, rule: Rule) -> list[Entry]:
    return [*(cell_entry(board, row, task, rule) for task in board.tasks), average_entry(row, board.tasks, rule)]


def _emphasise(column: Sequence[Entry]) -> None:
    best, tied = best_and_tied([None if e.value is None else Sample(e.value, e.sd, e.n or 1) for e in column])
    for position, entry in enumerate(column):
        entry.emphasis = "best" if position in best else "tied" if position in tied else None


def _gain(row: Row, found: Contrast | None) -> list[Entry]:
    if found is None:
        return [words("baseline" if row.method.name == BASELINE else MISSING), words(MISSING)]
    gain = difference_entry(found.gain)
    if found.against.protocol != row.protocol or found.against.label != found.against.title:
        gain.aside = f"over {found.against.name}"
    return [gain, p_entry(found)]


def _leaderboard_notes(board: Board, rows: list[Row], gains: dict[Row, Contrast], rule: Rule) -> list[str]:
    notes = [
        "Bold: the best mean in its column. Underlined: not told apart from the best at the 5% level, corrected over "
        "all pairs in the column. One seed, or no variance on either side, allows no test and so no underline."
    ]
    if gains:
        tests = sum(found.p_holm is not None for found in gains.values())
        notes.append(
            "Gain: points of Avg over source-only under the same standard, unless another is named. "
            f"p is corrected over {counted(tests, 'such test')}."
        )
    elif not any(row.method.name == BASELINE and row.average(board.tasks, rule) for row in rows):
        notes.append("There are no gains, because source-only has not finished these tasks: run --method source-only.")
    if any(row.method.name == "bn-only" for row in rows):
        notes.append("BN only is a control: target batches reach the batch-norm statistics, but no loss.")
    notes += [*single_best_notes(rows), *(f"Unequal budget: {row.own_budget}." for row in board.rows if row.own_budget)]
    if any(len({frozenset(row.cell(task, rule).accuracies) for task in board.tasks}) > 1 for row in rows):
        notes.append("Avg counts only the seeds that finished every task. A row that lacks a task has none.")
    if len(rows) < len(board.rows):
        notes.append("Settings that were tried on only some tasks are in the table of ablations.")
    if failed := Counter(run.record.status for run in board.runs if not run.done):
        outcomes = " and ".join(f"{counted(count, 'run')} {status}" for status, count in failed.items())
        notes.append(f"{outcomes}. A mean covers the seeds that finished, which may flatter it.")
    return notes


def ablation_table(board: Board, rule: Rule) -> Table | None:
    families = ablations(board)
    changes = {
        row: found
        for whole, changed in families.items()
        for row in changed
        if (found := contrast(row, whole, board.tasks, rule))
    }
    correct_together(list(changes.values()))

    def change(row: Row) -> list[Entry]:
        if row not in changes:
            return [words("reference" if row in families else MISSING), words(MISSING)]
        found, entry = changes[row], difference_entry(changes[row].gain)
        if len(found.tasks) < len(board.tasks):
            entry.aside = f"on {'; '.join(task.label for task in found.tasks)}"
        return [entry, p_entry(found)]

    rows = [row for whole, changed in families.items() for row in (whole, *changed)]
    if not rows:
        return None
    return Table(
        kind="ablation",
        title="Ablations and variants",
        caption=caption([board], "Target accuracy (%) with a part or a setting changed", rule, f"Test: {WELCH}."),
        header=["Standards", "Method", *(task.label for task in board.tasks), "Avg", "Change", "p (Holm)"],
        rows=[[*names(row), *_accuracies(board, row, rule), *change(row)] for row in rows],
        notes=["Change: points over the reference above it, on the tasks that both have.", *single_best_notes(rows)],
        rule=rule,
    )


def heads_table(board: Board, rule: Rule) -> Table | None:
    lines = []
    for row in headline_rows(board):
        heads = {
            head for task in board.tasks for run in row.cell(task, rule).runs.values() for head in run.record.heads
        }
        if not heads:
            continue
        measures: list[tuple[str, _Measure]] = [
            (f"{head} head", _head(head)) for head in board.description.domains if head in heads
        ]
        measures += [("Mean of heads", _over_heads(fmean)), ("Gap between heads", _over_heads(_gap))]
        for name, measure in measures:
            lines.append([words(row.label), words(name), *_measured(row, board.tasks, rule, measure)])
        lines.append([words(row.label), words("Combined"), *_accuracies(board, row, rule)])
    if not lines:
        return None
    return Table(
        kind="heads",
        title="Accuracy of each classifier",
        caption=caption([board], "Target accuracy (%) of each source's classifier, and of their combination", rule),
        header=["Method", "Classifier", *(task.label for task in board.tasks), "Avg"],
        rows=lines,
        notes=["A head is named after its source. Gap: the best head less the worst, within each seed."],
        rule=rule,
    )


_Measure = Callable[[Checkpoint], float | None]


def _head(name: str) -> _Measure:
    return lambda chosen: chosen.head_accuracy.get(name)


def _over_heads(summary: Callable[[list[float]], float]) -> _Measure:
    return lambda chosen: summary(list(chosen.head_accuracy.values())) if chosen.head_accuracy else None


def _gap(accuracies: list[float]) -> float:
    return max(accuracies) - min(accuracies)


def _measured(row: Row, tasks: Sequence[Task], rule: Rule, measure: _Measure) -> list[Entry]:
    """An entry for each task, and one for the average."""
    by_task = [
        {
            seed: value
            for seed, run in row.cell(task, rule).runs.items()
            if (value := measure(run.record.selections[rule])) is not None
        }
        for task in tasks
    ]
    averages = [fmean([task[seed] for task in by_task]) for seed in set.intersection(*map(set, by_task))]
    columns = [*(list(task.values()) for task in by_task), averages]
    return [sample_entry(Sample.of(values)) if values else words(MISSING) for values in columns]
