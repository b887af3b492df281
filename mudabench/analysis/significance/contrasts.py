"""The comparison of one row with another on some tasks, and Holm's correction over several comparisons."""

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
    """The gain of one row over another on some tasks under one selection rule, with its test."""

    row: Row
    against: Row
    tasks: Sequence[Task]
    rule: RuleName
    p_holm: float | None = None  # set by `correct_together`

    @property
    def gain(self) -> float:
        return self.difference.gain

    @property
    def significant(self) -> bool:
        return self.p_holm is not None and self.p_holm < ALPHA

    @property
    def seeds(self) -> tuple[list[int], list[int]]:
        """Return, for each of the two rows, the seeds that finished all the tasks."""
        return self.row.common_seeds(self.tasks, self.rule), self.against.common_seeds(self.tasks, self.rule)

    @property
    def paired(self) -> bool:
        """Return whether the test is paired by seed.

        It is for variants of one method with the same seeds, since they start alike and draw the same batches.
        """
        ours, theirs = self.seeds
        return self.row.family == self.against.family and ours == theirs

    @cached_property
    def difference(self) -> Difference:
        ours, theirs = self._scores
        return Difference.of_pairs(ours, theirs) if self.paired else Difference.between(ours, theirs)

    @property
    def shortfall(self) -> Shortfall | None:
        """Describe the row with fewer seeds if it has runs from a bundle, or return None.

        This does not depend on any p-value, so that it does not invite adding seeds until p is small.
        """
        sides = zip((self.row, self.against), self.seeds, self._scores, strict=True)
        fewer, more = sorted(sides, key=lambda side: len(side[1]))
        row, seeds, scores = fewer
        other, other_seeds, other_scores = more
        if len(seeds) == len(other_seeds) or all(run.is_local for run in row.counted_runs(self.tasks, self.rule)):
            return None
        missing = {}
        for task in self.tasks:
            tried = {run.record.seed for run in row.runs[task]}
            if untried := set(other_seeds) - tried:
                missing[task] = sorted(untried)
        return Shortfall(
            row=row,
            seeds=len(seeds),
            other=other,
            other_seeds=len(other_seeds),
            missing=missing,
            share=None if self.difference.untestable else variance_share(scores, other_scores),
        )

    @property
    def _scores(self) -> tuple[Scores, Scores]:
        """Return the two rows' scores, in the form that the test takes."""
        ours = self.row.scores(self.tasks, self.rule)
        theirs = self.against.scores(self.tasks, self.rule)
        # All tasks of a seed draw the same trials, so a search's tasks are not independent. They count as one.
        we_searched = self.row.trials > 1 and self.rule != LAST
        they_searched = self.against.trials > 1 and self.rule != LAST
        if we_searched or (they_searched and self.paired):
            ours = [seed_means(ours)]
        if they_searched or (we_searched and self.paired):
            theirs = [seed_means(theirs)]
        return ours, theirs

    @property
    def over_images(self) -> Interval | None:
        """Return the 95% interval over seeds and images, or None if the metric or the predictions give none."""
        runs = [self._any_run(task) for task in self.tasks]
        if not self._by_image:
            return None
        image_terms = METRICS[runs[0].metric].image_terms
        if image_terms is None:
            return None
        labels = [run.labels for run in runs if run.labels is not None]
        terms = list(map(image_terms, self._by_image, labels))
        return self.difference.interval_with(image_noise(terms))

    @property
    def gain_in_images(self) -> float | None:
        """Return how many more images the row gets right, summed over the tasks and averaged over the seeds."""
        return sum(float(task.sum()) for task in self._by_image) / 100 if self._by_image else None

    @property
    def images(self) -> int:
        """Return the number of target images in all the tasks."""
        return sum(self._any_run(task).record.target_size for task in self.tasks)

    def _any_run(self, task: Task) -> StoredRun:
        return next(iter(self.row.cell(task, self.rule).runs.values()))

    @cached_property
    def _by_image(self) -> list[NDArray[np.floating]]:
        """Return, for each task, the difference in the two rows' correctness on each image.

        The list is empty if any predictions are damaged, or if the rows were scored on different images.
        """
        differences = []
        for task in self.tasks:
            ours = self._correctness(self.row, task)
            theirs = self._correctness(self.against, task)
            if ours is None or theirs is None or ours.shape != theirs.shape:
                return []
            differences.append(ours - theirs)
        return differences

    def _correctness(self, row: Row, task: Task) -> NDArray[np.floating] | None:
        """Return the percentage of the row's seeds that get each image right, or None if that is not known."""
        runs = row.cell(task, self.rule).runs
        hits = []
        for seed in row.common_seeds(self.tasks, self.rule):
            predictions = runs[seed].predictions
            labels = runs[seed].labels
            if predictions is None or labels is None:
                return None
            hits.append(predictions[self.rule][0] == labels)
        return 100 * np.mean(hits, axis=0) if len({len(seed) for seed in hits}) == 1 else None


def contrast(row: Row, against: Row, tasks: Sequence[Task], rule: RuleName) -> Contrast | None:
    """Compare two rows on those of the tasks that both have. Return None if no seed of a row finished them all."""
    if CEILING in (row.protocol, against.protocol):
        raise UsageError("The ceiling learns from the target's labels, so it is never tested. `table` can show it.")
    shared = [task for task in tasks if row.cell(task, rule).sample and against.cell(task, rule).sample]
    if not (row.common_seeds(shared, rule) and against.common_seeds(shared, rule)):
        return None
    return Contrast(row=row, against=against, tasks=shared, rule=rule)


def correct_together(family: Iterable[Contrast]) -> None:
    """Apply Holm's correction over a family of comparisons, and set each one's `p_holm`."""
    copies = _distinct_tests(family)
    p_values = [same[0].difference.p for same in copies]
    for same, adjusted in zip(copies, holm(p_values), strict=True):
        for member in same:
            member.p_holm = adjusted


def family_size(family: Iterable[Contrast]) -> int:
    """Return the number of tests that Holm's correction counts."""
    return sum(same[0].difference.p is not None for same in _distinct_tests(family))


def _distinct_tests(family: Iterable[Contrast]) -> list[list[Contrast]]:
    """Group the comparisons that use the same runs, so that each group counts as one test.

    For example, a search and its defaults use the same runs under the rule `last`.
    """

    def runs(member: Contrast) -> tuple[frozenset[StoredRun], ...]:
        return tuple(row.counted_runs(member.tasks, member.rule) for row in (member.row, member.against))

    return list(group_by(family, runs).values())
