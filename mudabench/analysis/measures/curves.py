"""How training went, as means over seeds."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from mudabench.analysis.ranking.rows import Row, Task
from mudabench.core.grouping import group_by
from mudabench.core.spelling import look_up
from mudabench.protocols.rules import LAST
from mudabench.store.record import Curves

Curve = dict[float, float]  # by step or round, in order


def accuracy_curve(row: Row, task: Task, head: str | None = None) -> Curve:
    points = [point for curves in _stored(row, task) for point in curves.checkpoints]
    return _mean((p.step, p.accuracy if head is None else look_up(p.head_accuracy, head)) for p in points)


def loss_curves(row: Row, task: Task) -> dict[str, Curve]:
    return _mean_by_name([curves.losses for curves in _stored(row, task)])


def logged_curves(row: Row, task: Task) -> dict[str, dict[str, Curve]]:
    """For each logged value, its curve under its own name, or one under each source's."""
    seeds = [
        {name: {name: points} for name, points in curves.logged.items()} | curves.logged_by_source
        for curves in _stored(row, task)
    ]
    names = dict.fromkeys(name for seed in seeds for name in seed)
    return {name: _mean_by_name([seed.get(name, {}) for seed in seeds]) for name in names}


def pseudo_label_curve(row: Row, task: Task, measure: str) -> Curve:
    rounds = (pair for curves in _stored(row, task) for pair in enumerate(curves.pseudo_labels, start=1))
    return _mean((number, getattr(outcome, measure)) for number, outcome in rounds)


def _stored(row: Row, task: Task) -> list[Curves]:
    """A shallow method has none. For single-best, those of one source: the best at the last step, if there is one."""
    return [run.curves for run in row.cell(task, LAST).runs.values() if run.curves and run.curves.losses]


def _mean_by_name(seeds: Sequence[Mapping[str, Sequence[tuple[int, float]]]]) -> dict[str, Curve]:
    names = dict.fromkeys(name for seed in seeds for name in seed)
    return {name: _mean(point for seed in seeds for point in seed.get(name, [])) for name in names}


def _mean(points: Iterable[tuple[float, float | None]]) -> Curve:
    by_x = group_by(((x, y) for x, y in points if y is not None), lambda point: point[0])
    return {x: fmean(y for _, y in by_x[x]) for x in sorted(by_x)}
