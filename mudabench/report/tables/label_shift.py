"""Each row followed across the label shifts."""

from collections.abc import Sequence

from mudabench.analysis.baselines import find_baseline
from mudabench.analysis.boards import Board
from mudabench.analysis.contrasts import contrast
from mudabench.analysis.grids import headline_rows
from mudabench.analysis.rows import Row
from mudabench.core.names import Rule
from mudabench.report.document import Entry, Table
from mudabench.report.tables.wording import (
    MISSING,
    average_entry,
    baseline_notes,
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

    tasks = {board: [task for task in board.tasks if task.label in labels] for board in boards}
    baselines = {board: find_baseline(board.rows, tasks[board], rule) for board in boards}

    def entries(board: Board, row: Row | None) -> list[Entry]:
        if row is None:
            return [words("not run"), words(MISSING)]
        average, baseline = average_entry(row, tasks[board], rule), baselines[board]
        if row is baseline:
            return [average, words("baseline")]
        if not row.common_seeds(tasks[board], rule):
            return [average, words(MISSING)]
        if baseline is None or not (gain := contrast(row, baseline, tasks[board], rule)):
            return [average, words("no source-only run")]
        return [average, gain_entry(gain.gain)]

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
            f"Averages are over {'; '.join(labels)}. Gain: points over the baseline under the same label shift. Each "
            "shift keeps other images, so compare gains across the columns, and not accuracies. The tests are in each "
            "shift's own table.",
            *baseline_notes({board.spec.label_shift: baseline for board, baseline in baselines.items()}),
        ],
        rule=rule,
    )
