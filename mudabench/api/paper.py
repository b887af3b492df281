"""The Python call behind `table`."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, Unpack

from mudabench.analysis.ranking.baselines import find_baseline
from mudabench.analysis.ranking.boards import Board, build_boards
from mudabench.analysis.ranking.data_notes import data_notes
from mudabench.analysis.ranking.excerpts import Excerpt, excerpt_of
from mudabench.analysis.ranking.published import (
    Printed,
    matching_quotations,
    one_quotation,
    printed_for,
)
from mudabench.analysis.ranking.row_names import (
    is_quoted,
    name_and_label,
    named_versions,
    one_board,
    one_row,
    shared_boards,
)
from mudabench.analysis.ranking.rows import Row
from mudabench.analysis.verifying.verification import refuse_misstated
from mudabench.api.scoring import load_scoring, report_inputs
from mudabench.core.errors import UsageError
from mudabench.core.grouping import group_by
from mudabench.core.names import MetricName, RuleName
from mudabench.core.output_formats import output_format
from mudabench.core.outputs import claim_output
from mudabench.core.text import printable
from mudabench.protocols.rules import LAST
from mudabench.report.formats import latex, markdown
from mudabench.report.more_seeds import advice_lines, seed_command, shortfall_note
from mudabench.report.tables.chosen import chosen_table, with_usual_labels
from mudabench.report.tables.cost import chosen_cost_table
from mudabench.report.tables.summary import SummaryColumn, summary_table
from mudabench.report.tables.unrecorded import require_recorded, unrecorded_lines
from mudabench.report.tables.wording import version_notes, version_warnings
from mudabench.store.results import Filters, read_results

log = logging.getLogger(__name__)

_FORMATS: tuple[Literal["latex", "markdown"], ...] = ("latex", "markdown")
_SUMMARY_ADVICE = "To show them all, with a column for each, add --summary."


def write_table(
    rows: str | Sequence[str],
    output: str | Path | None = None,
    *,
    format: Literal["latex", "markdown"] | None = None,
    against: str | None = None,
    summary: bool = False,
    cost: bool = False,
    latex_labels: bool = False,
    results_dir: str | Path = "results",
    published: bool = False,
    selection: RuleName = "last",
    metric: MetricName | None = None,
    plugins: Sequence[str | Path] = (),
    force: bool = False,
    **filters: Unpack[Filters],
) -> str:
    """Return one table for a paper.

    rows: in order, each as ROW or ROW=LABEL. A row is named as for `compare`, or quoted/METHOD for a paper's figures.
    output, force: a file to write it to, and whether to replace one that mudabench did not write, or that was edited.
    format: "latex" or "markdown". By default it follows the output's suffix, or else is LaTeX.
    against: the row that the dagger's test is against, in place of the baseline. Losses are then marked too.
    summary: whether to give one column of Avg for each table that has all these rows.
    cost: seconds, images and parameters, in place of accuracy.
    latex_labels: pass the labels to LaTeX as they are, so that they may hold maths.
    results_dir, published, selection, metric, plugins, filters: as for `compare`.

    >>> rows = ["source-combine/bn-only", "source-combine/dan=Ours"]
    >>> mudabench.write_table(rows, "table.tex", dataset="digits-mini", label_shift="none")
    """
    format = output_format(format, output, _FORMATS)
    if latex_labels and format != "latex":
        raise UsageError("--latex-labels is for LaTeX, and this table is Markdown. Leave out one of the two.")
    if cost and (summary or against is not None):
        raise UsageError("--cost is of one table, and makes no test. Leave out --summary and --against.")
    if against is not None and is_quoted(against):
        raise UsageError("A paper's figures have no seeds to test. Give --against a row of stored runs.")
    load_scoring(plugins, metric)
    inputs = report_inputs(results_dir, plugins)
    file = None if output is None else claim_output(output, "table", inputs=inputs, force=force)
    texts = [rows] if isinstance(rows, str) else list(rows)
    rivals = [] if against is None else [against]
    results = read_results(results_dir, published=published).only(**filters)
    boards = build_boards(results.scored_by(metric).runs, newest_and=named_versions([*texts, *rivals]))

    labelled = [name_and_label(text, boards) for text in texts]
    names = [name for name, _ in labelled]
    labels = [label for _, label in labelled]
    measured = [name for name in names if not is_quoted(name)]
    if not measured:
        raise UsageError("Name at least one row of your stored runs, as in: mudabench table source-only dan=Ours")
    if cost and measured != names:
        raise UsageError("A paper's figures come with no cost. Leave out the quoted rows.")
    if summary:
        shown = shared_boards([*measured, *rivals], boards)
    else:
        shown = [one_board([*measured, *rivals], boards, advice="" if cost else _SUMMARY_ADVICE)]
    columns = _columns(shown, names, against, selection, results_dir)

    excerpt = columns[0].excerpt
    if summary:
        table = summary_table(columns, labels)
    else:
        chosen = with_usual_labels(dict(zip(filter(None, columns[0].rows), labels, strict=True)))
        if cost:
            table = chosen_cost_table(excerpt.board, {row: chosen[row] for row in excerpt.board.rows_and_ceilings})
        else:
            table = chosen_table(excerpt, chosen)
    on_the_data = [] if cost else data_notes(run for column in columns for run in column.excerpt.board.runs)
    table.warnings += on_the_data

    remarks = list(table.warnings)
    for column in columns:
        remarks += _version_remarks(column.excerpt)
    for whole, column in zip(shown, columns, strict=True):
        part = column.excerpt.board
        # The test needs the baseline's runs too, even if the table does not show that row.
        baseline = None if cost or rivals else find_baseline(whole.rows, part.tasks, LAST)
        remarks += unrecorded_lines([*part.rows_and_ceilings, *filter(None, [baseline])], selection, results_dir)
    if not cost:
        for column in columns:
            remarks += _seed_remarks(column.excerpt, results_dir)
    for remark in remarks:
        log.warning("%s", printable(remark))

    if format == "latex":
        text = latex.lone_table(table, as_typed=list(filter(None, labels)) if latex_labels else [])
    else:
        if summary:  # A Markdown table has no caption to say what its figures are.
            table.header[1:] = [f"{heading} Avg" for heading in table.header[1:]]
        text = "\n\n".join([markdown.grid(table), *map(markdown.escape, on_the_data)])
    if file is not None:
        file.write(f"{text}\n".encode())
    return f"{text}\n"


def _columns(
    boards: Sequence[Board], names: Sequence[str], against: str | None, rule: RuleName, results_dir: str | Path
) -> list[SummaryColumn]:
    """Return the named rows of each board. Refuse a quoted row that none of the boards has."""
    for name in filter(is_quoted, names):
        if not any(matching_quotations(name, printed_for(board)) for board in boards):
            one_quotation(name, max(boards, key=lambda board: len(printed_for(board))))  # It raises the error.
    return [_column(board, names, against, rule, results_dir) for board in boards]


def _column(
    board: Board, names: Sequence[str], against: str | None, rule: RuleName, results_dir: str | Path
) -> SummaryColumn:
    """Return the named rows of one board, with their tests. A quoted row that this board lacks is None."""
    chosen: list[Row | Printed | None] = []
    for name in names:
        row: Row | Printed | None = None
        if not is_quoted(name):
            row = one_row(name, board)
        elif matching_quotations(name, printed_for(board)):
            row = one_quotation(name, board)
        if row and row in chosen:
            raise UsageError(f"{printable(row.name)} is named twice.")
        chosen.append(row)
    measured = [row for row in chosen if isinstance(row, Row)]
    require_recorded([board], measured, rule, results_dir)
    excerpt = excerpt_of(board, measured, rule, None if against is None else one_row(against, board))
    refuse_misstated([*measured, *filter(None, [excerpt.reference])])
    return SummaryColumn(excerpt, chosen)


def _version_remarks(excerpt: Excerpt) -> list[str]:
    """Return remarks on the versions of the table's plug-ins that it does not show."""
    shown = {row.method.name for row in excerpt.board.rows}
    hidden = {name: versions for name, versions in excerpt.board.hidden_versions.items() if name in shown}
    return [*version_warnings(hidden), *version_notes(hidden)]


def _seed_remarks(excerpt: Excerpt, results_dir: str | Path) -> Iterator[str]:
    """Yield advice on each published row that has fewer seeds than a row that it is tested against."""
    shortfalls = filter(None, (gain.shortfall for gain in excerpt.gains.values()))
    for of_row in group_by(shortfalls, lambda short: short.row).values():
        short = max(of_row, key=lambda short: short.other_seeds)
        yield from advice_lines(shortfall_note(short), seed_command(short, results_dir))
