"""What a search is worth: the searched row less its own defaults, with the same rule choosing for both."""

from dataclasses import replace

from mudabench.analysis.ranking.rows import Row, Task
from mudabench.analysis.significance.contrasts import Contrast, contrast
from mudabench.analysis.significance.statistics import ROUNDING
from mudabench.core.names import RuleName
from mudabench.protocols.rules import LAST


def search_worth(row: Row, rule: RuleName) -> Contrast | None:
    """On the row's own tasks, and on the seeds that count both with and without the search."""
    tasks = list(row.runs)
    seeds = set(row.common_seeds(tasks, rule)) & set(row.common_seeds(tasks, LAST))
    runs = {task: [run for run in row.runs[task] if run.record.seed in seeds] for task in tasks}
    first_trials = {task: [run for run in runs[task] if not run.record.spec.trial] for task in tasks}
    return contrast(replace(row, runs=runs), replace(row, runs=first_trials, trials=1), tasks, rule)


def share_recovered(worth: Contrast, with_labels: Contrast | None) -> float | None:
    """Of what the search is worth under the oracle, if that is anything."""
    return worth.gain / with_labels.gain if with_labels and with_labels.gain > ROUNDING else None


def tasks_made_worse(worth: Contrast) -> list[Task]:
    by_task = {task: contrast(worth.row, worth.against, [task], worth.rule) for task in worth.tasks}
    return [task for task, change in by_task.items() if change and change.gain < -ROUNDING]
