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

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.draws import Draws, group_draws
from mudabench.analysis.ranking.entrants import Entrant, baselines_of, find_entrants, latest_versions
from mudabench.analysis.ranking.kinds import by_dataset, in_kind_order
from mudabench.analysis.ranking.rows import Row
from mudabench.analysis.significance.statistics import ALPHA, ROUNDING, Interval, ranks
from mudabench.core.names import RuleName

RESAMPLES = 10_000
# To win on all of five data sets happens by chance one time in 16, so no test reaches 5% with fewer than six.
ENOUGH_DATASETS = 6

_Item = TypeVar("_Item")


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


class _Choice(NamedTuple):
    """A set of boards over which some rows can be ranked."""

    boards: list[Board]
    rows: int
    size: tuple[int, int]  # its measured results, and then its boards


def best_of(items: Sequence[_Item], figure: Callable[[_Item], float]) -> list[_Item]:
    """Return the items with the highest figure.

    Figures are compared as printed, to one decimal, so several may tie. The one that is highest unrounded comes first.
    """
    ranked = sorted(items, key=figure, reverse=True)
    return [item for item in ranked if round(figure(item), 1) == round(figure(ranked[0]), 1)]


def find_standings(boards: Sequence[Board], rule: RuleName) -> Standings | None:
    """Rank the rows across the boards. Return None unless two rows can be ranked in two tables with a baseline."""
    baselines = baselines_of(boards, rule)
    entrants = find_entrants(boards, rule)
    counted = _boards_that_count(entrants, list(baselines))
    if not counted:
        return None
    entrants = [entrant for entrant in entrants if not _is_superseded(entrant, entrants, counted)]
    ranked = [entrant for entrant in entrants if _is_rankable(entrant, counted)]
    apart = {}
    for entrant in entrants:
        unseen = [board for board in counted if not entrant.developed_on(board)]
        if unseen != counted:
            apart[entrant] = _rank([*ranked, entrant], unseen) if unseen and _is_rankable(entrant, unseen) else None
    unranked = [entrant for entrant in entrants if entrant not in ranked and entrant not in apart]
    return Standings(
        ranking=_rank(ranked, counted),
        others=in_kind_order(group_draws(board for board in boards if board.labelled and board not in counted)),
        baselines=baselines,
        apart=apart,
        unranked=sorted(unranked, key=lambda entrant: (-len(entrant.gains), -max(entrant.gains.values()))),
    )


def _is_superseded(entrant: Entrant, entrants: Sequence[Entrant], counted: Sequence[Board]) -> bool:
    """Return whether a later version of a row has finished every counted board that this version has."""
    boards = [board for board in counted if board in entrant.gains] or list(entrant.gains)
    later_versions = (other for other in entrants if other.row.supersedes(entrant.row))
    return any(all(board in later.gains for board in boards) for later in later_versions)


def _is_rankable(entrant: Entrant, boards: Sequence[Board]) -> bool:
    """Return whether a row can be ranked over these boards.

    It must have been developed on none of them, and have finished each one that it can run in. Those that it cannot run
    in may be half the weight at most, or its rank would be the baseline's under another name.
    """
    for board in boards:
        is_missing = board not in entrant.gains and board not in entrant.unable
        if is_missing or entrant.developed_on(board):
            return False
    return _filled_share(entrant, by_dataset(group_draws(boards))) <= 0.5


def _boards_that_count(entrants: Sequence[Entrant], boards: Sequence[Board]) -> list[Board]:
    """Choose the boards that count toward the ranking.

    Only rows that finished the same boards can be ranked together. This picks the set of boards in which such rows have
    the most measured results, unless another set has more data sets and keeps three quarters of those rows. So a few
    new rows do not push out the data sets that they have yet to run on. The choice does not depend on any accuracy.
    """
    # The candidates are the sets of boards that one row covers, or that two rows share. Each is a set of positions.
    covered = {frozenset(map(boards.index, [*entrant.gains, *entrant.unable])) for entrant in entrants}
    covered |= {frozenset(map(boards.index, entrant.gains)) for entrant in entrants}
    shared = {first & second for first, second in combinations(covered, 2)}
    choices = []
    for positions in sorted(map(sorted, covered | shared)):
        candidate = [boards[position] for position in positions]
        if len(group_draws(candidate)) < 2:
            continue
        ranked = latest_versions([entrant for entrant in entrants if _is_rankable(entrant, candidate)])
        rows_per_board = [sum(board in entrant.gains for entrant in ranked) for board in candidate]
        if min(rows_per_board) > 1:
            choices.append(_Choice(candidate, len(ranked), (sum(rows_per_board), len(candidate))))
    if not choices:
        return []
    fullest = max(choices, key=lambda choice: choice.size)
    full_enough = (choice for choice in choices if 4 * choice.rows >= 3 * fullest.rows)
    return max(full_enough, key=lambda choice: (len({board.spec.data for board in choice.boards}), choice.size)).boards


def _filled_share(entrant: Entrant, datasets: dict[str, list[Draws]]) -> float:
    """Return the share of a row's means that comes from boards in which it could not run."""

    def in_table(table: Draws) -> float:
        return fmean(board in entrant.unable for board in table)

    return fmean(fmean(map(in_table, tables)) for tables in datasets.values())


def _rank(entrants: Sequence[Entrant], boards: Sequence[Board]) -> Ranking:
    """Rank the rows in each table by their gain, and order them by their mean rank over the data sets."""
    datasets = by_dataset(group_draws(boards))
    tables = in_kind_order(table for of_dataset in datasets.values() for table in of_dataset)
    gains = {table: [entrant.gain_in(table) for entrant in entrants] for table in tables}
    places = {}
    for table in tables:
        places[table] = [(first + last) / 2 for first, last in ranks(gains[table])]

    def dataset_means(figures: dict[Draws, list[float]]) -> NDArray[np.float64]:
        """Average each row's figures within each data set, and return a matrix of rows × data sets."""
        means = []
        for own_tables in datasets.values():
            means.append(np.mean([figures[table] for table in own_tables], axis=0))
        return np.array(means).T

    rank = dataset_means(places)
    gain = dataset_means(gains)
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


def resampled_interval(figures: NDArray[np.float64]) -> Interval | None:
    """Return the 95% percentile bootstrap interval of the mean of each data set's figure, or None for one.

    Every row gets the same resamples.
    """
    count = len(figures)
    if count < 2:
        return None
    # NumPy promises that RandomState's stream never changes, so a published interval does not either.
    resamples = np.random.RandomState(0).randint(count, size=(RESAMPLES, count))
    means = figures[resamples].mean(axis=1)
    return Interval(*np.quantile(means, [ALPHA / 2, 1 - ALPHA / 2]).tolist())
