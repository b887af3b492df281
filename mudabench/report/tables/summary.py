"""One table for a paper over several boards. Each column is the Avg column of that board's own table."""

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
from mudabench.report.tables.wording import (
    MARKS,
    MISSING,
    NO_TEST,
    advantage_notes,
    budget,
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
    excerpts = [column.excerpt for column in columns]
    headings = _headings([excerpt.board for excerpt in excerpts])
    firsts = [next(filter(None, line)) for line in zip(*(column.rows for column in columns), strict=True)]
    labels = with_usual_labels(dict(zip(firsts, given_labels, strict=True)))
    averages = [_averages(column) for column in columns]
    over = say_seeds_once([entry for column in averages for entry in column])

    notes = [MARKS] if len(excerpts[0].board.rows) > 1 else []
    notes += _test_notes(excerpts)
    notes += standards_notes(labels)
    notes += advantage_notes(row for excerpt in excerpts for row in excerpt.board.rows)
    for number, excerpt in enumerate(excerpts, start=1):
        notes.append(f"Column {number}: {excerpt.board.title}; {'; '.join(t.label for t in excerpt.board.tasks)}.")
    notes += _where_said([budget([excerpt.board]) for excerpt in excerpts])
    for column in columns:
        notes += row_notes({row: label for row, label in zip(column.rows, labels.values(), strict=True) if row})
    selections = " ".join(_where_said([selection_note(excerpt.board, excerpt.rule) for excerpt in excerpts]))
    notes += [note for excerpt in excerpts for note in excerpt_notes(excerpt)]
    metrics = dict.fromkeys(METRICS[excerpt.board.metric].title for excerpt in excerpts)
    warnings = [warning for excerpt in excerpts for warning in unanswerable_warnings(excerpt.board)]
    return Table(
        kind="summary",
        title="Summary",
        caption=f"Target {' or '.join(metrics)} (%), averaged over each column's tasks, {over}. {selections}",
        header=["Method", *headings],
        rows=[[label_entry(*named), *line] for named, *line in zip(labels.items(), *averages, strict=True)],
        text_columns=1,
        warnings=[*warnings, *_unlike_rows(columns, headings, list(labels.values()))],
        notes=list(dict.fromkeys(notes)),
        rule=excerpts[0].rule,
    )


def _averages(column: SummaryColumn) -> list[Entry]:
    figures = chosen_entries(column.excerpt, [row for row in column.rows if row])
    for row in column.excerpt.board.rows_and_ceilings:
        average = figures[row][-1]
        if average.n and (failed := sum(row.cell(task, column.excerpt.rule).failed for task in row.runs)):
            average.aside = f"{failed} failed"
    return [figures[row][-1] if row else words(MISSING) for row in column.rows]


def _headings(boards: Sequence[Board]) -> list[str]:
    """The data set, any condition or metric that not all share, and then what tells namesakes apart."""
    parts = {board: [board.description.dataset] for board in boards}
    for board in boards:
        conditions = titles(board.conditions)
        parts[board] += [title for title in conditions if any(title not in titles(b.conditions) for b in boards)]
        if board.metric != ACCURACY and any(other.metric != board.metric for other in boards):
            parts[board].append(METRICS[board.metric].title)
    for trait in _TRAITS:
        for alike in group_by(boards, lambda board: tuple(parts[board])).values():
            if len(set(map(trait, alike))) > 1:
                for board in alike:
                    parts[board].append(trait(board))
    for alike in group_by(boards, lambda board: tuple(parts[board])).values():
        for board in alike:
            parts[board] += [part for part in board.distinction if any(part not in b.distinction for b in alike)]
    return [", ".join(parts[board]) for board in boards]


def _test_notes(excerpts: Sequence[Excerpt]) -> list[str]:
    tested = [each.reference.name if each.reference and family_size(each.gains.values()) else "" for each in excerpts]
    places = _places(tested)
    untested = places.pop("", None)
    if not places:
        return [NO_TEST]
    named = [f"{name} in {there}" if len(places) > 1 else name for name, there in places.items()]
    notes = [dagger_note(excerpts, ", and ".join(named), "the rows of each column")]
    if untested:
        notes.append(f"No test is made in {untested}.")
    return notes


def _where_said(by_column: Sequence[str]) -> list[str]:
    """Each sentence once, after its columns unless it holds for all."""
    places = _places(by_column)
    return [text if len(places) == 1 else f"In {there}: {text}" for text, there in places.items()]


def _places(by_column: Sequence[str]) -> dict[str, str]:
    """For each distinct text, words such as "columns 1, 3"."""
    numbers = group_by(range(1, len(by_column) + 1), lambda number: by_column[number - 1])
    return {
        text: f"{'column' if len(there) == 1 else 'columns'} {', '.join(map(str, there))}"
        for text, there in numbers.items()
    }


def _unlike_rows(columns: Sequence[SummaryColumn], headings: Sequence[str], labels: Sequence[str]) -> Iterator[str]:
    """One name may find other settings or other code in each table."""
    for place, label in enumerate(labels):
        found = ((heading, column.rows[place]) for heading, column in zip(headings, columns, strict=True))
        rows = {heading: row for heading, row in found if isinstance(row, Row)}
        kinds = group_by(rows.items(), lambda pair: pair[1].identity).values()
        if len(kinds) > 1:
            where = (f"{_full_name(kind[0][1])} in {'; '.join(heading for heading, _ in kind)}" for kind in kinds)
            yield f"Warning: {label} is not the same in every column. It is {', and '.join(where)}."


def _full_name(row: Row) -> str:
    code = row.origin if row.method.source_digest else f"v{row.method.version}"
    return row.name if code in row.qualifiers else f"{row.name}@{code}"
