"""Print the figures in docs/methods/committee.md. Tasks, scalings and seeds are those of `mudabench run --seed 0`.

python -m benchmarks.committee [--part accuracy|unfamiliar|mislabelled|labels] [DATA SET ...]
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, TypeVar

import click
import numpy as np
import torch
from numpy.typing import NDArray

from mudabench.core.seeds import derive_seed
from mudabench.execution.job import Execution
from mudabench.interface.base import Context, Matrix, ShallowMethod, SourceFeatures
from mudabench.methods.committee.method import Committee, sampled_sources
from mudabench.methods.committee.sources import check_sources
from mudabench.methods.committee.views import PreparedSources
from mudabench.methods.logistic import Logistic
from mudabench.modalities.pools import Pool
from mudabench.modalities.problem import build_problem, target_of
from mudabench.planning.plan import make_plan
from mudabench.planning.request import Request

_Method = TypeVar("_Method", bound=ShallowMethod)

_BACKBONES = {
    "heart": None,
    "gas-drift": None,
    "office-caltech-surf": None,
    "digits-mini": "pixels",
    "pacs": "resnet18.tv_in1k",
    "office31": "resnet50.tv_in1k",
    "amazon-reviews": None,
}
_SURE = 0.9
_ROTATIONS = 10
_LABELS = 50


@dataclass(frozen=True)
class Task:
    """One target with its sources, as the arrays that a shallow method is fitted on."""

    context: Context
    sources: list[SourceFeatures]
    target: Matrix
    scored: Matrix
    y: NDArray[np.int64]  # the labels of the scored rows
    seed: int

    def fitted(self, kind: type[_Method], **settings: Any) -> _Method:
        np.random.seed(self.seed % 2**32)
        method = kind(kind.Config(**settings), self.context)
        method.fit(self.sources, self.target)
        return method

    def right(self, method: ShallowMethod) -> NDArray[np.bool_]:
        """Return whether the method predicts each scored row correctly."""
        return np.asarray(method.predict(self.scored).argmax(axis=1) == self.y)


def _tasks(name: str, label_shift: str = "none") -> Iterator[Task]:
    """Yield a data set's tasks, with each domain as the target in turn."""

    def whole(pool: Pool) -> Matrix:
        return pool.fetch(np.arange(len(pool))).double().numpy()

    cpu = torch.device("cpu")
    options = {"dataset": name, "track": "frozen", "backbone": _BACKBONES[name], "label_shift": label_shift}
    plan = make_plan(
        [Request.parse({"protocol": "multi-source", "method": "committee", "seed": 0} | options)], Execution(), cpu
    )
    for job in plan.jobs:
        spec = job.spec
        dataset = job.load_dataset(plan.datasets)
        problem = build_problem(spec, dataset, job.inputs(cpu))
        y = target_of(spec, dataset).scored.labels
        assert y is not None
        sources = [SourceFeatures(x=whole(each.prediction), y=np.asarray(each.labels)) for each in problem.sources]
        seed = derive_seed(job.seed, spec.method.name, tuple(source.name for source in spec.sources), spec.target)
        yield Task(problem.context, sources, whole(problem.target.prediction), whole(problem.scored), y, seed)


def _share(flags: Sequence[Any]) -> str:
    return f"{sum(flags):,} of {len(flags):,} ({100 * fmean(flags):.1f}%)" if flags else "none"


def accuracy(name: str) -> None:
    """Compare `committee` with `logistic`, and measure how often its confidence and its expected range hold."""
    for shift in ("none", "tail"):
        ours = []
        theirs = []
        seconds = []
        right_when_sure = []
        in_range = []
        above = []
        accused = []
        unfamiliar = []
        confidences = []
        for task in _tasks(name, shift):
            started = time.process_time()
            committee = task.fitted(Committee)
            answers = committee.predict(task.scored)
            seconds.append(time.process_time() - started)
            right = answers.argmax(axis=1) == task.y
            findings = committee.findings()
            ours.append(100 * right.mean())
            theirs.append(100 * task.right(task.fitted(Logistic)).mean())
            right_when_sure += right[answers.max(axis=1) >= _SURE].tolist()
            confidences.append(100 * answers.max(axis=1).mean())
            assert findings.expected_range
            in_range.append(findings.expected_range[0] <= ours[-1] <= findings.expected_range[1])
            above.append(ours[-1] > findings.expected_range[1])
            accused += [source.verdict != "sound" for source in findings.sources]
            unfamiliar.append(100 * (committee.novelty_scores(task.scored) > 1).mean())
        gains = np.subtract(ours, theirs)
        print(
            f"{name}, {shift}: committee {fmean(ours):.1f}, logistic {fmean(theirs):.1f}, gain {gains.mean():+.1f}, "
            f"worst task {gains.min():+.1f}; right at {_SURE} or more: {_share(right_when_sure)}; "
            f"in the range: {_share(in_range)}, above it: {sum(above)}; "
            f"sources accused: {_share(accused)}; unfamiliar: {fmean(unfamiliar):.1f}%; "
            f"mean confidence {fmean(confidences):.1f}; {fmean(seconds):.1f} CPU seconds a task"
        )


