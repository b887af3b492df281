"""Each row followed across the label shifts."""

from collections.abc import Sequence

from mudabench.names import Rule
from mudabench.report.boards import Board
from mudabench.report.contrasts import contrast
from mudabench.report.document import Entry, Table
from mudabench.report.grids import headline_rows
from mudabench.report.rows import BASELINE, Row
from mudabench.report.tables.wording import (
    MISSING,
    advantage_notes,
    average_entry,
    baseline_aside,
    caption,
    gain_entry,
    names,
    words,
)


def label_shift_table(boards: Sequence[Board], rule: Rule) -> Table | None:
    """The boards differ only in their label shift. Averages cover the tasks that all of them have."""
    labels = [task.label for task in boards[0].tasks if all(task.label in {t.label for t in b.tasks} for b in boards)]
    if not labels:
        return None
    by_identity = [{row.identity: row for row in headline_rows(board)} for board in boards]
    shifted = [rows for board, rows in zip(boards, by_identity, strict=True) if board.spec.label_shift != "none"]
    shown = {
        identity: row for rows in by_identity for identity, row in rows.items() if any(identity in s for s in shifted)
    }

    def entries(board: Board, row: Row | None) -> list[Entry]:
        if row is None:
            return [words("not run"), words(MISSING)]
        tasks = [task for task in board.tasks if task.label in labels]
        average, baseline = average_entry(row, tasks, rule), board.baseline(row, tasks, rule)
        if row.method.name == BASELINE:
            return [average, words("baseline")]
        if average.value is None or baseline is None or not (found := contrast(row, baseline, tasks, rule)):
            return [average, words(MISSING if average.value is None else "no source-only run")]
        return [average, gain_entry(found.gain, baseline_aside(row, baseline))]

    return Table(
        kind="label-shift",
        title="Label shifts side by side",
        caption=caption(boards, "Average target accuracy (%) under each label shift, mean ± SD over n seeds", rule),
        header=[
            "Standards",
            "Method",
            *(heading for b in boards for heading in (b.spec.label_shift, f"Gain ({b.spec.label_shift})")),
        ],
        rows=[
            [
                *names(row),
                *(e for b, own in zip(boards, by_identity, strict=True) for e in entries(b, own.get(identity))),
            ]
            for identity, row in shown.items()
        ],
        notes=[
            f"Averages are over {'; '.join(labels)}. Gain: points over source-only under the same label shift and "
            "standard, unless another is named. Each shift keeps other images, so compare gains across the columns, "
            "and not accuracies. The tests are in each shift's own table.",
            *advantage_notes(shown.values()),
        ],
        rule=rule,
    )
