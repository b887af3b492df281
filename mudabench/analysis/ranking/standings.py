"""Rows across several tables, by ranks and gains. Accuracies of different data sets are never averaged."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from mudabench.analysis.ranking.baselines import find_baseline
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.draws import Draws, follow_rows, group_draws
from mudabench.analysis.ranking.own_methods import was_developed_on
from mudabench.analysis.ranking.rows import Row
from mudabench.analysis.significance.statistics import ALPHA, ROUNDING, Interval, ranks
from mudabench.core.grouping import group_by
from mudabench.core.names import BASELINE, TRAINS_BACKBONE, RuleName

RESAMPLES = 10_000
# To win on all of five data sets happens by chance one time in 16, so no test reaches 5% with fewer than six.
ENOUGH_DATASETS = 6

_Rival = TypeVar("_Rival")


@dataclass(frozen=True, eq=False)
class Entrant:
    """One row, followed through the boards."""

    rows: dict[Board, Row]  # where it has finished
    gains: dict[Board, float]  # over each of those boards' baselines
    unable: frozenset[Board]  # where it could not run, and so counts as the baseline

    @property
    def row(self) -> Row:
        return next(iter(self.rows.values()))

    @property
    def adapts(self) -> bool:
        return self.row.method.name != BASELINE

    def developed_on(self, board: Board) -> bool:
        return self.row.is_own_method and was_developed_on(self.row.method.name, board.description)

    def finished(self, table: Draws) -> bool:
        return all(board in self.gains for board in table)

    def gain_in(self, table: Draws) -> float:
        return fmean(0.0 if board in self.unable else self.gains[board] for board in table)


@dataclass(frozen=True, kw_only=True, eq=False)
class Placing:
    """Each mean is first over a data set's tables, and then over the data sets. One data set gives no interval."""

    entrant: Entrant
    place: int  # by mean rank; equals share the better one
    mean_rank: float
    rank_interval: Interval | None
    mean_gain: float
    gain_interval: Interval | None
    worst_table: Draws
    filled: float  # the share of these means that stands for tables where the row could not run

    @property
    def worst_gain(self) -> float:
        return self.entrant.gain_in(self.worst_table)


class Lead(NamedTuple):
    """Of the first row over the second, in mean rank."""

    size: float
    interval: Interval | None
    datasets_won: int


@dataclass(frozen=True, kw_only=True)
class Ranking:
    tables: list[Draws]
    datasets: list[str]
    placings: list[Placing]  # the best mean rank first
    lead: Lead

    @property
    def adapting(self) -> list[Placing]:
        return [placing for placing in self.placings if placing.entrant.adapts]

    @property
    def ever_below_baseline(self) -> list[Placing]:
        return [placing for placing in self.adapting if round(placing.worst_gain, 1) < 0]

    def placing_of(self, entrant: Entrant) -> Placing | None:
        return next((placing for placing in self.placings if placing.entrant is entrant), None)


@dataclass(frozen=True, kw_only=True)
class Standings:
    ranking: Ranking
    others: list[Draws]  # labelled tables that do not count
    baselines: dict[Board, Row]
    # Our own methods that were developed on a data set that counts. Each is ranked, with the ranked rows, on the rest.
    apart: dict[Entrant, Ranking | None]
    unranked: list[Entrant]  # those that have finished most boards first

    @property
    def entrants(self) -> list[Entrant]:
        return [*(placing.entrant for placing in self.ranking.placings), *self.apart, *self.unranked]

    def leaders_in(self, table: Draws) -> list[Entrant]:
        rivals = [each for each in self.entrants if each.finished(table) and not each.developed_on(table[0])]
        return best_of(rivals, lambda entrant: entrant.gain_in(table))


def best_of(rivals: Sequence[_Rival], figure: Callable[[_Rival], float]) -> list[_Rival]:
    """Those with the highest figure to one decimal, as it is printed, so there may be several."""
    best = max((round(figure(rival), 1) for rival in rivals), default=None)
    return [rival for rival in rivals if round(figure(rival), 1) == best]


def find_standings(boards: Sequence[Board], rule: RuleName) -> Standings | None:
    """None unless two rows can be ranked in two tables that have a baseline."""
    labelled = [board for board in boards if board.labelled]
    baselines = {board: row for board in labelled if (row := find_baseline(board.rows, board.tasks, rule))}
    entrants = [
        Entrant(line.rows, line.gains, _unable(line.rows, list(baselines))) for line in follow_rows(baselines, rule)
    ]
    if not (counted := _most_compared(entrants, list(baselines))):
        return None
    ranked = [entrant for entrant in entrants if _is_rankable(entrant, counted)]
    apart = {}
    for entrant in entrants:
        fresh = [board for board in counted if not entrant.developed_on(board)]
        if fresh != counted:
            apart[entrant] = _rank([*ranked, entrant], fresh) if fresh and _is_rankable(entrant, fresh) else None
    unranked = [entrant for entrant in entrants if entrant not in ranked and entrant not in apart]
    return Standings(
        ranking=_rank(ranked, counted),
        others=group_draws(board for board in labelled if board not in counted),
        baselines=baselines,
        apart=apart,
        unranked=sorted(unranked, key=lambda entrant: (-len(entrant.gains), -max(entrant.gains.values()))),
    )


