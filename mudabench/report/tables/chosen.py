"""The table for a paper. It has the rows that the author names, in that order and under the author's labels."""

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
from mudabench.report.tables.row_facts import labelled_row_fact_notes
from mudabench.report.tables.task_notes import task_notes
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
    sample_notes,
    selection_note,
    unanswerable_warnings,
    words,
)

RowLabels = Mapping[Row | Printed, str]


def chosen_table(excerpt: Excerpt, labels: RowLabels) -> Table:
    """Return a table for a paper, with the rows of `labels` in that order."""
    board = excerpt.board
    rule = excerpt.rule
    figures = chosen_entries(excerpt, list(labels))
    over = say_seeds_once([entry for line in figures.values() for entry in line])

    notes = [MARKS] if len(board.rows) > 1 else []
    tests = family_size(excerpt.gains.values())
    if excerpt.reference and tests:
        notes.append(dagger_note([excerpt], excerpt.reference.name, counted(tests, "row")))
    else:
        notes.append(NO_TEST)
    notes += [*standards_notes(labels), *advantage_notes(board.rows), budget([board]), *row_notes(labels)]
    notes += labelled_row_fact_notes({row: label for row, label in labels.items() if isinstance(row, Row)})
    notes += [*sample_notes(board.rows), *task_notes(board)]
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
    """Return each row's entries for the tasks and then for Avg, with their marks.

    An entry's aside only counts its failed runs. `say_seeds_once` adds the number of seeds where that is needed.
    """
    board = excerpt.board
    rule = excerpt.rule
    figures = marked_entries(board, board.rows, rule)
    figures |= {row: accuracy_entries(board, row, rule) for row in board.ceilings}
    for row in excerpt.winners:
        figures[row][-1].mark = "†"
    for row in excerpt.losers:
        figures[row][-1].mark = "‡"
    for row, line in figures.items():
        failures = [*(row.cell(task, rule).failed for task in board.tasks), 0]
        for entry, failed in zip(line, failures, strict=True):
            entry.aside = f"{failed} failed" if failed and entry.n else ""
    return {row: figures[row] if isinstance(row, Row) else _quoted_entries(row, board) for row in chosen}


def say_seeds_once(entries: Sequence[Entry]) -> str:
    """Return a caption's words on the number of seeds. If that differs between entries, add it to each aside."""
    counts = {entry.n for entry in entries if entry.n}
    if len(counts) > 1:
        for entry in entries:
            if entry.n:
                entry.aside = f"n={entry.n}, {entry.aside}" if entry.aside else f"n={entry.n}"
    if counts <= {1}:
        return "one seed"
    number = min(counts) if len(counts) == 1 else "n"
    return f"mean ± SD over {number} seeds"


def dagger_note(excerpts: Sequence[Excerpt], reference: str, family: str) -> str:
    """Return the note that explains the marks for a significant gain or loss, or says that there is none."""
    outcome = "† Significant gain" if any(excerpt.winners for excerpt in excerpts) else "No significant gain"
    note = f"{outcome} over {reference} ({WELCH} over {family}, at the 5% level)."
    if any(excerpt.losers for excerpt in excerpts):
        note += f" ‡ Significant loss against {reference}, by the same test."
    elif any(excerpt.shows_losses for excerpt in excerpts):
        note += " No loss is significant."
    if any(gain.paired for excerpt in excerpts for gain in excerpt.gains.values()):
        note += f" {PAIRS}"
    return note


def excerpt_notes(excerpt: Excerpt) -> Iterator[str]:
    """Yield the notes on the ceiling, and on runs that lack the selection rule."""
    if excerpt.board.ceilings:
        yield CEILING_NOTE
    if unrecorded := unrecorded_note(excerpt.board.rows_and_ceilings, excerpt.rule):
        yield unrecorded


def standards_notes(labels: RowLabels) -> list[str]:
    """Return a note for each protocol that lists its rows."""
    by_standard = group_by((row for row in labels if isinstance(row, Row)), lambda row: row.standard)
    return [f"{standard}: {'; '.join(labels[row] for row in rows)}." for standard, rows in by_standard.items()]


def row_notes(labels: RowLabels) -> Iterator[str]:
    """Yield a note for each row that is quoted from a paper, or has a budget of its own."""
    for row, label in labels.items():
        if isinstance(row, Printed):
            yield quotation_note(row, label)
        elif row.own_budget:
            yield f"Unequal budget: {row.own_budget}."


def label_entry(row: Row | Printed, label: str) -> Entry:
    return words(label) if isinstance(row, Row) else Entry(text=label, aside="quoted")


def with_usual_labels(chosen: Mapping[Row | Printed, str | None]) -> dict[Row | Printed, str]:
    """Fill in the usual label of each row that was given none. Rows that would read the same add their protocol."""
    uses = Counter((type(row), row.label) for row, label in chosen.items() if label is None)
    labels = {}
    for row, label in chosen.items():
        is_unique = uses[type(row), row.label] == 1
        usual = row.label if is_unique else f"{row.label} ({row.protocol})"
        labels[row] = label or usual
    return labels


def _quoted_entries(row: Printed, board: Board) -> list[Entry]:
    """Return the entries of a row that is quoted from a paper."""
    tasks = [task.label for task in board.tasks]
    values = row.figures(tasks, any_order=not orders_sources(board.conditions))
    return [
        words(MISSING) if value is None else Entry(text=f"{value:.1f}", value=value, emphasis="quoted")
        for value in values
    ]
