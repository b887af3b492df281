"""The gain of a hyperparameter search over a method's default settings, with the same selection rule for both."""

from dataclasses import replace

from mudabench.analysis.ranking.rows import Row, Task
from mudabench.analysis.significance.contrasts import Contrast, contrast
from mudabench.analysis.significance.statistics import ROUNDING
from mudabench.core.names import RuleName
from mudabench.protocols.rules import LAST


def search_worth(row: Row, rule: RuleName) -> Contrast | None:
    """Compare the trials that `rule` picks from a row's search with the first trial, which has the default settings.

    A seed counts only if it has an accuracy on all the row's tasks, both under `rule` and under `last`.
    """
    tasks = list(row.runs)
    seeds = set(row.common_seeds(tasks, rule)) & set(row.common_seeds(tasks, LAST))
    runs = {task: [run for run in row.runs[task] if run.record.seed in seeds] for task in tasks}
    first_trials = {task: [run for run in runs[task] if not run.record.spec.trial] for task in tasks}
    searched = replace(row, runs=runs)
    defaults = replace(row, runs=first_trials, trials=1)
    return contrast(searched, defaults, tasks, rule)


def share_recovered(worth: Contrast, with_labels: Contrast | None) -> float | None:
    """Return the search's gain as a share of its gain under the oracle, or None if the oracle gains nothing."""
    return worth.gain / with_labels.gain if with_labels and with_labels.gain > ROUNDING else None


def tasks_made_worse(worth: Contrast) -> list[Task]:
    """Return the tasks on which the search does worse than the defaults."""
    by_task = {task: contrast(worth.row, worth.against, [task], worth.rule) for task in worth.tasks}
    return [task for task, change in by_task.items() if change and change.gain < -ROUNDING]