def _unable(finished: dict[Board, Row], boards: Sequence[Board]) -> frozenset[Board]:
    """Where a row needs frozen features and there are none, or failed. To be merely missing is not enough."""
    row = next(iter(finished.values()))

    def failed_in(board: Board) -> bool:
        tried = (other for other in board.rows if other.identity == row.identity)
        return any(runs and not any(run.done for run in runs) for other in tried for runs in other.runs.values())

    efforts = [run.record.effort for runs in row.runs.values() for run in runs if run.record.effort]
    is_shallow = bool(efforts) and not any(effort.steps for effort in efforts)
    return frozenset(
        board
        for board in boards
        if board not in finished and ((is_shallow and TRAINS_BACKBONE[board.spec.track]) or failed_in(board))
    )


def _is_rankable(entrant: Entrant, boards: Sequence[Board]) -> bool:
    """A rank that was mostly filled in would be the baseline's, under another name."""
    if any(entrant.developed_on(board) or not (board in entrant.gains or board in entrant.unable) for board in boards):
        return False
    return _filled(entrant, _by_dataset(boards)) <= 0.5


def _most_compared(entrants: Sequence[Entrant], boards: Sequence[Board]) -> list[Board]:
    """The boards that give the most measured figures, with none missing. No accuracy has a say in it."""
    covered = {frozenset(map(boards.index, [*entrant.gains, *entrant.unable])) for entrant in entrants}
    covered |= {frozenset(map(boards.index, entrant.gains)) for entrant in entrants}
    best: list[Board] = []
    most = (0, 0)
    for places in sorted(map(sorted, {*covered, *(first & second for first, second in combinations(covered, 2))})):
        block = [boards[place] for place in places]
        if len(group_draws(block)) < 2:
            continue
        ranked = [entrant for entrant in entrants if _is_rankable(entrant, block)]
        heights = [sum(board in entrant.gains for entrant in ranked) for board in block]
        if min(heights) > 1 and (sum(heights), len(block)) > most:
            best, most = block, (sum(heights), len(block))
    return best


def _by_dataset(boards: Sequence[Board]) -> dict[str, list[Draws]]:
    """Copies of one data set are one, whatever their folders are called."""
    names = {board.spec.data: board.description.dataset for board in reversed(boards)}
    return group_by(group_draws(boards), lambda table: names[table[0].spec.data])


def _filled(entrant: Entrant, datasets: dict[str, list[Draws]]) -> float:
    def in_table(table: Draws) -> float:
        return fmean(board in entrant.unable for board in table)

    return fmean(fmean(map(in_table, tables)) for tables in datasets.values())


def _rank(entrants: Sequence[Entrant], boards: Sequence[Board]) -> Ranking:
    datasets = _by_dataset(boards)
    tables = [table for of_dataset in datasets.values() for table in of_dataset]
    gains = {table: [entrant.gain_in(table) for entrant in entrants] for table in tables}
    places = {table: [(first + last) / 2 for first, last in ranks(gains[table])] for table in tables}

    def by_dataset(figures: dict[Draws, list[float]]) -> NDArray[np.float64]:
        """Rows × data sets."""
        return np.array([np.mean([figures[table] for table in own], axis=0) for own in datasets.values()]).T

    rank, gain = by_dataset(places), by_dataset(gains)
    standing = [first for first, _ in ranks((-rank.mean(axis=1)).tolist())]
    order = sorted(range(len(entrants)), key=lambda row: (standing[row], -gain[row].mean()))
    placings = [
        Placing(
            entrant=entrants[row],
            place=standing[row],
            mean_rank=float(rank[row].mean()),
            rank_interval=resampled_interval(rank[row]),
            mean_gain=float(gain[row].mean()),
            gain_interval=resampled_interval(gain[row]),
            worst_table=min(tables, key=entrants[row].gain_in),
            filled=_filled(entrants[row], datasets),
        )
        for row in order
    ]
    ahead = rank[order[1]] - rank[order[0]]
    lead = Lead(float(ahead.mean()), resampled_interval(ahead), int((ahead > ROUNDING).sum()))
    return Ranking(tables=tables, datasets=list(datasets), placings=placings, lead=lead)


def resampled_interval(by_dataset: NDArray[np.float64]) -> Interval | None:
    """The middle 95% of the mean, as data sets are drawn with replacement. Every row gets the same draws."""
    count = len(by_dataset)
    if count < 2:
        return None
    # NumPy promises that RandomState's stream never changes, so a published interval does not either.
    means = by_dataset[np.random.RandomState(0).randint(count, size=(RESAMPLES, count))].mean(axis=1)
    return Interval(*np.quantile(means, [ALPHA / 2, 1 - ALPHA / 2]).tolist())
