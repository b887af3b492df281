"""The grouping of the draws of one condition, such as `tail` and `tail:1`.

Each draw keeps other images or other sources, and so has a board of its own. Together they make one table.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from mudabench.analysis.ranking.baselines import find_baseline
from mudabench.analysis.ranking.boards import Board, footing
from mudabench.analysis.ranking.grids import headline_rows
from mudabench.analysis.ranking.rows import Row
from mudabench.analysis.significance.statistics import Sample
from mudabench.core.grouping import group_by
from mudabench.core.names import RuleName
from mudabench.protocols.conditions import InForce, chooses_sources

Draws = tuple[Board, ...]  # most tables have one


@dataclass(frozen=True)
class OverDraws:
    """One row's results in each of a table's draws that it has finished."""

    rows: dict[Board, Row]
    averages: dict[Board, float]
    gains: dict[Board, float]  # over each draw's own baseline

    @property
    def row(self) -> Row:
        return next(iter(self.rows.values()))

    @property
    def average(self) -> Sample:
        """Return the mean of the row's averages, with the SD between the draws."""
        return Sample.of(self.averages.values())

    @property
    def gain(self) -> Sample | None:
        return Sample.of(self.gains.values()) if self.gains else None

    @property
    def losses(self) -> int:
        """Return the number of draws in which the row is below the baseline, to one decimal."""
        return sum(round(gain, 1) < 0 for gain in self.gains.values())


def draw_name(board: Board) -> str:
    """Return a name such as `draw 2`, or `draw 2/0` if two of the board's conditions have draws."""
    numbers = [str(condition.split_draw(value)[1]) for condition, value in board.conditions.items() if condition.drawn]
    return f"draw {'/'.join(numbers)}"


def without_draw(board: Board) -> InForce:
    """Return the board's conditions without the number of the draw, so with `tail` in place of `tail:2`."""
    return {condition: condition.split_draw(value)[0] for condition, value in board.conditions.items()}


def group_draws(boards: Iterable[Board]) -> list[Draws]:
    """Group the boards that differ only in their draw.

    Draws that have different tasks stay apart, since their averages are of different things. Where the sources are
    what is drawn, only the targets must be the same.
    """

    def table(board: Board) -> Hashable:
        sources_differ = chooses_sources(board.conditions)
        tasks = tuple(task.target if sources_differ else (task.sources, task.target) for task in board.tasks)
        return footing(board.spec), tuple(without_draw(board).items()), tasks, board.labelled

    return [tuple(draws) for draws in group_by(boards, table).values()]


def follow_rows(boards: Iterable[Board], rule: RuleName) -> list[OverDraws]:
    """Match the same row across the boards, and collect its average and its gain in each."""
    followed: dict[Hashable, OverDraws] = {}
    for board in boards:
        baseline = find_baseline(board.rows, board.tasks, rule)
        reference = baseline.average(board.tasks, rule) if baseline else None
        for row in headline_rows(board):
            if average := row.average(board.tasks, rule):
                line = followed.setdefault(row.identity, OverDraws({}, {}, {}))
                line.rows[board] = row
                line.averages[board] = average.mean
                if reference:
                    line.gains[board] = average.mean - reference.mean
    return list(followed.values())