def unfamiliar(name: str) -> None:
    """Measure how much of a class that the sources lack is marked as unfamiliar.

    The first task's sources lose the first class, the second task's the second, and so on.
    """
    new = []
    others = []
    for number, task in enumerate(_tasks(name)):
        lost = number % task.context.num_classes
        sources = [SourceFeatures(x=each.x[each.y != lost], y=each.y[each.y != lost]) for each in task.sources]
        sources = [SourceFeatures(x=each.x, y=each.y - (each.y > lost)) for each in sources]
        context = replace(task.context, num_classes=task.context.num_classes - 1)
        flagged = replace(task, sources=sources, context=context).fitted(Committee).novelty_scores(task.scored) > 1
        if (task.y == lost).any():
            new.append(100 * flagged[task.y == lost].mean())
            others.append(100 * flagged[task.y != lost].mean())
    print(f"{name}: unfamiliar are {fmean(new):.0f}% of the lost class and {fmean(others):.0f}% of the others")


def mislabelled(name: str) -> None:
    """Rotate one source's labels, and count how often the check of the sources finds it. Nothing else is fitted."""
    tasks = list(_tasks(name))
    pairs = []  # each trial takes the next task, and rotates another of its sources
    for shift in range(len(tasks[0].sources)):
        pairs += [(task, (turn + shift) % len(task.sources)) for turn, task in enumerate(tasks)]
    named = []
    disputed = []
    accused = []
    for task, rotated in pairs[:_ROTATIONS]:
        np.random.seed(task.seed % 2**32)
        classes = task.context.num_classes
        sources = list(task.sources)
        sources[rotated] = SourceFeatures(x=sources[rotated].x, y=(sources[rotated].y + 1) % classes)
        prepared = PreparedSources(
            sampled_sources(sources, classes), task.target.astype(np.float32), classes, trusted=-1
        )
        verdicts = {source: each.verdict for source, each in check_sources(prepared, range(len(sources))).items()}
        named.append(verdicts[rotated] == "mislabelled")
        disputed.append(verdicts.pop(rotated) == "disputed")
        accused.append(any(verdict in ("mislabelled", "useless") for verdict in verdicts.values()))
    print(
        f"{name}: rotated source named in {_share(named)}, disputed in {sum(disputed)}; a sound one in {sum(accused)}"
    )


def labels(name: str) -> None:
    """Compare the accuracy without and with some labels of the target, on the rows that were not labelled."""
    before = []
    after = []
    for task in _tasks(name):
        rows = np.random.default_rng(0).choice(len(task.y), _LABELS, replace=False)
        rest = replace(task, scored=np.delete(task.scored, rows, axis=0), y=np.delete(task.y, rows))
        with_labels = replace(task, sources=[*task.sources, SourceFeatures(x=task.scored[rows], y=task.y[rows])])
        before.append(100 * rest.right(task.fitted(Committee)).mean())
        after.append(100 * rest.right(with_labels.fitted(Committee, trusted=len(task.sources))).mean())
    worst = np.subtract(after, before).min()
    print(f"{name}: {fmean(before):.1f} without labels and {fmean(after):.1f} with {_LABELS}, worst task {worst:+.1f}")


_PARTS: dict[str, Callable[[str], None]] = {part.__name__: part for part in (accuracy, unfamiliar, mislabelled, labels)}


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(_BACKBONES)))
@click.option("--part", "parts", multiple=True, type=click.Choice(list(_PARTS)))
def main(names: tuple[str, ...], parts: tuple[str, ...]) -> None:
    for part in parts or _PARTS:
        for name in names or _BACKBONES:
            _PARTS[part](name)


if __name__ == "__main__":
    main()
