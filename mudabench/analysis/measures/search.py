"""The gain from a search: a searched row against its own defaults, with the same selection rule for both."""

from dataclasses import replace

from mudabench.analysis.ranking.rows import Row, Task
from mudabench.analysis.significance.contrasts import Contrast, contrast
from mudabench.analysis.significance.statistics import ROUNDING
from mudabench.core.names import RuleName
from mudabench.protocols.rules import LAST


def search_worth(row: Row, rule: RuleName) -> Contrast | None:
    """Compare a searched row with its defaults, on its own tasks and on the seeds that count for both."""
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
