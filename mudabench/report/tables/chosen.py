"""The tables for a paper: the rows that its author names, in that order and under those labels."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.excerpts import Excerpt
from mudabench.analysis.ranking.published import Printed
from mudabench.analysis.ranking.rows import Row
from mudabench.analysis.significance.contrasts import family_size
from mudabench.core.grouping import group_by
from mudabench.core.text import counted
from mudabench.protocols.conditions import orders_sources
from mudabench.protocols.metrics import METRICS
from mudabench.report.document import Entry, Table
from mudabench.report.tables.leaderboard import PAIRS, WELCH
from mudabench.report.tables.published import quotation_note
from mudabench.report.tables.unrecorded import unrecorded_note
from mudabench.report.tables.wording import (
    CEILING_NOTE,
    MARKS,
    MISSING,
    NO_TEST,
    accuracy_entries,
    advantage_notes,
    budget,
    marked_entries,
    selection_note,
    unanswerable_warnings,
    words,
)

RowLabels = Mapping[Row | Printed, str]


def chosen_table(excerpt: Excerpt, labels: RowLabels) -> Table:
    board, rule = excerpt.board, excerpt.rule
    figures = chosen_entries(excerpt, list(labels))
    over = say_seeds_once([entry for line in figures.values() for entry in line])

    notes = [MARKS] if len(board.rows) > 1 else []
    if excerpt.reference and (tests := family_size(excerpt.gains.values())):
        notes.append(dagger_note([excerpt], excerpt.reference.name, counted(tests, "row")))
    else:
        notes.append(NO_TEST)
    notes += [*standards_notes(labels), *advantage_notes(board.rows), budget([board]), *row_notes(labels)]
    notes += excerpt_notes(excerpt)
    return Table(
        kind="chosen",
        title=board.title,
        caption=f"Target {METRICS[board.metric].title} (%), {over}: {board.title}. {selection_note(board, rule)}",
        header=["Method", *(task.label for task in board.tasks), "Avg"],
        rows=[[label_entry(row, label), *figures[row]] for row, label in labels.items()],
        text_columns=1,
        warnings=unanswerable_warnings(board),
        notes=notes,
        rule=rule,
    )


def chosen_entries(excerpt: Excerpt, chosen: Sequence[Row | Printed]) -> dict[Row | Printed, list[Entry]]:
    """For each task and then Avg, with their marks. An aside holds only failures: see `say_seeds_once`."""
    board, rule = excerpt.board, excerpt.rule
    figures = marked_entries(board, board.rows, rule)
    figures |= {row: accuracy_entries(board, row, rule) for row in board.ceilings}
    for row in excerpt.winners:
        figures[row][-1].mark = "†"
    for row, line in figures.items():
        failures = [*(row.cell(task, rule).failed for task in board.tasks), 0]
        for entry, failed in zip(line, failures, strict=True):
            entry.aside = f"{failed} failed" if failed and entry.n else ""
    return {row: figures[row] if isinstance(row, Row) else _quoted(row, board) for row in chosen}


def say_seeds_once(entries: Sequence[Entry]) -> str:
    """Return a caption's words on the seeds. If their numbers differ, each entry is given its own."""
    counts = {entry.n for entry in entries if entry.n}
    if len(counts) > 1:
        for entry in (entry for entry in entries if entry.n):
            entry.aside = ", ".join(filter(None, [f"n={entry.n}", entry.aside]))
    return "one seed" if counts <= {1} else f"mean ± SD over {min(counts) if len(counts) == 1 else 'n'} seeds"


def dagger_note(excerpts: Sequence[Excerpt], reference: str, family: str) -> str:
    outcome = "† Significant gain" if any(excerpt.winners for excerpt in excerpts) else "No significant gain"
    note = f"{outcome} over {reference} ({WELCH} over {family}, at the 5% level)."
    if any(gain.paired for excerpt in excerpts for gain in excerpt.gains.values()):
        note += f" {PAIRS}"
    return note


def excerpt_notes(excerpt: Excerpt) -> Iterator[str]:
    if excerpt.board.ceilings:
        yield CEILING_NOTE
    if unrecorded := unrecorded_note(excerpt.board.rows_and_ceilings, excerpt.rule):
        yield unrecorded


def standards_notes(labels: RowLabels) -> list[str]:
    by_standard = group_by((row for row in labels if isinstance(row, Row)), lambda row: row.standard)
    return [f"{standard}: {'; '.join(labels[row] for row in rows)}." for standard, rows in by_standard.items()]


def row_notes(labels: RowLabels) -> Iterator[str]:
    for row, label in labels.items():
        if isinstance(row, Printed):
            yield quotation_note(row, label)
        elif row.own_budget:
            yield f"Unequal budget: {row.own_budget}."


def label_entry(row: Row | Printed, label: str) -> Entry:
    return words(label) if isinstance(row, Row) else Entry(text=label, aside="quoted")


def with_usual_labels(chosen: Mapping[Row | Printed, str | None]) -> dict[Row | Printed, str]:
    """For the rows that were given none. Two that would read the same also say their protocol."""
    usual = Counter((type(row), row.label) for row, label in chosen.items() if label is None)
    return {
        row: label or (row.label if usual[type(row), row.label] == 1 else f"{row.label} ({row.protocol})")
        for row, label in chosen.items()
    }


def _quoted(row: Printed, board: Board) -> list[Entry]:
    values = row.figures([task.label for task in board.tasks], any_order=not orders_sources(board.conditions))
    return [words(MISSING) if v is None else Entry(text=f"{v:.1f}", value=v, emphasis="quoted") for v in values]
