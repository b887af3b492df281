"""One summary of several tables, by ranks and gains. Accuracies of different data sets are never averaged."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from mudabench.names import Rule
from mudabench.report.boards import Board
from mudabench.report.document import Entry, Table
from mudabench.report.grids import headline_rows
from mudabench.report.rows import Row
from mudabench.report.statistics import ROUNDING
from mudabench.report.tables.wording import RULE_MEANINGS, difference_entry, metric_note, names, single_best_notes
from mudabench.text import counted, some_of


class _Standing(NamedTuple):
    row: Row
    accuracy: float
    gain: float


_Standings = dict[Hashable, dict[Board, _Standing]]


def overall_table(boards: Sequence[Board], rule: Rule) -> Table | None:
    """None unless two rows have finished two tables that have source-only too."""
    boards = [board for board in boards if board.labelled]
    standings = _standings(boards, rule) if len(boards) > 1 else {}
    if not (shared := _most_compared(standings, boards)):
        return None
    compared = [own for own in standings.values() if all(board in own for board in shared)]
    accuracies = {board: [own[board].accuracy for own in compared] for board in shared}

    def line(own: dict[Board, _Standing]) -> list[Entry]:
        rank = fmean(_rank(own[board].accuracy, accuracies[board]) for board in shared)
        worst = min(shared, key=lambda board: own[board].gain)
        least = difference_entry(own[worst].gain)
        least.aside = f"table {shared.index(worst) + 1}" if any(own[board].gain for board in shared) else ""
        mean = difference_entry(fmean(own[board].gain for board in shared))
        return [*names(own[shared[0]].row), Entry(text=f"{rank:.1f}", value=rank), mean, least]

    notes = [
        "These tables count, each as much as any other: "
        + " ".join(f"({n}) {b.title}." for n, b in enumerate(shared, 1))
    ]
    if others := [board.title for board in boards if board not in shared]:
        notes.append(f"Left out, since some of these rows have not finished them: {'; '.join(others)}.")
    if absent := [next(iter(own.values())).row.name for own in standings.values() if not set(shared) <= own.keys()]:
        notes.append(
            f"Left out, since they have not finished all the tables that count: {some_of(absent, 10)}. To rank them, "
            "narrow the report, as with --dataset."
        )
    return Table(
        kind="overall",
        title="Ranks and gains",
        caption=(
            f"{counted(len(compared), 'row')} over the {counted(len(shared), 'table')} that they share. Rank is by Avg "
            "among these rows, and a tie shares its places. Gain is points of Avg over source-only. "
            f"Selection: {rule} ({RULE_MEANINGS[rule]}).{metric_note(shared[0])} No test is made."
        ),
        header=["Standards", "Method", "Mean rank", "Mean gain", "Worst gain"],
        rows=sorted(map(line, compared), key=lambda entries: entries[2].value or 0),
        notes=[*notes, *single_best_notes(own[shared[0]].row for own in compared)],
        rule=rule,
    )


def _standings(boards: Sequence[Board], rule: Rule) -> _Standings:
    standings: _Standings = defaultdict(dict)
    for board in boards:
        for row in headline_rows(board):
            if (ours := row.average(board.tasks, rule)) and (baseline := board.baseline(row, board.tasks, rule)):
                theirs = baseline.average(board.tasks, rule) or ours
                standings[row.identity][board] = _Standing(row, ours.mean, ours.mean - theirs.mean)
    return standings


def _most_compared(standings: _Standings, boards: Sequence[Board]) -> list[Board]:
    """The tables that give the most figures, rows times tables, with none missing. No accuracy has a say in it."""
    finished = [frozenset(map(boards.index, own)) for own in standings.values()]
    candidates = {*finished, *(first & second for first, second in combinations(set(finished), 2))}
    sizes = {tables: sum(tables <= own for own in finished) for tables in candidates if len(tables) > 1}
    best = max(
        (tables for tables, rows in sizes.items() if rows > 1),
        key=lambda tables: (sizes[tables] * len(tables), len(tables), [-place for place in sorted(tables)]),
        default=frozenset(),
    )
    return [boards[place] for place in sorted(best)]


def _rank(accuracy: float, everyone: Sequence[float]) -> float:
    above = sum(other > accuracy + ROUNDING for other in everyone)
    return above + (1 + sum(abs(other - accuracy) <= ROUNDING for other in everyone)) / 2
