"""DCTN's two measures of a row under category shift: what the shift costs, and what adaptation gains."""

from collections.abc import Sequence

from mudabench.analysis.measures.selection import gap
from mudabench.analysis.ranking.baselines import find_baseline
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Row, Task
from mudabench.core.names import RuleName
from mudabench.core.spelling import name_key


def transfer_baseline(board: Board, task: Task, rule: RuleName) -> Row | None:
    """Return the baseline of the transfer gain. Multi-source source-only is preferred, as in DCTN's paper."""
    return find_baseline(board.rows, [task], rule, ("multi-source", "source-combine", "single-best"))


def transfer_gain(board: Board, row: Row, task: Task, rule: RuleName) -> float | None:
    """Return the row's accuracy minus that of source-only under the same shift, or None if either is missing."""
    baseline = transfer_baseline(board, task, rule)
    return gap(row.cell(task, rule).sample, baseline.cell(task, rule).sample) if baseline else None


def degradation(row: Row, task: Task, unshifted: Sequence[Board], rule: RuleName) -> float | None:
    """Return the row's accuracy minus its accuracy on the same domains without the shift, or None.

    An unshifted run in the same precision is preferred.
    """
    matches = []
    for board in unshifted:
        for column in board.tasks:
            if _domain_keys(column) != _domain_keys(task):
                continue
            matches += [
                (other, column) for other in board.rows if column in other.runs and other.identity == row.identity
            ]
    if not matches:
        return None
    same_precision = [match for match in matches if _precision(*match) == _precision(row, task)]
    unshifted_row, column = (same_precision or matches)[0]
    return gap(row.cell(task, rule).sample, unshifted_row.cell(column, rule).sample)


def _precision(row: Row, task: Task) -> str:
    return row.runs[task][0].record.spec.precision


def _domain_keys(task: Task) -> tuple[str, set[str]]:
    return name_key(task.target), set(map(name_key, task.sources))
