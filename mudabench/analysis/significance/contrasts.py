"""One row set against another on some tasks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mudabench.analysis.ranking.rows import Row, Task
from mudabench.analysis.significance.statistics import (
    ALPHA,
    Difference,
    Interval,
    Scores,
    holm,
    image_noise,
    seed_means,
    variance_share,
)
from mudabench.core.errors import UsageError
from mudabench.core.grouping import group_by
from mudabench.core.names import CEILING, RuleName
from mudabench.protocols.metrics import METRICS
from mudabench.protocols.rules import LAST
from mudabench.store.stored_run import StoredRun


@dataclass(frozen=True, kw_only=True)
class Shortfall:
    """A row from a bundle that has fewer seeds than the other row of a test."""

    row: Row
    seeds: int
    other: Row
    other_seeds: int
    missing: dict[Task, list[int]]  # the other's seeds that it has not tried
    share: float | None  # its part of the variance of the gain; None if there is no test


@dataclass(kw_only=True, eq=False)
class Contrast:
    row: Row
    against: Row
    tasks: Sequence[Task]
    rule: RuleName
    p_holm: float | None = None  # once `correct_together` has seen its family

    @property
    def gain(self) -> float:
        return self.difference.gain

    @property
    def significant(self) -> bool:
        return self.p_holm is not None and self.p_holm < ALPHA

    @property
    def seeds(self) -> tuple[list[int], list[int]]:
        return self.row.common_seeds(self.tasks, self.rule), self.against.common_seeds(self.tasks, self.rule)

    @property
    def paired(self) -> bool:
        """Variants of one method start alike and draw alike, seed for seed."""
        ours, theirs = self.seeds
        return self.row.family == self.against.family and ours == theirs

    @cached_property
    def difference(self) -> Difference:
        ours, theirs = self._scores
        return Difference.of_pairs(ours, theirs) if self.paired else Difference.between(ours, theirs)

    @property
    def shortfall(self) -> Shortfall | None:
        """No p-value has a say in it, so that it does not invite adding seeds until one is small."""
        sides = zip((self.row, self.against), self.seeds, self._scores, strict=True)
        (row, seeds, scores), (other, other_seeds, other_scores) = sorted(sides, key=lambda side: len(side[1]))
        if len(seeds) == len(other_seeds) or all(run.is_local for run in row.counted_runs(self.tasks, self.rule)):
            return None
        untried = {task: set(other_seeds) - {run.record.seed for run in row.runs[task]} for task in self.tasks}
        return Shortfall(
            row=row,
            seeds=len(seeds),
            other=other,
            other_seeds=len(other_seeds),
            missing={task: sorted(lacking) for task, lacking in untried.items() if lacking},
            share=None if self.difference.untestable else variance_share(scores, other_scores),
        )

    @property
    def _scores(self) -> tuple[Scores, Scores]:
        rows = (self.row, self.against)
        # All tasks of a seed draw the same trials, so a search's tasks are not independent. They count as one.
        as_one = [row.trials > 1 and self.rule != LAST for row in rows]
        if self.paired:
            as_one = [any(as_one)] * 2
        scores = [row.scores(self.tasks, self.rule) for row in rows]
        ours, theirs = ([seed_means(tasks)] if one else tasks for tasks, one in zip(scores, as_one, strict=True))
        return ours, theirs

    @property
    def over_images(self) -> Interval | None:
        runs = [self._any_run(task) for task in self.tasks]
        if not self._by_image or (image_terms := METRICS[runs[0].metric].image_terms) is None:
            return None
        labels = [run.labels for run in runs if run.labels is not None]
        return self.difference.interval_with(image_noise(list(map(image_terms, self._by_image, labels))))

    @property
    def gain_in_images(self) -> float | None:
        """How many more images the row gets right, over all the tasks, in a mean seed."""
        return sum(float(task.sum()) for task in self._by_image) / 100 if self._by_image else None

    @property
    def images(self) -> int:
        return sum(self._any_run(task).record.target_size for task in self.tasks)

    def _any_run(self, task: Task) -> StoredRun:
        return next(iter(self.row.cell(task, self.rule).runs.values()))

    @cached_property
    def _by_image(self) -> list[NDArray[np.floating]]:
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


def contrast(row: Row, against: Row, tasks: Sequence[Task], rule: RuleName) -> Contrast | None:
    """Over those of the tasks that both rows have. None if that leaves either without a seed."""
    if CEILING in (row.protocol, against.protocol):
        raise UsageError("The ceiling learns from the target's labels, so it is never tested. `table` can show it.")
    shared = [task for task in tasks if row.cell(task, rule).sample and against.cell(task, rule).sample]
    if not (row.common_seeds(shared, rule) and against.common_seeds(shared, rule)):
        return None
    return Contrast(row=row, against=against, tasks=shared, rule=rule)


def correct_together(family: Iterable[Contrast]) -> None:
    copies = _distinct_tests(family)
    for same, adjusted in zip(copies, holm([same[0].difference.p for same in copies]), strict=True):
        for member in same:
            member.p_holm = adjusted


def family_size(family: Iterable[Contrast]) -> int:
    """The number of tests that Holm's correction counts."""
    return sum(same[0].difference.p is not None for same in _distinct_tests(family))


def _distinct_tests(family: Iterable[Contrast]) -> list[list[Contrast]]:
    """Rows that rest on the same runs, as a search and its defaults do under `last`, make one test and not two."""

    def runs(member: Contrast) -> tuple[frozenset[StoredRun], ...]:
        return tuple(row.counted_runs(member.tasks, member.rule) for row in (member.row, member.against))

    return list(group_by(family, runs).values())
