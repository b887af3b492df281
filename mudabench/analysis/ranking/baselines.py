"""The one row that a table's gains are measured from, and those gains."""

from collections.abc import Iterable, Sequence

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.grids import headline_rows
from mudabench.analysis.ranking.rows import Row, Task
from mudabench.analysis.significance.contrasts import Contrast, contrast, correct_together
from mudabench.core.names import BASELINE, Protocol, RuleName

POOLED_FIRST: tuple[Protocol, ...] = ("source-combine", "multi-source", "single-best")


def baseline_order(row: Row, protocols: Sequence[Protocol] = POOLED_FIRST) -> tuple[int, ...]:
    """Of several source-only rows, the least is the baseline. No accuracy has a say in it."""
    return protocols.index(row.protocol), len(row.variant), -row.method.version


def find_baseline(
    rows: Iterable[Row], tasks: Sequence[Task], rule: RuleName, protocols: Sequence[Protocol] = POOLED_FIRST
) -> Row | None:
    """Among the source-only rows that have finished all the tasks."""
    finished = [row for row in rows if row.method.name == BASELINE and row.common_seeds(tasks, rule)]
    return min(
        finished, key=lambda row: (*baseline_order(row, protocols), -len(row.common_seeds(tasks, rule))), default=None
    )


def gains_over(baseline: Row | None, rows: Iterable[Row], tasks: Sequence[Task], rule: RuleName) -> dict[Row, Contrast]:
    """Of each other row that has finished all the tasks, as one family."""
    if baseline is None:
        return {}
    finished = [row for row in rows if row is not baseline and row.common_seeds(tasks, rule)]
    gains = {row: gain for row in finished if (gain := contrast(row, baseline, tasks, rule))}
    correct_together(gains.values())
    return gains


def board_gains(board: Board, rule: RuleName) -> dict[Row, Contrast]:
    """The gains and p-values of a board's main table."""
    return gains_over(find_baseline(board.rows, board.tasks, rule), headline_rows(board), board.tasks, rule)
