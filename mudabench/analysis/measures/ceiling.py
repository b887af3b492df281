"""How far a table's rows are from learning with the target's own labels, and from being able to be right at all."""

from typing import NamedTuple

import numpy as np

from mudabench.analysis.ranking.baselines import find_baseline
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Row, Task
from mudabench.core.names import BASELINE, RuleName

_LEAST_GAP = 1.0  # points; a share of less would be mostly noise


class Gap(NamedTuple):
    ceiling: Row
    points: float  # above the baseline
    closed: dict[Row, float]  # each row's gain in percent of that; empty if the gap is too small to divide by


def find_gap(board: Board, rule: RuleName) -> Gap | None:
    """To source-only's ceiling if it has run, and otherwise to the first."""
    averages = {row: mean.mean for row in board.rows_and_ceilings if (mean := row.average(board.tasks, rule))}
    baseline, ceilings = (
        find_baseline(board.rows, board.tasks, rule),
        [row for row in board.ceilings if row in averages],
    )
    if baseline is None or not ceilings:
        return None
    ceiling = min(ceilings, key=lambda row: row.method.name != BASELINE)
    points = averages[ceiling] - averages[baseline]
    rows = [row for row in board.rows if row in averages and points >= _LEAST_GAP]
    return Gap(ceiling, points, {row: 100 * (averages[row] - averages[baseline]) / points for row in rows})


def unanswerable_shares(board: Board) -> dict[Task, float]:
    """The percentage of each target that is of classes which no source has, where those count as wrong."""
    shares: dict[Task, float] = {}
    if board.spec.is_open_set:
        return shares
    for task in board.tasks:
        cells = ([run for run in row.runs.get(task, []) if run.done] for row in board.rows)
        if not (runs := next(filter(None, cells), None)):
            continue
        classes = runs[0].record.description.classes
        known = {name for run in runs for source in run.record.spec.sources for name in source.classes}
        if len(known) == len(classes) or (labels := runs[0].labels) is None:
            continue
        if share := 100 * float(np.mean(~np.isin(classes, list(known))[labels])):
            shares[task] = share
    return shares
