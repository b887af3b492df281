"""The category-shift table: accuracy, what the shift costs, and what adaptation gains."""

from collections.abc import Sequence

from mudabench.analysis.baselines import AS_IN_DCTN, find_baseline
from mudabench.analysis.boards import Board
from mudabench.analysis.rows import Row, Task
from mudabench.core.grouping import group_by
from mudabench.core.names import Rule
from mudabench.core.spelling import name_key
from mudabench.report.document import Entry, Table
from mudabench.report.tables.wording import baseline_notes, caption, cell_entry, difference_entry, names, words


def shift_tables(shifted: Sequence[Board], unshifted: Sequence[Board], rule: Rule) -> list[Table]:
    """One table for each task. All the boards share data, weights, track, recipe and label shift."""
    columns = [(board, task) for board in shifted for task in board.tasks]
    return [
        Table(
            kind="shift",
            title=f"Category shift on {label}",
            caption=caption([board for board, _ in found], f"Target accuracy (%) on {label} under shift", rule),
            header=["Category Shift", "Standards", "Method", "Accuracy", "Degraded Accuracy", "Transfer Gain"],
            rows=[
                _line(board, row, task, unshifted, rule)
                for board, task in found
                for row in board.rows
                if task in row.runs
            ],
            text_columns=3,
            notes=[
                "Degraded Accuracy: points over the same method and standard without the shift. Transfer Gain: points "
                "over multi-source source-only under the same shift, as in DCTN's paper, if that has run. So it can "
                "differ from the gain in each shift's own table, which is over the pooled source-only.",
                *baseline_notes({board.spec.shift: _baseline(board, task, rule) for board, task in found}),
            ],
            rule=rule,
        )
        for label, found in group_by(columns, lambda column: column[1].label).items()
    ]


def _baseline(board: Board, task: Task, rule: Rule) -> Row | None:
    return find_baseline(board.rows, [task], rule, AS_IN_DCTN)


def _line(board: Board, row: Row, task: Task, unshifted: Sequence[Board], rule: Rule) -> list[Entry]:
    accuracy = cell_entry(board, row, task, rule)

    def over(reference: Entry | None, otherwise: str) -> Entry:
        if accuracy.value is None:
            return difference_entry(None)
        known = reference.value if reference else None
        return difference_entry(None if known is None else accuracy.value - known, otherwise)

    baseline = _baseline(board, task, rule)
    gain = over(cell_entry(board, baseline, task, rule) if baseline else None, "no source-only run")
    degraded = over(_without_shift(row, task, unshifted, rule), "no unshifted run")
    return [words(board.spec.shift.capitalize()), *names(row), accuracy, degraded, gain]


def _without_shift(row: Row, task: Task, unshifted: Sequence[Board], rule: Rule) -> Entry | None:
    precision = row.runs[task][0].record.spec.precision
    twins = [
        (board, other, column)
        for board in unshifted
        for column in board.tasks
        if _domain_keys(column) == _domain_keys(task)
        for other in board.rows
        if column in other.runs and other.identity == row.identity
    ]
    twins.sort(key=lambda twin: twin[1].runs[twin[2]][0].record.spec.precision != precision)
    return cell_entry(*twins[0], rule) if twins else None


def _domain_keys(task: Task) -> tuple[str, set[str]]:
    return name_key(task.target), set(map(name_key, task.sources))
