"""The Python call behind `table`."""

import logging
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

from mudabench.analysis.boards import Board, build_boards
from mudabench.analysis.row_names import boards_with, matching_rows, one_row
from mudabench.analysis.rows import Row
from mudabench.analysis.verification import refuse_misstated
from mudabench.core.errors import UsageError, unknown_name
from mudabench.core.names import RULES, Metric, Rule, Shift, Track, why_absent
from mudabench.core.output_kinds import TABLE
from mudabench.core.outputs import claim_output
from mudabench.core.text import printable
from mudabench.report.formats import latex, markdown
from mudabench.report.tables.chosen import chosen_table
from mudabench.report.tables.published import QUOTED_PREFIX, Printed, matching_quotations, one_quotation, printed_rows
from mudabench.report.tables.wording import version_notes, version_warnings
from mudabench.store.results import files_read, read_results

log = logging.getLogger(__name__)

_WRITERS = {"latex": latex.lone_table, "markdown": markdown.grid}


def write_table(
    rows: str | Sequence[str],
    output: str | Path | None = None,
    *,
    format: Literal["latex", "markdown"] = "latex",
    results_dir: str | Path = "results",
    selection: Rule = "last",
    dataset: str | None = None,
    track: Track | None = None,
    backbone: str | None = None,
    shift: Shift | None = None,
    label_shift: str | None = None,
    metric: Metric = "accuracy",
    force: bool = False,
) -> str:
    """Return one table of `rows`, each written `ROW` or `ROW=LABEL`, and write it to `output` if that is given."""
    if format not in _WRITERS:
        raise unknown_name("format", format, list(_WRITERS))
    if selection not in RULES:
        raise unknown_name("selection rule", selection, RULES)
    file = None if output is None else claim_output(output, TABLE, inputs=files_read(results_dir), force=force)
    texts = [rows] if isinstance(rows, str) else list(rows)
    results = read_results(results_dir).only(
        dataset=dataset, track=track, backbone=backbone, shift=shift, label_shift=label_shift
    )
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
        raise UsageError(why_absent(selection))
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

    found = boards_with(names, boards)
    board = max(found, key=effort)
    if len(found) > 1:
        log.warning(
            "Warning: these rows are in %d tables that no filter tells apart. This is the one with most of their runs, "
            "or else the most steps: %s. For another, keep its runs in a folder of their own.",
            *(len(found), printable(board.title)),
        )
    return board
