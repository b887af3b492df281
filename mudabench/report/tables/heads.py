"""The accuracy of each source's classifier, as in MFSAN's Table 4."""

from collections.abc import Callable, Sequence
from statistics import fmean

from mudabench.names import Rule
from mudabench.report.boards import Board
from mudabench.report.document import Entry, Table
from mudabench.report.grids import headline_rows
from mudabench.report.rows import Row, Task
from mudabench.report.statistics import Sample
from mudabench.report.tables.leaderboard import accuracy_entries
from mudabench.report.tables.wording import (
    MISSING,
    caption,
    sample_entry,
    words,
)
from mudabench.spelling import look_up, name_key
from mudabench.store.record import EvalPoint


def heads_table(board: Board, rule: Rule) -> Table | None:
    lines = []
    for row in headline_rows(board):
        heads = {
            name_key(head)
            for task in board.tasks
            for run in row.cell(task, rule).runs.values()
            for head in run.record.heads
        }
        if not heads:
            continue
        measures: list[tuple[str, _Measure]] = [
            (f"{head} head", _head(head)) for head in board.description.domains if name_key(head) in heads
        ]
        measures += [("Mean of heads", _over_heads(fmean)), ("Gap between heads", _gap)]
        for name, measure in measures:
            figures = [sample_entry(s) if s else words(MISSING) for s in _samples(row, board.tasks, rule, measure)]
            lines.append([Entry(text=row.label, names=row), words(name), *figures])
        lines.append([Entry(text=row.label, names=row), words("Combined"), *accuracy_entries(board, row, rule)])
    if not lines:
        return None
    return Table(
        kind="heads",
        title="Accuracy of each classifier",
        caption=caption([board], "Target accuracy (%) of each source's classifier, and of their combination", rule),
        header=["Method", "Classifier", *(task.label for task in board.tasks), "Avg"],
        rows=lines,
        notes=["A head is named after its source. Gap: the best head less the worst, within each seed."],
        rule=rule,
    )


_Measure = Callable[[EvalPoint], float | None]


def _head(name: str) -> _Measure:
    return lambda chosen: look_up(chosen.head_accuracy, name)


def _over_heads(summary: Callable[[list[float]], float]) -> _Measure:
    return lambda chosen: summary(list(chosen.head_accuracy.values())) if chosen.head_accuracy else None


_gap = _over_heads(lambda accuracies: max(accuracies) - min(accuracies))


def average_gap(row: Row, tasks: Sequence[Task], rule: Rule) -> Sample | None:
    """The best head's accuracy less the worst's, over seeds, of each seed's mean over the tasks."""
    return _samples(row, tasks, rule, _gap)[-1]


def _samples(row: Row, tasks: Sequence[Task], rule: Rule, measure: _Measure) -> list[Sample | None]:
    """One for each task, and one for the average."""
    by_task = [
        {
            seed: value
            for seed, run in row.cell(task, rule).runs.items()
            if (value := measure(run.record.selections[rule])) is not None
        }
        for task in tasks
    ]
    averages = [fmean([task[seed] for task in by_task]) for seed in set.intersection(*map(set, by_task))]
    columns = [*(list(task.values()) for task in by_task), averages]
    return [Sample.of(values) if values else None for values in columns]
