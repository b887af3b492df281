"""The overall ranking of rows across several tables.

It averages ranks, and gains over the baseline. Accuracies of different data sets are never averaged.
"""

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

_Item = TypeVar("_Item")


@dataclass(frozen=True, eq=False)
class Entrant:
    """A method with one set of settings, and its row in each board."""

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
        """Return whether this is one of our own methods, and was developed on the board's data set."""
        return self.row.is_own_method and was_developed_on(self.row.method.name, board.description)

    def finished(self, table: Draws) -> bool:
        return all(board in self.gains for board in table)

    def gain_in(self, table: Draws) -> float:
        """Return the mean gain over the table's draws. A draw in which the row could not run counts as 0."""
        return fmean(0.0 if board in self.unable else self.gains[board] for board in table)


@dataclass(frozen=True, kw_only=True, eq=False)
class Placing:
    """One row's result in the overall ranking.

    Each mean is taken first over a data set's tables, and then over the data sets. With only one data set, there are no
    intervals.
    """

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
    """How far the first row is ahead of the second, in mean rank."""

    size: float
    interval: Interval | None
    datasets_won: int


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """The rows in order of their mean rank over some tables."""

    tables: list[Draws]
    datasets: list[str]
    placings: list[Placing]  # the best mean rank first
    lead: Lead

    @property
    def adapting(self) -> list[Placing]:
        """Return the placings of all rows but source-only."""
        return [placing for placing in self.placings if placing.entrant.adapts]

    @property
    def ever_below_baseline(self) -> list[Placing]:
        return [placing for placing in self.adapting if round(placing.worst_gain, 1) < 0]

    def placing_of(self, entrant: Entrant) -> Placing | None:
        return next((placing for placing in self.placings if placing.entrant is entrant), None)


@dataclass(frozen=True, kw_only=True)
class Standings:
    """The overall ranking, together with the rows and tables that are left out of it."""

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
        """Return the rows with the best gain in a table, leaving out methods developed on its data set."""
        eligible = [each for each in self.entrants if each.finished(table) and not each.developed_on(table[0])]
        return best_of(eligible, lambda entrant: entrant.gain_in(table))


def best_of(items: Sequence[_Item], figure: Callable[[_Item], float]) -> list[_Item]:
    """Return the items with the highest figure. Figures are compared as printed, to one decimal, so several may tie."""
    best = max((round(figure(item), 1) for item in items), default=None)
    return [item for item in items if round(figure(item), 1) == best]


def find_standings(boards: Sequence[Board], rule: RuleName) -> Standings | None:
    """Rank the rows across the boards. Return None unless two rows can be ranked in two tables with a baseline."""
    labelled = [board for board in boards if board.labelled]
    baselines = {}
    for board in labelled:
        if baseline := find_baseline(board.rows, board.tasks, rule):
            baselines[board] = baseline
    entrants = [
        Entrant(line.rows, line.gains, _boards_unable_to_run(line.rows, list(baselines)))
        for line in follow_rows(baselines, rule)
    ]
    counted = _boards_that_count(entrants, list(baselines))
    if not counted:
        return None
    ranked = [entrant for entrant in entrants if _is_rankable(entrant, counted)]
    apart = {}
    for entrant in entrants:
        unseen = [board for board in counted if not entrant.developed_on(board)]
        if unseen != counted:
            apart[entrant] = _rank([*ranked, entrant], unseen) if unseen and _is_rankable(entrant, unseen) else None
    unranked = [entrant for entrant in entrants if entrant not in ranked and entrant not in apart]
    return Standings(
        ranking=_rank(ranked, counted),
        others=group_draws(board for board in labelled if board not in counted),
        baselines=baselines,
        apart=apart,
        unranked=sorted(unranked, key=lambda entrant: (-len(entrant.gains), -max(entrant.gains.values()))),
    )


def _boards_unable_to_run(finished: dict[Board, Row], boards: Sequence[Board]) -> frozenset[Board]:
    """Return the boards in which a row could not run: it failed, or it needs frozen features and there are none.

    A board in which the row was simply not run is not among them.
    """
    row = next(iter(finished.values()))

    def failed_in(board: Board) -> bool:
        for other in board.rows:
            if other.identity != row.identity:
                continue
            for runs in other.runs.values():
                if runs and not any(run.done for run in runs):
                    return True
        return False

    efforts = [run.record.effort for run in row.all_runs if run.record.effort]
    is_shallow = bool(efforts) and not any(effort.steps for effort in efforts)

    def cannot_run_in(board: Board) -> bool:
        lacks_features = is_shallow and TRAINS_BACKBONE[board.spec.track]
        return lacks_features or failed_in(board)

    return frozenset(board for board in boards if board not in finished and cannot_run_in(board))


