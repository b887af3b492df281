"""Grids of settings and ablations: the rows that are versions of one method."""

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Row
from mudabench.analysis.significance.contrasts import Contrast, contrast, correct_together
from mudabench.core.grouping import group_by
from mudabench.core.names import RuleName
from mudabench.core.text import counted, some_of

ABLATIONS = {"mfsan-mmd": "mfsan", "mfsan-disc": "mfsan"}


def grids(board: Board) -> list[list[Row]]:
    """Rows that run the same code and differ only in their settings."""
    groups = group_by(
        _unsearched(board), lambda row: (row.protocol, row.method.name, row.method.version, row.method.source_digest)
    )
    # A setting that was run in two precisions enters once, by the row with more runs.
    settings = [group_by(rows, lambda row: str(sorted(row.method.config.items()))) for rows in groups.values()]
    return [[max(rows, key=_run_count) for rows in grid.values()] for grid in settings if len(grid) > 1]


def _unsearched(board: Board) -> list[Row]:
    return [row for row in board.rows if row.trials == 1]


def _run_count(row: Row) -> int:
    return sum(map(len, row.runs.values()))


def ablations(board: Board) -> dict[Row, list[Row]]:
    """Each method with its default settings, and the rows that change or drop a part of it."""
    families = group_by(
        _unsearched(board),
        lambda row: (row.protocol, row.method.source_digest is None, ABLATIONS.get(row.method.name, row.method.name)),
    )
    found = {}
    for (*_, name), rows in families.items():
        whole = [row for row in rows if row.method.name == name and not row.variant]
        changed = [row for row in rows if row not in whole]
        if whole and changed:
            found[max(whole, key=lambda row: (row.method.version, _run_count(row)))] = changed
    return found


def ablation_changes(board: Board, rule: RuleName) -> dict[Row, Contrast]:
    """Each changed row against its whole method, as one family."""
    pairs = [(row, whole) for whole, changed in ablations(board).items() for row in changed]
    changes = {row: change for row, whole in pairs if (change := contrast(row, whole, board.tasks, rule))}
    correct_together(changes.values())
    return changes


def headline_rows(board: Board) -> list[Row]:
    """All rows but the variants that were tried on fewer tasks than their method, such as a sensitivity sweep."""
    partial = {
        row
        for whole, changed in ablations(board).items()
        for row in changed
        if row.variant and len(row.runs) < len(whole.runs)
    }
    return [row for row in board.rows if row not in partial]


def unequal_searches(board: Board) -> str | None:
    """Words on the methods' numbers of trials, if they differ."""
    budgets: dict[str, int] = {}
    for row in board.rows:
        name = f"{row.protocol}/{row.method.name}"
        budgets[name] = max(budgets.get(name, 1), row.trials)
    if len(users := group_by(budgets, budgets.__getitem__)) < 2:
        return None
    return "; ".join(
        f"{counted(trials, 'trial')} for {some_of(users[trials])}" for trials in sorted(users, reverse=True)
    )
