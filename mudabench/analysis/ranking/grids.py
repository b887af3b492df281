"""Grouping a method's rows into grids and ablations, picking the main table's rows, and comparing search budgets."""

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Row
from mudabench.analysis.significance.contrasts import Contrast, contrast, correct_together
from mudabench.core.grouping import group_by
from mudabench.core.names import RuleName
from mudabench.core.text import counted, some_of

ABLATIONS = {"mfsan-mmd": "mfsan", "mfsan-disc": "mfsan"}


def grids(board: Board) -> list[list[Row]]:
    """Return the board's grids. A grid is two or more rows that run the same code and differ only in their settings."""
    groups = group_by(
        _unsearched(board), lambda row: (row.protocol, row.method.name, row.method.version, row.method.source_digest)
    )
    # If the same settings ran in two precisions, the row with more runs is kept.
    found = []
    for rows in groups.values():
        by_settings = group_by(rows, lambda row: str(sorted(row.method.config.items())))
        if len(by_settings) > 1:
            found.append([max(alike, key=_run_count) for alike in by_settings.values()])
    return found


def _unsearched(board: Board) -> list[Row]:
    return [row for row in board.rows if row.trials == 1]


def _run_count(row: Row) -> int:
    return sum(map(len, row.runs.values()))


def ablations(board: Board) -> dict[Row, list[Row]]:
    """Map each method's row with default settings to the rows that change or drop a part of the method."""
    families = group_by(
        _unsearched(board),
        # A plug-in, which has a digest, is kept apart from a built-in method of the same name.
        lambda row: (row.protocol, row.method.source_digest is None, ABLATIONS.get(row.method.name, row.method.name)),
    )
    found = {}
    for (*_, name), rows in families.items():
        whole = [row for row in rows if row.method.name == name and not row.variant]
        changed = [row for row in rows if row not in whole]
        if whole and changed:
            reference = max(whole, key=lambda row: (row.method.version, _run_count(row)))
            found[reference] = changed
    return found


def ablation_changes(board: Board, rule: RuleName) -> dict[Row, Contrast]:
    """Test each ablation against its whole method, with Holm's correction over all of them."""
    changes = {}
    for whole, changed in ablations(board).items():
        for row in changed:
            if change := contrast(row, whole, board.tasks, rule):
                changes[row] = change
    correct_together(changes.values())
    return changes


def headline_rows(board: Board) -> list[Row]:
    """Return the rows of the main table.

    That leaves out the variants that were tried on fewer tasks than their method, such as a sensitivity sweep.
    """
    partial: set[Row] = set()
    for whole, changed in ablations(board).items():
        partial.update(row for row in changed if row.variant and len(row.runs) < len(whole.runs))
    return [row for row in board.rows if row not in partial]


def unequal_searches(board: Board) -> str | None:
    """Describe how many trials each method had, or return None if all had the same number."""
    budgets: dict[str, int] = {}
    for row in board.rows:
        name = f"{row.protocol}/{row.method.name}"
        budgets[name] = max(budgets.get(name, 1), row.trials)
    by_trials = group_by(budgets, lambda name: budgets[name])
    if len(by_trials) < 2:
        return None
    return "; ".join(
        f"{counted(trials, 'trial')} for {some_of(by_trials[trials])}" for trials in sorted(by_trials, reverse=True)
    )
