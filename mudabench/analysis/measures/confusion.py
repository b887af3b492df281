"""How often a row takes each class of a target for each other class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Cell, Row, Task
from mudabench.core.errors import MudabenchError
from mudabench.core.names import RuleName
from mudabench.core.spelling import name_key
from mudabench.core.text import printable


@dataclass(frozen=True, eq=False, kw_only=True)
class Confusion:
    """One row's confusion matrix on one task, over all the seeds that count in that cell."""

    board: Board
    row: Row
    task: Task
    rule: RuleName
    classes: list[str]
    counts: NDArray[np.int64]  # (true class, predicted class), summed over the seeds

    @property
    def cell(self) -> Cell:
        return self.row.cell(self.task, self.rule)

    @property
    def class_sizes(self) -> list[int]:
        """Return how many samples the target has of each class."""
        return [int(total) // len(self.cell.runs) for total in self.counts.sum(axis=1)]

    @property
    def percentages(self) -> NDArray[np.float64]:
        """Return each count as a percentage of its true class. A class that the target lacks gets NaN."""
        totals = self.counts.sum(axis=1, keepdims=True)
        return np.where(totals > 0, 100 * self.counts / np.maximum(totals, 1), np.nan)


def confusion_of(board: Board, row: Row, task: Task, rule: RuleName) -> Confusion:
    """Count the stored predictions of a cell. With `--unknown`, the classes that no source has count as one."""
    runs = list(row.cell(task, rule).runs.values())
    if not runs:
        raise MudabenchError(printable(f"{row.name} has no finished run on {task.label}. See `mudabench status`."))
    names = board.description.classes
    counts = np.zeros((len(names), len(names)), np.int64)
    for run in runs:
        if run.predictions is None or run.labels is None:
            raise MudabenchError(printable(f"{'; '.join(run.damage)}. Repeat the run's command."))
        np.add.at(counts, (run.labels, run.predictions[rule][0]), 1)
    is_predicted = counts.any(axis=0)
    shown = np.union1d(runs[0].scored_as, np.flatnonzero(is_predicted))
    classes = [names[label] for label in shown]
    return Confusion(board=board, row=row, task=task, rule=rule, classes=classes, counts=counts[np.ix_(shown, shown)])


def matching_tasks(board: Board, row: Row, target: str | None, sources: Sequence[str] | None) -> list[Task]:
    """Return the row's tasks with this target and these sources. A domain may be given by its short name."""
    domains = board.description.domains
    keys = {name_key(short): name_key(name) for name, short in domains.items()}
    keys |= {name_key(name): name_key(name) for name in domains}

    def are_named(names: Sequence[str], typed: Sequence[str]) -> bool:
        return {name_key(name) for name in names} == {keys.get(name_key(name)) for name in typed}

    tasks = [task for task in row.runs if target is None or are_named([task.target], [target])]
    tasks = [task for task in tasks if sources is None or are_named(task.sources, sources)]
    if sources is None or len(tasks) < 2:
        return tasks
    # Under a category shift, the order of the sources tells two tasks apart.
    typed_order = [keys[name_key(name)] for name in sources]
    return [task for task in tasks if list(map(name_key, task.sources)) == typed_order] or tasks
