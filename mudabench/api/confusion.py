"""The Python calls behind `confusion`."""

import logging
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Unpack, get_args

import pandas as pd

from mudabench.analysis.measures.confusion import Confusion, confusion_of, matching_tasks
from mudabench.analysis.ranking.boards import build_boards
from mudabench.analysis.ranking.data_notes import data_notes
from mudabench.analysis.ranking.row_names import (
    matching_rows,
    name_and_label,
    named_versions,
    one_board,
    one_row,
    shared_boards,
)
from mudabench.analysis.ranking.rows import Task
from mudabench.analysis.verifying.verification import refuse_misstated
from mudabench.api.scoring import load_scoring, report_inputs
from mudabench.core.errors import UsageError
from mudabench.core.names import RuleName
from mudabench.core.output_formats import output_format
from mudabench.core.outputs import claim_output
from mudabench.core.text import printable, some_of
from mudabench.planning.request import join_list, split_list
from mudabench.report.confusion import confusion_frame, confusion_heatmap, confusion_table
from mudabench.report.formats import csv, latex, markdown
from mudabench.report.tables.unrecorded import require_recorded, unrecorded_lines
from mudabench.store.results import Filters, read_results

log = logging.getLogger(__name__)

ConfusionFormat = Literal["latex", "markdown", "csv", "pdf", "png"]

CONFUSION_FORMATS: tuple[ConfusionFormat, ...] = get_args(ConfusionFormat)
_MOST_CLASSES_IN_LATEX = 80


def confusion_matrix(
    row: str,
    *,
    target: str | None = None,
    sources: str | Sequence[str] | None = None,
    counts: bool = False,
    results_dir: str | Path = "results",
    published: bool = False,
    selection: RuleName = "last",
    plugins: Sequence[str | Path] = (),
    **filters: Unpack[Filters],
) -> pd.DataFrame:
    """Return a row's confusion matrix on one task, with a line for each true class and a column for each predicted one.

    row: named as for `compare`.
    target, sources: these choose the task, and are needed only where the row has several.
    counts: give counts that are summed over the seeds, in place of percentages of each true class.
    results_dir, published, selection, plugins, filters: as for `compare`.

    >>> mudabench.confusion_matrix("source-combine/dan", target="mfeat", dataset="digits-mini", label_shift="none")
    """
    load_scoring(plugins)
    confusion, _ = _find(row, target, sources, results_dir, published, selection, filters)
    return confusion_frame(confusion, counts=counts)


def write_confusion(
    row: str,
    output: str | Path | None = None,
    *,
    format: ConfusionFormat | None = None,
    target: str | None = None,
    sources: str | Sequence[str] | None = None,
    counts: bool = False,
    results_dir: str | Path = "results",
    published: bool = False,
    selection: RuleName = "last",
    plugins: Sequence[str | Path] = (),
    force: bool = False,
    **filters: Unpack[Filters],
) -> str:
    """Return a confusion matrix for a paper as text. For a picture, which goes to `output`, return its caption.

    row: as ROW, or as ROW=LABEL to rename it in the caption.
    output, force: as for `write_table`.
    format: "latex", "markdown", "csv", "pdf" or "png". By default it follows the output's suffix, or else is LaTeX.
    The other arguments are those of `confusion_matrix`.

    >>> mudabench.write_confusion("mfsan=Ours", "errors.pdf", target="mfeat", dataset="digits-mini", label_shift="none")
    """
    format = output_format(format, output, CONFUSION_FORMATS)
    kind: Literal["figure", "table"] = "figure" if format in ("pdf", "png") else "table"
    if kind == "figure" and output is None:
        raise UsageError(f"A picture needs a file. Add -o confusion.{format}.")
    load_scoring(plugins)
    inputs = report_inputs(results_dir, plugins)
    file = None if output is None else claim_output(output, kind, inputs=inputs, force=force)
    confusion, label = _find(row, target, sources, results_dir, published, selection, filters)

    if format == "pdf" or format == "png":
        from mudabench.report.formats.drawing import draw  # matplotlib is slow to import

        heatmap = confusion_heatmap(confusion, label, counts=counts)
        text = f"{printable(heatmap.caption)}\n"
        content = draw(heatmap, format)
    else:
        text = _as_text(confusion, label, format, counts=counts)
        content = text.encode()
    if file is not None:
        file.write(content)
    return text


def _as_text(confusion: Confusion, label: str, format: ConfusionFormat, *, counts: bool) -> str:
    if format == "csv":
        return csv.matrix_to_csv(confusion_frame(confusion, counts=counts))
    if format == "latex" and len(confusion.classes) > _MOST_CLASSES_IN_LATEX:
        raise UsageError(
            f"A page has room for {_MOST_CLASSES_IN_LATEX} classes, and this matrix has {len(confusion.classes):,}. "
            "Ask for a picture or for CSV, with -o FILE.pdf or -o FILE.csv."
        )
    table = confusion_table(confusion, label, counts=counts)
    text = latex.lone_table(table) if format == "latex" else markdown.lone_table(table)
    return f"{text}\n"


def _find(
    text: str,
    target: str | None,
    sources: str | Sequence[str] | None,
    results_dir: str | Path,
    published: bool,
    rule: RuleName,
    filters: Filters,
) -> tuple[Confusion, str]:
    """Return the confusion matrix of the one cell that the arguments name, with its row's label."""
    results = read_results(results_dir, published=published).only(**filters)
    boards = build_boards(results.scored_by(None).runs, newest_and=named_versions([text]))
    name, label = name_and_label(text, boards)
    source_names = split_list(sources) if isinstance(sources, str) else sources

    all_tasks: list[Task] = []
    with_the_task = []
    for board in shared_boards([name], boards):
        rows = matching_rows(name, board.rows_and_ceilings)
        all_tasks += [task for row in rows for task in row.runs]
        if any(matching_tasks(board, row, target, source_names) for row in rows):
            with_the_task.append(board)
    if not with_the_task:
        raise UsageError(f"{printable(name)} has run no such task. Choose from: {_choices(all_tasks)}.")
    board = one_board([name], with_the_task)
    row = one_row(name, board)
    tasks = matching_tasks(board, row, target, source_names)
    if len(tasks) > 1:
        raise UsageError(f"A confusion matrix is of one task. Choose from: {_choices(tasks)}.")

    require_recorded([board], [row], rule, results_dir)
    refuse_misstated([row])
    confusion = confusion_of(board, row, tasks[0], rule)
    for remark in [*data_notes(confusion.cell.runs.values()), *unrecorded_lines([row], rule, results_dir)]:
        log.warning("%s", printable(remark))
    return confusion, label or row.label


def _choices(tasks: Sequence[Task]) -> str:
    """List the options that choose each task. They name the sources only where one target has several sets of them."""
    distinct = dict.fromkeys((task.target, task.sources) for task in tasks)
    targets = [target for target, _ in distinct]
    choices = []
    for target, sources in distinct:
        of_sources = ["--sources", join_list(sources)] if targets.count(target) > 1 else []
        choices.append(printable(shlex.join(["--target", target, *of_sources])))
    return some_of(choices, 12, separator="; ")
