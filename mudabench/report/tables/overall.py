"""One summary of several tables, by ranks and gains."""

from collections.abc import Callable, Sequence

from mudabench.analysis.boards import Board
from mudabench.analysis.grids import unequal_searches
from mudabench.analysis.standings import Entrant, Ranked, Standings, best_of, find_standings
from mudabench.core.names import RuleName
from mudabench.core.text import counted, some_of
from mudabench.report.document import Entry, Highlight, SectionColumn, Table
from mudabench.report.places import place_of
from mudabench.report.tables.wording import (
    MISSING,
    baseline_notes,
    difference_entry,
    gain_entry,
    names,
    selection_note,
    signed,
    words,
)

_BY_CONDITION = (
    "Bold: the largest gain in its column. The four answers above, the rank, the mean gain and the worst gain cover "
    "only the ranked tables, each as much as any other. A row that has not finished them all is unranked."
)


def overall_table(boards: Sequence[Board], rule: RuleName, *, by_condition: bool = False) -> Table | None:
    """`by_condition` adds a column of gains for every table, and under the ranked rows those that lack a table."""
    if (standings := find_standings(boards, rule)) is None:
        return None
    columns = _columns(standings) if by_condition else []
    leaders = {board: standings.leaders_on(board) for board in columns}

    def line(entrant: Entrant) -> list[Entry]:
        summary = [words("unranked"), words(MISSING), words(MISSING)]
        if isinstance(entrant, Ranked):
            summary = _summary(entrant, standings, with_table_number=not by_condition)
        return [*names(entrant.row), *summary, *(_gain(entrant, board, leaders[board]) for board in columns)]

    notes = [_BY_CONDITION] if by_condition else _what_counts(standings)
    notes += baseline_notes({board.title: standings.baselines[board] for board in columns or standings.counted})
    notes += [f"Unequal searches in {b.title}: {text}." for b in standings.counted if (text := unequal_searches(b))]
    return Table(
        kind="overall",
        title="Ranks and gains",
        caption=(
            f"{counted(len(standings.ranked), 'row')} over the {counted(len(standings.counted), 'table')} that they "
            "share. Rank is by Avg among these rows, and a tie shares its places. Gain is points of Avg over each "
            f"table's baseline. {selection_note(standings.counted[0], rule)} No test is made."
        ),
        header=["Protocol", "Method", "Mean rank", "Mean gain", "Worst gain", *(board.title for board in columns)],
        rows=[line(entrant) for entrant in (standings.entrants if by_condition else standings.ranked)],
        notes=notes,
        rule=rule,
        conditions=[_condition(board, leaders[board], counts=board in standings.counted) for board in columns],
        highlights=_highlights(standings),
    )


def _columns(standings: Standings) -> list[Board]:
    adapted = {board for entrant in standings.entrants if entrant.adapts for board in entrant.gains}
    return [*standings.counted, *(board for board in standings.others if board in adapted)]


def _summary(entrant: Ranked, standings: Standings, *, with_table_number: bool) -> list[Entry]:
    worst = difference_entry(entrant.worst_gain)
    if with_table_number and any(entrant.gains[board] for board in standings.counted):
        worst.aside = f"table {standings.counted.index(entrant.worst_board) + 1}"
    return [Entry(text=f"{entrant.mean_rank:.1f}", value=entrant.mean_rank), difference_entry(entrant.mean_gain), worst]


def _gain(entrant: Entrant, board: Board, leaders: Sequence[Entrant]) -> Entry:
    if board not in entrant.gains:
        return words(MISSING)
    entry = gain_entry(entrant.gains[board])
    if entrant in leaders:
        entry.emphasis = "best"
    return entry


def _what_counts(standings: Standings) -> list[str]:
    numbered = " ".join(f"({number}) {board.title}." for number, board in enumerate(standings.counted, 1))
    notes = [f"These tables count, each as much as any other: {numbered}"]
    if others := [board.title for board in standings.others]:
        notes.append(f"Left out, since some of these rows have not finished them: {'; '.join(others)}.")
    if absent := [entrant.row.name for entrant in standings.unranked]:
        notes.append(
            f"Left out, since they have not finished all the tables that count: {some_of(absent, 10)}. To rank them, "
            "narrow the report, as with --dataset."
        )
    return notes


def _condition(board: Board, leaders: Sequence[Entrant], *, counts: bool) -> SectionColumn:
    name = ", ".join(board.conditions.values()) or "no shift"
    leader = some_of(list(dict.fromkeys(entrant.row.label for entrant in leaders)), 1)
    return SectionColumn(place_of(board), name, counts, leader, signed(leaders[0].gains[board]))


def _highlights(standings: Standings) -> list[Highlight]:
    def winner(question: str, figure: Callable[[Ranked], float], text: Callable[[Ranked], str]) -> Highlight:
        first, *level = best_of(standings.ranked, figure)
        detail = f"{text(first)}, {first.row.standard.lower()}"
        if level:
            detail += f", level with {counted(len(level), 'other row')}"
        if not first.adapts and (methods := best_of(standings.adapting, figure)):
            detail += f"; of the rows that adapt, {methods[0].row.label} with {text(methods[0])}"
        return Highlight(question, first.row.label, detail)

    return [
        winner("Best mean rank", lambda row: -row.mean_rank, lambda row: f"{row.mean_rank:.1f}"),
        winner("Largest mean gain", lambda row: row.mean_gain, lambda row: f"{signed(row.mean_gain)} points"),
        winner("Best worst case", lambda row: row.worst_gain, lambda row: f"{signed(row.worst_gain)} points"),
        Highlight(
            "Below source-only",
            f"{len(standings.ever_below_baseline)} of {len(standings.adapting)} rows",
            f"in at least one of the {len(standings.counted)} ranked tables",
        ),
    ]
