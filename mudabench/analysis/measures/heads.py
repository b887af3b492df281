"""The accuracy of each source's classifier, as in MFSAN's Table 4."""

from collections.abc import Callable, Sequence
from statistics import fmean

from mudabench.analysis.ranking.rows import Row, Task
from mudabench.analysis.significance.statistics import Sample, Scores, seed_means
from mudabench.core.names import RuleName
from mudabench.core.spelling import look_up

HeadMeasure = Callable[[dict[str, float]], float | None]  # turns one run's accuracies by head into one figure


def one_head(name: str) -> HeadMeasure:
    """Return the measure that takes the accuracy of the named head."""
    return lambda accuracies: look_up(accuracies, name)


def mean_of_heads(accuracies: dict[str, float]) -> float:
    return fmean(accuracies.values())


def gap_between_heads(accuracies: dict[str, float]) -> float:
    return max(accuracies.values()) - min(accuracies.values())


def head_scores(row: Row, tasks: Sequence[Task], rule: RuleName, measure: HeadMeasure) -> Scores:
    """Return a measure of the heads for each task and seed. Only the seeds that have it on every task count."""
    by_task = []
    for task in tasks:
        by_seed = {seed: run.record.selections[rule].head_accuracy for seed, run in row.cell(task, rule).runs.items()}
        measured = {seed: measure(accuracies) for seed, accuracies in by_seed.items() if accuracies}
        by_task.append({seed: value for seed, value in measured.items() if value is not None})
    seeds = sorted(set.intersection(*map(set, by_task)))
    return [{seed: task[seed] for seed in seeds} for task in by_task]


def head_average(row: Row, tasks: Sequence[Task], rule: RuleName, measure: HeadMeasure) -> Sample | None:
    """Average a measure of the heads over the tasks, and return its mean and SD over seeds."""
    means = seed_means(head_scores(row, tasks, rule, measure))
    return Sample.of(means.values()) if means else None
