"""What a row's figures cost to train."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from mudabench.analysis.ranking.rows import Row, Task
from mudabench.core.grouping import group_by
from mudabench.core.text import counted
from mudabench.store.record import Effort, RunRecord

_UNNAMED_DEVICES = ("cpu", "mps")


def machine(record: RunRecord) -> str | None:
    """All that two runs must share for their seconds to be compared. None if the run names no one machine."""
    environment = record.environment
    if environment.moved:
        return None
    if environment.device not in _UNNAMED_DEVICES:
        parts = [environment.device]
    elif environment.processor is None:
        return None
    elif environment.device == "cpu":
        parts = [environment.processor, counted(environment.threads, "thread")]
    else:
        parts = [environment.processor, environment.device]
    parts.append(record.spec.precision)
    if environment.execution == "compiled":
        parts.append("compiled")
    return ", ".join(parts)


class Mean(NamedTuple):
    value: float
    tasks: int  # that it covers


@dataclass(frozen=True)
class Cost:
    """Of one seed on one task, with all of a search's trials and all the sources that single-best tries."""

    seconds: dict[str | None, Mean]  # by machine
    images: Mean
    parameters: int | None  # of its largest network
    shallow: bool


class _Spent(NamedTuple):
    task: Task
    machine: str | None
    efforts: list[Effort]


def cost_of(row: Row, tasks: Sequence[Task]) -> Cost | None:
    """None if no run has finished."""
    spent = []
    for task in tasks:
        records = [run.record for run in row.runs.get(task, []) if run.done]
        for of_seed in group_by(records, lambda record: record.seed).values():
            machines = set(map(machine, of_seed))
            if efforts := [record.effort for record in of_seed if record.effort]:
                spent.append(_Spent(task, machines.pop() if len(machines) == 1 else None, efforts))
    if not spent:
        return None
    efforts = [effort for each in spent for effort in each.efforts]
    return Cost(
        seconds={name: _mean(there, "seconds") for name, there in group_by(spent, lambda each: each.machine).items()},
        images=_mean(spent, "images"),
        parameters=max((effort.parameters for effort in efforts if effort.parameters is not None), default=None),
        shallow=not any(effort.steps for effort in efforts),
    )


def _mean(spent: Sequence[_Spent], what: str) -> Mean:
    """Each task weighs the same, however many seeds it has."""
    by_task = [
        fmean(sum(getattr(effort, what) for effort in seed.efforts) for seed in seeds)
        for seeds in group_by(spent, lambda each: each.task).values()
    ]
    return Mean(fmean(by_task), len(by_task))
