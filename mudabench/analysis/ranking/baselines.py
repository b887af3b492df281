"""The one row that a table's gains are measured from, and those gains."""

from collections.abc import Iterable, Sequence

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.grids import headline_rows
from mudabench.analysis.ranking.rows import Row, Task
from mudabench.analysis.significance.contrasts import Contrast, contrast, correct_together
from mudabench.core.names import BASELINE, Protocol, RuleName

POOLED_FIRST: tuple[Protocol, ...] = ("source-combine", "multi-source", "single-best")


def baseline_order(row: Row, protocols: Sequence[Protocol] = POOLED_FIRST) -> tuple[int, ...]:
    """Return a sort key that puts the preferred baseline first among source-only rows. It ignores accuracy."""
    return protocols.index(row.protocol), len(row.variant), -row.method.version


def find_baseline(
    rows: Iterable[Row], tasks: Sequence[Task], rule: RuleName, protocols: Sequence[Protocol] = POOLED_FIRST
) -> Row | None:
    """Return the baseline among the source-only rows that have finished all the tasks, or None if none has."""
    finished = [row for row in rows if row.method.name == BASELINE and row.common_seeds(tasks, rule)]
    return min(
        finished, key=lambda row: (*baseline_order(row, protocols), -len(row.common_seeds(tasks, rule))), default=None
    )


def gains_over(baseline: Row | None, rows: Iterable[Row], tasks: Sequence[Task], rule: RuleName) -> dict[Row, Contrast]:
    """Test each row that has finished all the tasks against the baseline, with Holm's correction over them all."""
    if baseline is None:
        return {}
    finished = [row for row in rows if row is not baseline and row.common_seeds(tasks, rule)]
    gains = {}
    for row in finished:
        if gain := contrast(row, baseline, tasks, rule):
            gains[row] = gain
    correct_together(gains.values())
    return gains


def board_gains(board: Board, rule: RuleName) -> dict[Row, Contrast]:
    """Return the gains and p-values of a board's main table."""
    return gains_over(find_baseline(board.rows, board.tasks, rule), headline_rows(board), board.tasks, rule)
