"""Two limits on a table's rows: the ceiling, which learns from target labels, and classes that no source has."""

from typing import NamedTuple

import numpy as np

from mudabench.analysis.ranking.baselines import find_baseline
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Row, Task
from mudabench.core.names import BASELINE, RuleName
from mudabench.store.stored_run import StoredRun

_LEAST_GAP = 1.0  # in points; a share of a smaller gap would be mostly noise


class Gap(NamedTuple):
    """The distance from the baseline to the ceiling, and how much of it each row closes."""

    ceiling: Row
    points: float  # above the baseline
    closed: dict[Row, float]  # each row's gain in percent of that; empty if the gap is too small to divide by


def find_gap(board: Board, rule: RuleName) -> Gap | None:
    """Return the gap from the baseline to the ceiling, or None if either is missing.

    Of several ceilings, source-only's is used if it has run, and otherwise the first.
    """
    averages = {}
    for row in board.rows_and_ceilings:
        if average := row.average(board.tasks, rule):
            averages[row] = average.mean
    baseline = find_baseline(board.rows, board.tasks, rule)
    ceilings = [row for row in board.ceilings if row in averages]
    if baseline is None or not ceilings:
        return None
    ceiling = next((row for row in ceilings if row.method.name == BASELINE), ceilings[0])
    points = averages[ceiling] - averages[baseline]
    if points < _LEAST_GAP:
        return Gap(ceiling, points, closed={})
    closed = {row: 100 * (averages[row] - averages[baseline]) / points for row in board.rows if row in averages}
    return Gap(ceiling, points, closed)


def _first_finished_cell(board: Board, task: Task) -> list[StoredRun]:
    """Return the finished runs of the first row that has any on this task."""
    for row in board.rows:
        if runs := [run for run in row.runs.get(task, []) if run.done]:
            return runs
    return []


def unanswerable_shares(board: Board) -> dict[Task, float]:
    """Return the percentage of each target that belongs to classes which no source has.

    Such samples always count as wrong. An open-set board scores them as `unknown` instead, so it gets no shares.
    """
    shares: dict[Task, float] = {}
    if board.spec.is_open_set:
        return shares
    for task in board.tasks:
        runs = _first_finished_cell(board, task)
        if not runs:
            continue
        classes = runs[0].record.description.classes
        known: set[str] = set()
        for run in runs:
            for source in run.record.spec.sources:
                known.update(source.classes)
        if len(known) == len(classes) or runs[0].labels is None:
            continue
        is_unknown = ~np.isin(classes, list(known))
        share = 100 * float(np.mean(is_unknown[runs[0].labels]))
        if share:
            shares[task] = share
    return shares
