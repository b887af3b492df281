"""One summary of several tables, by ranks and gains. Accuracies of different data sets are never averaged."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import combinations
from statistics import fmean
from typing import NamedTuple

from mudabench.names import Rule
from mudabench.report.boards import Board
from mudabench.report.document import Condition, Entry, Highlight, Table
from mudabench.report.grids import headline_rows, unequal_searches
from mudabench.report.places import place_of
from mudabench.report.rows import BASELINE, Row
from mudabench.report.statistics import ROUNDING
from mudabench.report.tables.wording import (
    MISSING,
    RULE_MEANINGS,
    advantage_notes,
    difference_entry,
    gain_entry,
    metric_note,
    names,
    signed,
    words,
)
from mudabench.text import counted, some_of

_BY_CONDITION = (
    "Bold: the largest gain in its column. The four answers above, the rank, the mean gain and the worst gain cover "
    "only the ranked tables, each as much as any other. A row that has not finished them all is unranked."
)


class _Standing(NamedTuple):
    row: Row
    accuracy: float
    gain: float
    baseline: Row


_Standings = dict[Hashable, dict[Board, _Standing]]


def overall_table(boards: Sequence[Board], rule: Rule, *, by_condition: bool = False) -> Table | None:
    """None unless two rows have finished two tables that have source-only too.

    `by_condition` adds a column of gains for every table, and under the ranked rows those that lack a table.
    """
    boards = [board for board in boards if board.labelled]
    standings = _standings(boards, rule) if len(boards) > 1 else {}
    if not (shared := _most_compared(standings, boards)):
        return None
    compared = [own for own in standings.values() if all(board in own for board in shared)]
    unranked = [own for own in standings.values() if not all(board in own for board in shared)]
    accuracies = {board: sorted(own[board].accuracy for own in compared) for board in shared}
    adapted = {board for own in standings.values() if _row(own).method.name != BASELINE for board in own}
    columns = [*shared, *(board for board in boards if board in adapted and board not in shared)]
    best = {board: _largest_gains(standings, board) for board in columns} if by_condition else {}

    def gains(own: dict[Board, _Standing]) -> list[Entry]:
        return [_gain(own[board], best[board]) if board in own else words(MISSING) for board in best]

    def line(own: dict[Board, _Standing]) -> list[Entry]:
        rank = fmean(_rank(own[board].accuracy, accuracies[board]) for board in shared)
        worst = min(shared, key=lambda board: own[board].gain)
        least = difference_entry(own[worst].gain)
        if any(own[board].gain for board in shared) and not by_condition:
            least.aside = f"table {shared.index(worst) + 1}"
        mean = difference_entry(fmean(own[board].gain for board in shared))
        return [*names(_row(own)), Entry(text=f"{rank:.1f}", value=rank), mean, least, *gains(own)]

    ranked = sorted(map(line, compared), key=lambda entries: (entries[2].value or 0, -(entries[3].value or 0)))
    below = [
        [*names(_row(own)), words("unranked"), words(MISSING), words(MISSING), *gains(own)]
        for own in sorted(unranked, key=lambda own: (-len(own), -max(each.gain for each in own.values())))
        if by_condition
    ]
    notes = [_BY_CONDITION] if by_condition else _what_counts(shared, boards, list(map(_row, unranked)))
    return Table(
        kind="overall",
        title="Ranks and gains",
        caption=(
            f"{counted(len(compared), 'row')} over the {counted(len(shared), 'table')} that they share. Rank is by Avg "
            "among these rows, and a tie shares its places. Gain is points of Avg over source-only. "
            f"Selection: {rule} ({RULE_MEANINGS[rule]}).{metric_note(shared[0])} No test is made."
        ),
        header=["Standards", "Method", "Mean rank", "Mean gain", "Worst gain", *(board.title for board in best)],
        rows=[*ranked, *below],
        notes=[
            *notes,
            *_unlike(compared, shared),
            *advantage_notes(map(_row, standings.values() if by_condition else compared)),
        ],
        rule=rule,
        conditions=[_condition(board, leaders, counts=board in shared) for board, leaders in best.items()],
        highlights=_highlights(ranked, len(shared)),
    )


def _row(own: dict[Board, _Standing]) -> Row:
    return next(iter(own.values())).row


def _what_counts(shared: Sequence[Board], boards: Sequence[Board], unranked: Sequence[Row]) -> list[str]:
    notes = [
        "These tables count, each as much as any other: "
        + " ".join(f"({n}) {b.title}." for n, b in enumerate(shared, 1))
    ]
    if others := [board.title for board in boards if board not in shared]:
        notes.append(f"Left out, since some of these rows have not finished them: {'; '.join(others)}.")
    if absent := [row.name for row in unranked]:
        notes.append(
            f"Left out, since they have not finished all the tables that count: {some_of(absent, 10)}. To rank them, "
            "narrow the report, as with --dataset."
        )
    return notes


def _unlike(compared: Sequence[dict[Board, _Standing]], shared: Sequence[Board]) -> list[str]:
    """What the ranked tables' own notes would say against comparing their rows."""
    notes = [f"Unequal searches in {board.title}: {text}." for board in shared if (text := unequal_searches(board))]
    others = [
        f"{standing.row.name} over {standing.baseline.name} in {board.title}"
        for own in compared
        for board in shared
        if (standing := own[board]).baseline.protocol != standing.row.protocol
    ]
    return notes + [f"Gains over source-only under another standard: {some_of(others)}."] * bool(others)


