"""The table for a paper that sums up several boards. Each column is the Avg column of one board's own table."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.excerpts import Excerpt
from mudabench.analysis.ranking.published import Printed
from mudabench.analysis.ranking.rows import Row
from mudabench.analysis.significance.contrasts import family_size
from mudabench.core.grouping import group_by
from mudabench.core.text import counted
from mudabench.protocols.conditions import titles
from mudabench.protocols.metrics import ACCURACY, METRICS
from mudabench.report.document import Entry, Table
from mudabench.report.tables.chosen import (
    chosen_entries,
    dagger_note,
    excerpt_notes,
    label_entry,
    row_notes,
    say_seeds_once,
    standards_notes,
    with_usual_labels,
)
from mudabench.report.tables.row_facts import labelled_row_fact_notes
from mudabench.report.tables.task_notes import task_notes
from mudabench.report.tables.wording import (
    MARKS,
    MISSING,
    NO_TEST,
    advantage_notes,
    budget,
    sample_notes,
    selection_note,
    unanswerable_warnings,
    words,
)

_TRAITS: tuple[Callable[[Board], str], ...] = (
    lambda board: board.spec.backbone,
    lambda board: f"{board.spec.track} track",
    lambda board: counted(len(board.tasks[0].sources), "source"),
)


class SummaryColumn(NamedTuple):
    excerpt: Excerpt
    rows: list[Row | Printed | None]  # what each name stands for here; None for a paper that lacks this table


def summary_table(columns: Sequence[SummaryColumn], given_labels: Sequence[str | None]) -> Table:
    """Return a table with a column for each board. `given_labels` has each row's label, or None for its usual one."""
    excerpts = [column.excerpt for column in columns]
    headings = _headings([excerpt.board for excerpt in excerpts])
    by_name = zip(*(column.rows for column in columns), strict=True)
    firsts = [next(row for row in rows if row) for rows in by_name]
    labels = with_usual_labels(dict(zip(firsts, given_labels, strict=True)))
    averages = [_averages(column) for column in columns]
    over = say_seeds_once([entry for column in averages for entry in column])

    notes = [MARKS] if len(excerpts[0].board.rows) > 1 else []
    notes += _test_notes(excerpts)
    notes += standards_notes(labels)
    notes += advantage_notes(row for excerpt in excerpts for row in excerpt.board.rows)
    labelled = (pair for column in columns for pair in zip(column.rows, labels.values(), strict=True))
    notes += labelled_row_fact_notes({row: label for row, label in labelled if isinstance(row, Row)})
    for number, excerpt in enumerate(excerpts, start=1):
        tasks = "; ".join(task.label for task in excerpt.board.tasks)
        own_notes = [*task_notes(excerpt.board), *sample_notes(excerpt.board.rows)]
        notes.append(" ".join([f"Column {number}: {excerpt.board.title}; {tasks}.", *own_notes]))
    notes += _sentences_by_column([budget([excerpt.board]) for excerpt in excerpts])
    for column in columns:
        notes += row_notes({row: label for row, label in zip(column.rows, labels.values(), strict=True) if row})
    selections = " ".join(_sentences_by_column([selection_note(excerpt.board, excerpt.rule) for excerpt in excerpts]))
    notes += [note for excerpt in excerpts for note in excerpt_notes(excerpt)]
    metrics = dict.fromkeys(METRICS[excerpt.board.metric].title for excerpt in excerpts)
    warnings = [warning for excerpt in excerpts for warning in unanswerable_warnings(excerpt.board)]
    rows = []
    for (row, label), *figures in zip(labels.items(), *averages, strict=True):
        rows.append([label_entry(row, label), *figures])
    return Table(
        kind="summary",
        title="Summary",
        caption=f"Target {' or '.join(metrics)} (%), averaged over each column's tasks, {over}. {selections}",
        header=["Method", *headings],
        rows=rows,
        text_columns=1,
        warnings=[*warnings, *_mismatch_warnings(columns, headings, list(labels.values()))],
        notes=list(dict.fromkeys(notes)),
        rule=excerpts[0].rule,
    )


