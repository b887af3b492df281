"""One row set against another on some tasks."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mudabench.grouping import group_by
from mudabench.names import Rule
from mudabench.report.boards import Board
from mudabench.report.rows import BASELINE, Row, Task
from mudabench.report.statistics import Sample, Test, holm, paired, welch, why_untestable, within_classes


@dataclass(kw_only=True)
class Contrast:
    row: Row
    against: Row
    tasks: Sequence[Task]
    rule: Rule
    ours: Sample
    theirs: Sample
    p_holm: float | None = None

    @property
    def gain(self) -> float:
        return self.ours.mean - self.theirs.mean

    @cached_property
    def paired(self) -> Sample | None:
        """Each seed's difference, if the rows are variants of one method, which start alike and draw alike."""
        if (self.row.protocol, self.row.method.name) != (self.against.protocol, self.against.method.name):
            return None
        ours, theirs = (row.seed_averages(self.tasks, self.rule) for row in (self.row, self.against))
        return Sample.of([ours[seed] - theirs[seed] for seed in ours]) if ours.keys() == theirs.keys() else None

    @property
    def untestable(self) -> str | None:
        return why_untestable(self.paired) if self.paired else why_untestable(self.ours, self.theirs)

    @cached_property
    def over_seeds(self) -> Test | None:
        return self._test([])

    @property
    def over_images(self) -> Test | None:
        if not self._differences:
            return None
        runs = [next(iter(self.row.cell(task, self.rule).runs.values())) for task in self.tasks]
        return self._test(
            [
                within_classes(own, run.labels) if run.metric == "class-mean" and run.labels is not None else own
                for run, own in zip(runs, self._differences, strict=True)
            ]
        )

    def _test(self, images: Sequence[NDArray[np.floating]]) -> Test | None:
        return paired(self.paired, images) if self.paired else welch(self.ours, self.theirs, images)

    @property
    def gain_in_images(self) -> float | None:
        """How many more images the row gets right, over all the tasks, in a mean seed."""
        return sum(float(task.sum()) for task in self._differences) / 100 if self._differences else None

    @property
    def images(self) -> int:
        return sum(next(iter(self.row.cell(task, self.rule).runs.values())).record.target_size for task in self.tasks)

    @cached_property
    def _differences(self) -> list[NDArray[np.floating]]:
        """Empty if any predictions are damaged, or the two rows were scored on different images."""
        differences = []
        for task in self.tasks:
            ours, theirs = (self._correctness(row, task) for row in (self.row, self.against))
            if ours is None or theirs is None or ours.shape != theirs.shape:
                return []
            differences.append(ours - theirs)
        return differences

    def _correctness(self, row: Row, task: Task) -> NDArray[np.floating] | None:
        runs = row.cell(task, self.rule).runs
        hits = []
        for seed in row.common_seeds(self.tasks, self.rule):
            predictions, labels = runs[seed].predictions, runs[seed].labels
            if predictions is None or labels is None:
                return None
            hits.append(predictions[self.rule][0] == labels)
        return 100 * np.mean(hits, axis=0) if len({len(seed) for seed in hits}) == 1 else None


def contrast(row: Row, against: Row, tasks: Sequence[Task], rule: Rule) -> Contrast | None:
    """Over those of the tasks that both rows have. None if that leaves either without a seed."""
    shared = [task for task in tasks if row.cell(task, rule).sample and against.cell(task, rule).sample]
    ours, theirs = row.average(shared, rule), against.average(shared, rule)
    if ours is None or theirs is None:
        return None
    return Contrast(row=row, against=against, tasks=shared, rule=rule, ours=ours, theirs=theirs)


def correct_together(family: Sequence[Contrast]) -> None:
    """Under `last` a searched row repeats the plain one, and one test counts once."""

    def test(member: Contrast) -> Hashable:
        rows = [(row.protocol, row.method.model_dump_json()) for row in (member.row, member.against)]
        return (*rows, member.over_seeds) if member.rule == "last" else id(member)

    copies = list(group_by(family, test).values())
    tests = [same[0].over_seeds for same in copies]
    for same, adjusted in zip(copies, holm([found.p if found else None for found in tests]), strict=True):
        for member in same:
            member.p_holm = adjusted


def gains_over_baseline(board: Board, rule: Rule) -> dict[Row, Contrast]:
    """Every row that has an average against source-only, as one family."""
    gains = {}
    for row in board.rows:
        if row.method.name == BASELINE or not row.common_seeds(board.tasks, rule):
            continue
        baseline = board.baseline(row, board.tasks, rule)
        if baseline and (found := contrast(row, baseline, board.tasks, rule)):
            gains[row] = found
    correct_together(list(gains.values()))
    return gains
