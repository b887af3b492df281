"""The category-shift table: accuracy, what the shift costs, and what adaptation gains."""

from collections.abc import Sequence

from mudabench.analysis.measures.category_shift import degradation, transfer_baseline, transfer_gain
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Row, Task
from mudabench.core.grouping import group_by
from mudabench.core.names import RuleName
from mudabench.protocols.metrics import METRICS
from mudabench.report.document import Entry, Table
from mudabench.report.tables.wording import MISSING, baseline_notes, caption, cell_entry, difference_entry, names, words


def shift_tables(shifted: Sequence[Board], unshifted: Sequence[Board], rule: RuleName) -> list[Table]:
    """Return a category-shift table for each task. The boards must differ only in their category shift."""
    columns = [(board, task) for board in shifted for task in board.tasks]
    metric = METRICS[shifted[0].metric].heading
    tables = []
    for label, cells in group_by(columns, lambda column: column[1].label).items():
        rows = []
        for board, task in cells:
            rows += [_line(board, row, task, unshifted, rule) for row in board.rows if task in row.runs]
        baselines = {board.spec.shift: transfer_baseline(board, task, rule) for board, task in cells}
        table = Table(
            kind="shift",
            title=f"Category shift on {label}",
            caption=caption([board for board, _ in cells], f"Target accuracy (%) on {label} under shift", rule),
            header=["Category Shift", "Protocol", "Method", metric, f"Degraded {metric}", "Transfer Gain"],
            rows=rows,
            text_columns=3,
            notes=[
                f"Degraded {metric}: points over the same method and protocol without the shift. Transfer Gain: points "
                "over multi-source source-only under the same shift, as in DCTN's paper, if that has run. So it can "
                "differ from the gain in each shift's own table, which is over the pooled source-only.",
                *baseline_notes(baselines),
            ],
            rule=rule,
        )
        tables.append(table)
    return tables


def _line(board: Board, row: Row, task: Task, unshifted: Sequence[Board], rule: RuleName) -> list[Entry]:
    finished = row.cell(task, rule).sample is not None
    return [
        words(board.spec.shift.capitalize()),
        *names(row),
        cell_entry(board, row, task, rule),
        difference_entry(degradation(row, task, unshifted, rule), "no unshifted run" if finished else MISSING),
        difference_entry(transfer_gain(board, row, task, rule), "no source-only run" if finished else MISSING),
    ]
