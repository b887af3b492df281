"""Rows across several boards, by ranks and gains. Accuracies of different data sets are never averaged."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import TypeVar

from mudabench.analysis.baselines import find_baseline
from mudabench.analysis.boards import Board
from mudabench.analysis.grids import headline_rows
from mudabench.analysis.rows import Row
from mudabench.analysis.statistics import ranks
from mudabench.core.names import BASELINE, RuleName

_Rival = TypeVar("_Rival")


@dataclass(frozen=True, eq=False)
class Entrant:
    """One row, followed through the boards that it has finished."""

    row: Row  # as on the first of them
    gains: dict[Board, float]  # over each board's baseline

    @property
    def adapts(self) -> bool:
        return self.row.method.name != BASELINE


@dataclass(frozen=True, eq=False)
class Ranked(Entrant):
    """An entrant that has finished every board that counts."""

    mean_rank: float
    mean_gain: float
    worst_board: Board

    @property
    def worst_gain(self) -> float:
        return self.gains[self.worst_board]


@dataclass(frozen=True, kw_only=True)
class Standings:
    counted: list[Board]
    others: list[Board]  # labelled, and not finished by every ranked row
    baselines: dict[Board, Row]
    ranked: list[Ranked]  # the best mean rank first
    unranked: list[Entrant]  # those that have finished most boards first

    @property
    def entrants(self) -> list[Entrant]:
        return [*self.ranked, *self.unranked]

    @property
    def adapting(self) -> list[Ranked]:
        return [entrant for entrant in self.ranked if entrant.adapts]

    @property
    def ever_below_baseline(self) -> list[Ranked]:
        return [entrant for entrant in self.adapting if round(entrant.worst_gain, 1) < 0]

    def leaders_on(self, board: Board) -> list[Entrant]:
        present = [entrant for entrant in self.entrants if board in entrant.gains]
        return best_of(present, lambda entrant: entrant.gains[board])


def best_of(rivals: Sequence[_Rival], figure: Callable[[_Rival], float]) -> list[_Rival]:
    """Those with the highest figure to one decimal, as it is printed, so there may be several."""
    best = max((round(figure(rival), 1) for rival in rivals), default=None)
    return [rival for rival in rivals if round(figure(rival), 1) == best]


def find_standings(boards: Sequence[Board], rule: RuleName) -> Standings | None:
    """None unless two rows have finished two boards that have a baseline."""
    labelled = [board for board in boards if board.labelled]
    baselines = {board: row for board in labelled if (row := find_baseline(board.rows, board.tasks, rule))}
    entrants = _entrants(baselines, rule)
    if not (counted := _most_compared(entrants, labelled)):
        return None
    complete = [entrant for entrant in entrants if all(board in entrant.gains for board in counted)]
    unranked = [entrant for entrant in entrants if entrant not in complete]
    return Standings(
        counted=counted,
        others=[board for board in labelled if board not in counted],
        baselines=baselines,
        ranked=sorted(_ranked(complete, counted), key=lambda entrant: (entrant.mean_rank, -entrant.mean_gain)),
        unranked=sorted(unranked, key=lambda entrant: (-len(entrant.gains), -max(entrant.gains.values()))),
    )


def _entrants(baselines: dict[Board, Row], rule: RuleName) -> list[Entrant]:
    rows: dict[Hashable, Row] = {}
    gains: dict[Hashable, dict[Board, float]] = defaultdict(dict)
    for board, baseline in baselines.items():
        reference = baseline.average(board.tasks, rule)
        for row in headline_rows(board):
            if reference and (average := row.average(board.tasks, rule)):
                rows.setdefault(row.identity, row)
                gains[row.identity][board] = average.mean - reference.mean
    return [Entrant(row, gains[identity]) for identity, row in rows.items()]


def _most_compared(entrants: Sequence[Entrant], boards: Sequence[Board]) -> list[Board]:
    """The boards that give the most figures, rows times boards, with none missing. No accuracy has a say in it."""
    finished = [frozenset(map(boards.index, entrant.gains)) for entrant in entrants]
    blocks = {*finished, *(first & second for first, second in combinations(set(finished), 2))}
    heights = {block: sum(block <= places for places in finished) for block in blocks if len(block) > 1}
    largest = max(
        (block for block, rows in heights.items() if rows > 1),
        key=lambda block: (heights[block] * len(block), len(block), [-place for place in sorted(block)]),
        default=frozenset(),
    )
    return [boards[place] for place in sorted(largest)]


def _ranked(entrants: Sequence[Entrant], boards: Sequence[Board]) -> list[Ranked]:
    by_board = [ranks([entrant.gains[board] for entrant in entrants]) for board in boards]
    return [
        Ranked(
            entrant.row,
            entrant.gains,
            mean_rank=fmean((first + last) / 2 for first, last in places),
            mean_gain=fmean(entrant.gains[board] for board in boards),
            worst_board=min(boards, key=entrant.gains.__getitem__),
        )
        for entrant, places in zip(entrants, zip(*by_board, strict=True), strict=True)
    ]
