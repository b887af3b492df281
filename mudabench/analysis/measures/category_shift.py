"""DCTN's two measures of a row under category shift: what the shift costs, and what adaptation gains."""

from collections.abc import Sequence

from mudabench.analysis.measures.selection import gap
from mudabench.analysis.ranking.baselines import find_baseline
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Row, Task
from mudabench.core.names import RuleName
from mudabench.core.spelling import name_key


def transfer_baseline(board: Board, task: Task, rule: RuleName) -> Row | None:
    """The paper's is multi-source source-only."""
    return find_baseline(board.rows, [task], rule, ("multi-source", "source-combine", "single-best"))


def transfer_gain(board: Board, row: Row, task: Task, rule: RuleName) -> float | None:
    baseline = transfer_baseline(board, task, rule)
    return gap(row.cell(task, rule).sample, baseline.cell(task, rule).sample) if baseline else None


def degradation(row: Row, task: Task, unshifted: Sequence[Board], rule: RuleName) -> float | None:
    """Over the same row on the same domains without the shift, in the same precision if it was run so."""
    twins = [
        (other, column)
        for board in unshifted
        for column in board.tasks
        if _domain_keys(column) == _domain_keys(task)
        for other in board.rows
        if column in other.runs and other.identity == row.identity
    ]
    if not twins:
        return None
    precision = row.runs[task][0].record.spec.precision
    twin, column = min(twins, key=lambda pair: pair[0].runs[pair[1]][0].record.spec.precision != precision)
    return gap(row.cell(task, rule).sample, twin.cell(column, rule).sample)


def _domain_keys(task: Task) -> tuple[str, set[str]]:
    return name_key(task.target), set(map(name_key, task.sources))
