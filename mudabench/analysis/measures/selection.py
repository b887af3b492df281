"""How much a row's accuracy is inflated when target labels choose its evaluation point, or its setting in a grid."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Cell, Row, Task, make_cell
from mudabench.analysis.significance.statistics import Sample, ranks
from mudabench.core.names import RuleName, settings_text
from mudabench.protocols.rules import LAST, ORACLE


class Flattery(NamedTuple):
    """The points that the oracle adds to a row's last step, and the row's rank under each of the two rules."""

    points: float
    rank_by_last: int
    rank_by_oracle: int


def gap(ours: Sample | None, theirs: Sample | None) -> float | None:
    """Return the first mean minus the second, or None if either is missing."""
    return ours.mean - theirs.mean if ours and theirs else None


def flattery(board: Board) -> dict[Row, Flattery]:
    """Return what the oracle adds to each row that has an average."""
    by_last = {}
    by_oracle = {}
    for row in board.rows:
        last = row.average(board.tasks, LAST)
        oracle = row.average(board.tasks, ORACLE)
        if last and oracle:
            by_last[row] = last.mean
            by_oracle[row] = oracle.mean
    last_ranks = _rank_rows(by_last)
    oracle_ranks = _rank_rows(by_oracle)
    return {row: Flattery(by_oracle[row] - by_last[row], last_ranks[row], oracle_ranks[row]) for row in by_last}


def _rank_rows(means: dict[Row, float]) -> dict[Row, int]:
    """Return each row's rank. Equal means share the best of their ranks."""
    return {row: first for row, (first, _) in zip(means, ranks(list(means.values())), strict=True)}


def grid_cell(grid: Sequence[Row], task: Task, rule: RuleName) -> Cell:
    """Return the cell in which the rule picks among a grid's settings, as it would among a search's trials.

    The rule `last` keeps the defaults, whatever else has been tried.
    """
    rows = [row for row in grid if task in row.runs and not (rule == LAST and row.variant)]
    return make_cell([run for row in rows for run in row.runs[task]], rule, len(rows))


def commonest_setting(cell: Cell) -> tuple[str, int]:
    """Return the setting that was chosen most often, as `--set` takes it, and in how many seeds."""
    chosen = Counter(settings_text(run.record.description.variant) for run in cell.runs.values())
    return chosen.most_common(1)[0]
