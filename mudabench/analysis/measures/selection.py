"""How much choosing with target labels flatters a row, over checkpoints and over a grid."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Cell, Row, Task, make_cell
from mudabench.analysis.significance.statistics import Sample, ranks
from mudabench.core.names import RuleName, settings_text
from mudabench.protocols.rules import LAST, ORACLE


class Flattery(NamedTuple):
    points: float
    rank_by_last: int
    rank_by_oracle: int


def gap(ours: Sample | None, theirs: Sample | None) -> float | None:
    return ours.mean - theirs.mean if ours and theirs else None


def flattery(board: Board) -> dict[Row, Flattery]:
    """Of each row that has an average. Equal means share the first of their places."""
    means = {
        row: (last.mean, oracle.mean)
        for row in board.rows
        if (last := row.average(board.tasks, LAST)) and (oracle := row.average(board.tasks, ORACLE))
    }
    by_last, by_oracle = ([first for first, _ in ranks([pair[i] for pair in means.values()])] for i in range(2))
    return {
        row: Flattery(oracle - last, *places)
        for (row, (last, oracle)), *places in zip(means.items(), by_last, by_oracle, strict=True)
    }


def grid_cell(grid: Sequence[Row], task: Task, rule: RuleName) -> Cell:
    """The grid's settings as a search's trials. `last` keeps the defaults, whatever else has been tried."""
    rows = [row for row in grid if task in row.runs and not (rule == LAST and row.variant)]
    return make_cell([run for row in rows for run in row.runs[task]], rule, len(rows))


def commonest_setting(cell: Cell) -> tuple[str, int]:
    """As `--set` takes it, and in how many seeds it was chosen."""
    return Counter(settings_text(run.record.description.variant) for run in cell.runs.values()).most_common(1)[0]