def _averages(column: SummaryColumn) -> list[Entry]:
    """Return one column's entries, which are its rows' averages."""
    figures = chosen_entries(column.excerpt, [row for row in column.rows if row])
    for row in column.excerpt.board.rows_and_ceilings:
        average = figures[row][-1]
        failed = sum(row.cell(task, column.excerpt.rule).failed for task in row.runs)
        if average.n and failed:
            average.aside = f"{failed} failed"
    return [figures[row][-1] if row else words(MISSING) for row in column.rows]


def _headings(boards: Sequence[Board]) -> list[str]:
    """Return each column's heading.

    It has the data set, then any condition or metric that not all columns share, and then whatever tells apart the
    headings that are still the same.
    """
    parts = {board: [board.description.dataset] for board in boards}
    for board in boards:
        for title in titles(board.conditions):
            if any(title not in titles(other.conditions) for other in boards):
                parts[board].append(title)
        if board.metric != ACCURACY and any(other.metric != board.metric for other in boards):
            parts[board].append(METRICS[board.metric].title)
    for trait in _TRAITS:
        for alike in group_by(boards, lambda board: tuple(parts[board])).values():
            if len(set(map(trait, alike))) > 1:
                for board in alike:
                    parts[board].append(trait(board))
    for alike in group_by(boards, lambda board: tuple(parts[board])).values():
        for board in alike:
            for part in board.distinction:
                if any(part not in other.distinction for other in alike):
                    parts[board].append(part)
    return [", ".join(parts[board]) for board in boards]


def _test_notes(excerpts: Sequence[Excerpt]) -> list[str]:
    """Return notes on what each column's rows were tested against, and on the columns with no test."""
    tested = [each.reference.name if each.reference and family_size(each.gains.values()) else "" for each in excerpts]
    places = _columns_by_text(tested)
    untested = places.pop("", None)
    if not places:
        return [NO_TEST]
    named = [f"{name} in {there}" if len(places) > 1 else name for name, there in places.items()]
    notes = [dagger_note(excerpts, ", and ".join(named), "the rows of each column")]
    if untested:
        notes.append(f"No test is made in {untested}.")
    return notes


def _sentences_by_column(by_column: Sequence[str]) -> list[str]:
    """Return each distinct sentence once. Unless it holds for every column, it begins by naming its columns."""
    places = _columns_by_text(by_column)
    return [text if len(places) == 1 else f"In {there}: {text}" for text, there in places.items()]


def _columns_by_text(by_column: Sequence[str]) -> dict[str, str]:
    """Map each distinct text to the columns that have it, in words such as "columns 1, 3"."""
    numbers = group_by(range(1, len(by_column) + 1), lambda number: by_column[number - 1])
    places = {}
    for text, there in numbers.items():
        noun = "column" if len(there) == 1 else "columns"
        places[text] = f"{noun} {', '.join(map(str, there))}"
    return places


def _mismatch_warnings(
    columns: Sequence[SummaryColumn], headings: Sequence[str], labels: Sequence[str]
) -> Iterator[str]:
    """Yield a warning for each name that finds different settings or code in different columns."""
    for place, label in enumerate(labels):
        found = ((heading, column.rows[place]) for heading, column in zip(headings, columns, strict=True))
        rows = {heading: row for heading, row in found if isinstance(row, Row)}
        kinds = group_by(rows.items(), lambda pair: pair[1].identity).values()
        if len(kinds) > 1:
            where = []
            for kind in kinds:
                its_headings, its_rows = zip(*kind, strict=True)
                where.append(f"{_full_name(its_rows[0])} in {'; '.join(its_headings)}")
            yield f"Warning: {label} is not the same in every column. It is {', and '.join(where)}."


def _full_name(row: Row) -> str:
    """Return the row's name with its version, or with its hash if it is a plug-in."""
    code = row.origin if row.method.source_digest else f"v{row.method.version}"
    return row.name if code in row.qualifiers else f"{row.name}@{code}"
