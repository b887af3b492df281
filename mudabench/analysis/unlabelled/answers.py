"""What rows answer on a target, class by class: collapse, agreement and the class mix."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mudabench.analysis.ranking.baselines import baseline_order
from mudabench.analysis.ranking.boards import Board
from mudabench.analysis.ranking.rows import Row, Task, by_source, make_cell
from mudabench.analysis.significance.statistics import Sample
from mudabench.core.names import BASELINE, RuleName
from mudabench.store.stored_run import StoredRun

FAR_PULL = 10  # in points of the target's images
_NEARLY_ALL = 0.9


@dataclass(frozen=True, eq=False)
class Candidate:
    """A row on one task under one rule, or one source of a single-best row: with no labels there is no best."""

    row: Row
    source: str | None
    rule: RuleName
    runs: list[StoredRun]
    failed: int

    @property
    def label(self) -> str:
        return f"{self.row.label} from {self.source}" if self.source else self.row.label

    @property
    def name(self) -> str:
        return f"{self.row.name} from {self.source}" if self.source else self.row.name

    @property
    def answers(self) -> list[NDArray[np.integer]]:
        """Each seed's classes."""
        size = self.runs[0].record.target_size if self.runs else 0
        whole = (run.predictions for run in self.runs if run.record.target_size == size)
        return [predictions[self.rule][0] for predictions in whole if predictions]

    def score(self, name: RuleName) -> Sample | None:
        """A label-free score, at the checkpoints that the candidate's rule chose."""
        chosen = [run.record.selections[self.rule].scores for run in self.runs]
        values = [scores[name] for scores in chosen if name in scores]
        return Sample.of(values) if values else None


def candidates(board: Board, task: Task, rule: RuleName) -> Iterator[Candidate]:
    for row in board.rows:
        for source, runs in by_source(row.runs.get(task, [])).items():
            finished = list(make_cell(runs, rule, row.trials).runs.values())
            yield Candidate(row, source, rule, finished, sum(not run.done for run in runs))


def baseline_among(rivals: Sequence[Candidate], source: str | None = None) -> Candidate | None:
    """Source-only on all the sources, or on that one alone."""
    finished = [
        rival for rival in rivals if rival.row.method.name == BASELINE and rival.source == source and rival.runs
    ]
    return min(finished, key=lambda rival: baseline_order(rival.row), default=None)


def class_counts(board: Board, answers: NDArray[np.integer]) -> NDArray[np.int64]:
    classes = len(board.description.classes)
    return np.bincount(answers, minlength=classes)[:classes]


def predicted_shares(board: Board, candidate: Candidate) -> NDArray[np.floating]:
    """In percent, over all seeds."""
    pooled = np.concatenate(candidate.answers)
    return 100 * class_counts(board, pooled) / len(pooled)


def accuracy_by_class(board: Board, row: Row, task: Task, rule: RuleName) -> NDArray[np.floating] | None:
    """Over all seeds, and NaN for a class that the target lacks."""
    scored = [(run.predictions, run.labels) for run in row.cell(task, rule).runs.values()]
    seeds = [
        (class_counts(board, labels[predictions[rule][0] == labels]), class_counts(board, labels))
        for predictions, labels in scored
        if predictions and labels is not None
    ]
    if not seeds:
        return None
    right, total = np.sum(seeds, axis=0)
    return np.where(total > 0, 100 * right / np.maximum(total, 1), np.nan)


def collapsed(counts: NDArray[np.int64], known_classes: int, unknown: int = 0) -> bool:
    """Whether one class is more than halfway from an even share to all, or under half the classes are ever used.

    The answers "unknown" are counted apart. They stand for many classes, so only nearly all is too many.
    """
    images = int(counts.sum())
    if unknown > _NEARLY_ALL * (unknown + images):
        return True
    crowded = counts.max() / images > (1 + 1 / known_classes) / 2
    return bool(crowded or np.count_nonzero(counts) < min(known_classes, images) / 2)


@dataclass(frozen=True, kw_only=True)
class Spread:
    """How a candidate's answers spread over the classes."""

    known_classes: int
    classes_used: list[int]  # by each seed
    largest_share: float  # in percent, and within each seed, since seeds may crowd into different classes
    largest_classes: list[str]
    agreement: float | None  # the percentage of images that two seeds give the same class
    collapsed_seeds: int


def spread_of(board: Board, candidate: Candidate) -> Spread | None:
    answers = candidate.answers
    counts = [class_counts(board, seed) for seed in answers]
    if not counts or not all(seed.any() for seed in counts):
        return None
    known = max(1, len({name for source in candidate.runs[0].record.spec.sources for name in source.classes}))
    open_set = board.spec.is_open_set
    agreements = [100 * float(np.mean(a == b)) for a, b in combinations(answers, 2)]
    return Spread(
        known_classes=known + open_set,
        classes_used=[int(np.count_nonzero(seed)) for seed in counts],
        largest_share=fmean(100 * float(seed.max() / seed.sum()) for seed in counts),
        largest_classes=list(dict.fromkeys(board.description.classes[int(seed.argmax())] for seed in counts)),
        agreement=fmean(agreements) if agreements else None,
        collapsed_seeds=sum(collapsed(s[:-1], known, s[-1]) if open_set else collapsed(s, known) for s in counts),
    )


@dataclass(frozen=True)
class Pull:
    """How much closer to the sources' class mix a candidate's answers are than the baseline's, in total variation."""

    points: float
    far: bool


NoPull = Literal["baseline", "no source-only run", "unknown"]


def pull_of(board: Board, rivals: Sequence[Candidate], candidate: Candidate) -> Pull | NoPull:
    baseline = baseline_among(rivals, candidate.source)
    if candidate is baseline:
        return "baseline"
    mix = next((run.source_mix for run in candidate.runs if run.source_mix is not None), None)
    if mix is None or not (ours := candidate.answers):
        return "unknown"
    if baseline is None or not (theirs := baseline.answers):
        return "no source-only run"
    if board.spec.is_open_set:  # no source has "unknown", so merely to answer it less often would count as a pull
        ours, theirs = ([seed[seed < len(mix) - 1] for seed in seeds] for seeds in (ours, theirs))
        if not all(map(len, [*ours, *theirs])):
            return "unknown"
    before, after = (
        fmean(np.abs(class_counts(board, seed) / len(seed) - mix).sum() / 2 for seed in seeds)
        for seeds in (theirs, ours)
    )
    points = 100 * (before - after)
    return Pull(points, far=points >= max(FAR_PULL, 100 / math.sqrt(len(ours[0]))))  # a small target moves by chance