def _largest_gains(standings: _Standings, board: Board) -> list[_Standing]:
    """As they are printed, so there may be several."""
    column = [own[board] for own in standings.values() if board in own]
    top = max(round(standing.gain, 1) for standing in column)
    return [standing for standing in column if round(standing.gain, 1) == top]


def _condition(board: Board, leaders: Sequence[_Standing], *, counts: bool) -> Condition:
    shifts = [name for name in (board.spec.shift, board.spec.label_shift) if name != "none"]
    leader = some_of(list(dict.fromkeys(standing.row.label for standing in leaders)), 1)
    return Condition(place_of(board), ", ".join(shifts) or "no shift", counts, leader, signed(leaders[0].gain))


def _gain(standing: _Standing, leaders: Sequence[_Standing]) -> Entry:
    entry = gain_entry(standing.gain)
    entry.emphasis = "best" if round(standing.gain, 1) == round(leaders[0].gain, 1) else None
    return entry


def _highlights(ranked: Sequence[list[Entry]], tables: int) -> list[Highlight]:
    def winner(question: str, column: int, sign: int, unit: str = "") -> Highlight:
        best = max(ranked, key=lambda line: sign * (line[column].value or 0))[column].text
        first, *level = [line for line in ranked if line[column].text == best]
        tie = f", level with {counted(len(level), 'other row')}" * bool(level)
        return Highlight(question, first[1].text, f"{best}{unit}, {first[0].text.lower()}{tie}")

    adapting = [line for line in ranked if line[1].names and line[1].names.method.name != BASELINE]
    harmful = sum(round(line[4].value or 0, 1) < 0 for line in adapting)
    return [
        winner("Best mean rank", 2, -1),
        winner("Largest mean gain", 3, 1, " points"),
        winner("Best worst case", 4, 1, " points"),
        Highlight(
            "Below source-only", f"{harmful} of {len(adapting)} rows", f"in at least one of the {tables} ranked tables"
        ),
    ]


def _standings(boards: Sequence[Board], rule: Rule) -> _Standings:
    standings: _Standings = defaultdict(dict)
    for board in boards:
        for row in headline_rows(board):
            if (ours := row.average(board.tasks, rule)) and (baseline := board.baseline(row, board.tasks, rule)):
                theirs = baseline.average(board.tasks, rule) or ours
                standings[row.identity][board] = _Standing(row, ours.mean, ours.mean - theirs.mean, baseline)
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


def _rank(accuracy: float, ascending: Sequence[float]) -> float:
    below, up_to = bisect_left(ascending, accuracy - ROUNDING), bisect_right(ascending, accuracy + ROUNDING)
    return len(ascending) - up_to + (1 + up_to - below) / 2
