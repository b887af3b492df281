"""The papers' main table, and its ablations."""

from collections import Counter
from collections.abc import Sequence

from mudabench.names import Rule
from mudabench.report.boards import Board
from mudabench.report.contrasts import Contrast, contrast, correct_together, gains_over_baseline
from mudabench.report.document import Entry, Table
from mudabench.report.grids import ablations, headline_rows, unequal_searches
from mudabench.report.rows import BASELINE, Row
from mudabench.report.statistics import best_and_tied
from mudabench.report.tables.wording import (
    MARKS,
    MISSING,
    advantage_notes,
    average_entry,
    baseline_aside,
    caption,
    cell_entry,
    difference_entry,
    gain_entry,
    mark_best_two,
    names,
    p_entry,
    words,
)
from mudabench.text import counted, some_of

WELCH = "Welch's t-test on each seed's average over the tasks, with Holm's correction"
PAIRS = "Variants of one method share their random streams, so with the same seeds they are tested as pairs."


def leaderboard(board: Board, rule: Rule) -> Table:
    rows, gains = headline_rows(board), gains_over_baseline(board, rule)
    figures = [accuracy_entries(board, row, rule) for row in rows]
    for column in zip(*figures, strict=True):
        mark_best_two(column)
    return Table(
        kind="leaderboard",
        title="Accuracy",
        caption=caption([board], "Target accuracy (%), mean ± SD over n seeds", rule, f"Test: {WELCH}."),
        header=["Standards", "Method", *(task.label for task in board.tasks), "Avg", "Gain", "p (Holm)"],
        rows=[[*names(row), *entries, *_gain(row, gains.get(row))] for row, entries in zip(rows, figures, strict=True)],
        notes=_leaderboard_notes(board, rows, gains, rule),
        rule=rule,
    )


def accuracy_entries(board: Board, row: Row, rule: Rule) -> list[Entry]:
    return [*(cell_entry(board, row, task, rule) for task in board.tasks), average_entry(row, board.tasks, rule)]


def _rivals_note(board: Board, rows: Sequence[Row], rule: Rule) -> list[str]:
    """In words and not as a mark, since noise alone can put a low row among them."""
    best, tied = best_and_tied([row.average(board.tasks, rule) for row in rows])
    rivals = some_of([f"{rows[place].label} ({rows[place].protocol})" for place in sorted(tied)], 10)
    return [
        f"These seeds cannot tell the best Avg from that of {rivals}, at the 5% level corrected over all pairs. "
        "That is no ranking: a low row is among them if it is noisy."
    ] * bool(best and tied)


def _gain(row: Row, found: Contrast | None) -> list[Entry]:
    if found is None:
        return [words("baseline" if row.method.name == BASELINE else MISSING), words(MISSING)]
    return [gain_entry(found.gain, baseline_aside(row, found.against)), p_entry(found)]


def _leaderboard_notes(board: Board, rows: list[Row], gains: dict[Row, Contrast], rule: Rule) -> list[str]:
    notes = [f"{MARKS} Neither is a test.", *_rivals_note(board, rows, rule)]
    if gains:
        what = "Gain: points of Avg over source-only under the same standard, unless another is named."
        notes.append(f"{what} {_family_note(gains)}")
    elif not any(row.method.name == BASELINE and row.average(board.tasks, rule) for row in rows):
        notes.append("There are no gains, because source-only has not finished these tasks: run --method source-only.")
    if any(row.method.name == "bn-only" for row in rows):
        notes.append("BN only is a control: target batches reach the batch-norm statistics, but no loss.")
    notes += [*advantage_notes(rows), *(f"Unequal budget: {row.own_budget}." for row in board.rows if row.own_budget)]
    if any(len({frozenset(row.cell(task, rule).accuracies) for task in board.tasks}) > 1 for row in rows):
        notes.append("Avg counts only the seeds that finished every task. A row that lacks a task has none.")
    if any(row.trials > 1 for row in rows):
        notes.append(
            "search=N: within each seed, the rule picks one of N trials and its checkpoint, and never a failed trial. "
            "The rule last has no score, so it keeps the defaults. A seed counts once it has all N."
        )
    if unequal := unequal_searches(board):
        notes.append(f"Unequal searches: {unequal}.")
    if len(rows) < len(board.rows):
        notes.append("Settings that were tried on only some tasks are in the table of ablations.")
    if failed := Counter(run.record.status for run in board.runs if not run.done):
        outcomes = " and ".join(f"{counted(count, 'run')} {status}" for status, count in failed.items())
        notes.append(f"{outcomes}. A mean covers the seeds that finished, which may flatter it.")
    return notes


def _family_note(family: dict[Row, Contrast]) -> str:
    return f"p is corrected over {counted(sum(found.p_holm is not None for found in family.values()), 'such test')}."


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
        caption=caption(
            [board], "Target accuracy (%) with a part or a setting changed", rule, f"Test: {WELCH}. {PAIRS}"
        ),
        header=["Standards", "Method", *(task.label for task in board.tasks), "Avg", "Change", "p (Holm)"],
        rows=[[*names(row), *accuracy_entries(board, row, rule), *change(row)] for row in rows],
        notes=[
            f"Change: points over the reference above it, on the tasks that both have. {_family_note(changes)}",
            *advantage_notes(rows),
        ],
        rule=rule,
    )