def _is_rankable(entrant: Entrant, boards: Sequence[Board]) -> bool:
    """Return whether a row can be ranked over these boards.

    It must have been developed on none of them, and have finished each one that it can run in. Those that it cannot run
    in may be half the weight at most, or its rank would be the baseline's under another name.
    """
    for board in boards:
        is_missing = board not in entrant.gains and board not in entrant.unable
        if is_missing or entrant.developed_on(board):
            return False
    return _filled_share(entrant, _by_dataset(boards)) <= 0.5


def _boards_that_count(entrants: Sequence[Entrant], boards: Sequence[Board]) -> list[Board]:
    """Choose the boards that count toward the ranking.

    Only rows that finished the same boards can be ranked together. This picks the set of boards in which such rows have
    the most measured results. The choice does not depend on any accuracy.
    """
    # The candidates are the sets of boards that one row covers, or that two rows share. Each is a set of positions.
    covered = {frozenset(map(boards.index, [*entrant.gains, *entrant.unable])) for entrant in entrants}
    covered |= {frozenset(map(boards.index, entrant.gains)) for entrant in entrants}
    shared = {first & second for first, second in combinations(covered, 2)}
    best: list[Board] = []
    best_size = (0, 0)
    for positions in sorted(map(sorted, covered | shared)):
        candidate = [boards[position] for position in positions]
        if len(group_draws(candidate)) < 2:
            continue
        ranked = [entrant for entrant in entrants if _is_rankable(entrant, candidate)]
        rows_per_board = [sum(board in entrant.gains for entrant in ranked) for board in candidate]
        size = (sum(rows_per_board), len(candidate))
        if min(rows_per_board) > 1 and size > best_size:
            best = candidate
            best_size = size
    return best


def _by_dataset(boards: Sequence[Board]) -> dict[str, list[Draws]]:
    """Group the boards' tables by data set. Copies of a data set count as one, whatever their folders are called."""
    names = {board.spec.data: board.description.dataset for board in reversed(boards)}
    return group_by(group_draws(boards), lambda table: names[table[0].spec.data])


def _filled_share(entrant: Entrant, datasets: dict[str, list[Draws]]) -> float:
    """Return the share of a row's means that comes from boards in which it could not run."""

    def in_table(table: Draws) -> float:
        return fmean(board in entrant.unable for board in table)

    return fmean(fmean(map(in_table, tables)) for tables in datasets.values())


def _rank(entrants: Sequence[Entrant], boards: Sequence[Board]) -> Ranking:
    """Rank the rows in each table by their gain, and order them by their mean rank over the data sets."""
    datasets = _by_dataset(boards)
    tables = [table for of_dataset in datasets.values() for table in of_dataset]
    gains = {table: [entrant.gain_in(table) for entrant in entrants] for table in tables}
    places = {}
    for table in tables:
        places[table] = [(first + last) / 2 for first, last in ranks(gains[table])]

    def by_dataset(figures: dict[Draws, list[float]]) -> NDArray[np.float64]:
        """Average each row's figures within each data set, and return a matrix of rows × data sets."""
        means = []
        for own_tables in datasets.values():
            means.append(np.mean([figures[table] for table in own_tables], axis=0))
        return np.array(means).T

    rank = by_dataset(places)
    gain = by_dataset(gains)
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
            filled=_filled_share(entrants[row], datasets),
        )
        for row in order
    ]
    ahead = rank[order[1]] - rank[order[0]]
    lead = Lead(
        size=float(ahead.mean()), interval=resampled_interval(ahead), datasets_won=int((ahead > ROUNDING).sum())
    )
    return Ranking(tables=tables, datasets=list(datasets), placings=placings, lead=lead)


def resampled_interval(by_dataset: NDArray[np.float64]) -> Interval | None:
    """Return the 95% percentile bootstrap interval of a mean over data sets, or None for one data set.

    Every row gets the same resamples.
    """
    count = len(by_dataset)
    if count < 2:
        return None
    # NumPy promises that RandomState's stream never changes, so a published interval does not either.
    resamples = np.random.RandomState(0).randint(count, size=(RESAMPLES, count))
    means = by_dataset[resamples].mean(axis=1)
    return Interval(*np.quantile(means, [ALPHA / 2, 1 - ALPHA / 2]).tolist())
