"""The Python call behind `table`."""

import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal, Unpack

from mudabench.analysis.boards import Board, build_boards
from mudabench.analysis.published import QUOTED_PREFIX, Printed, matching_quotations, one_quotation, printed_rows
from mudabench.analysis.row_names import boards_with, matching_rows, one_row
from mudabench.analysis.rows import Row
from mudabench.analysis.verification import refuse_misstated
from mudabench.core.errors import UsageError, unknown_name
from mudabench.core.names import MetricName, RuleName
from mudabench.core.output_kinds import TABLE
from mudabench.core.outputs import claim_output
from mudabench.core.text import printable
from mudabench.protocols.rules import not_recorded, require_rule
from mudabench.report.formats import latex, markdown
from mudabench.report.tables.chosen import chosen_table
from mudabench.report.tables.wording import version_notes, version_warnings
from mudabench.store.results import Filters, files_read, read_results

log = logging.getLogger(__name__)

_WRITERS = {"latex": latex.lone_table, "markdown": markdown.grid}


def write_table(
    rows: str | Sequence[str],
    output: str | Path | None = None,
    *,
    format: Literal["latex", "markdown"] = "latex",
    results_dir: str | Path = "results",
    selection: RuleName = "last",
    metric: MetricName = "accuracy",
    force: bool = False,
    **filters: Unpack[Filters],
) -> str:
    """Return one table for a paper, in the given `format`.

    rows: in order, each as ROW or ROW=LABEL. A row is named as for `compare`, or quoted/METHOD for a paper's figures.
    output, force: a file to write it to, and whether to replace one that is not an earlier table.
    results_dir, selection, metric, filters: as for `compare`.

    >>> mudabench.write_table(["source-combine/bn-only", "source-combine/dan=Ours"], "table.tex")
    """
    if format not in _WRITERS:
        raise unknown_name("format", format, list(_WRITERS))
    require_rule(selection)
    file = None if output is None else claim_output(output, TABLE, inputs=files_read(results_dir), force=force)
    texts = [rows] if isinstance(rows, str) else list(rows)
    results = read_results(results_dir).only(**filters)
    named_versions = re.findall("@([0-9a-f]{8})", " ".join(texts))
    boards = build_boards(results.scored_by(metric).runs, newest_and=named_versions)
    every_row = [row for board in boards for row in board.rows]

    def is_row(name: str) -> bool:
        try:
            return bool(
                matching_quotations(name, printed_rows()) if _is_quoted(name) else matching_rows(name, every_row)
            )
        except UsageError:
            return False

    labelled = [_name_and_label(text, is_row) for text in texts]
    board = _board_with([name for name, _ in labelled if not _is_quoted(name)], boards)
    if selection not in board.rules:
        raise not_recorded(selection)
    chosen: dict[Row | Printed, str | None] = {}
    for name, label in labelled:
        row = one_quotation(name, board) if _is_quoted(name) else one_row(name, board)
        if row in chosen:
            raise UsageError(f"{printable(row.name)} is named twice.")
        chosen[row] = label
    measured = [row for row in chosen if isinstance(row, Row)]
    refuse_misstated(measured)
    shown = {row.method.name for row in measured}
    hidden = {name: versions for name, versions in board.hidden_versions.items() if name in shown}
    for note in (*version_warnings(hidden), *version_notes(hidden)):
        log.warning("%s", printable(note))

    text = _WRITERS[format](chosen_table(board, chosen, selection)) + "\n"
    if file is not None:
        file.write(text.encode())
    return text


def _is_quoted(name: str) -> bool:
    return name.strip().lower().startswith(QUOTED_PREFIX)


def _name_and_label(text: str, is_row: Callable[[str], bool]) -> tuple[str, str | None]:
    """The row is the longest start that names one, so both a variant and a label may hold `=`."""
    if is_row(text):
        return text, None
    for cut in reversed([place for place, character in enumerate(text) if character == "="]):
        if is_row(text[:cut]):
            if not (label := text[cut + 1 :].strip()):
                raise UsageError(f"{text!r} has no label after its =.")
            return text[:cut], label
    name = text.partition("=")[0]  # it names no row, and the error will quote it
    return text if ":" in name or not name else name, None


def _board_with(names: Sequence[str], boards: Sequence[Board]) -> Board:
    if not names:
        raise UsageError("Name at least one row of your stored runs, as in: mudabench table source-only dan=Ours")

    def effort(board: Board) -> tuple[int, int]:
        rows = (row for name in names for row in matching_rows(name, board.rows))
        return sum(len(runs) for row in rows for runs in row.runs.values()), board.spec.recipe.steps

    holding = boards_with(names, boards)
    board = max(holding, key=effort)
    if len(holding) > 1:
        log.warning(
            "Warning: these rows are in %d tables that no filter tells apart. This is the one with most of their runs, "
            "or else the most steps: %s. For another, keep its runs in a folder of their own.",
            *(len(holding), printable(board.title)),
        )
    return board
