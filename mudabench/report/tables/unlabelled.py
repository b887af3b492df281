"""What can be said about a target that has no labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from mudabench.names import Rule
from mudabench.report.boards import Board
from mudabench.report.document import Entry, Table
from mudabench.report.rows import BASELINE, Row, Task, by_source, make_cell
from mudabench.report.statistics import Sample
from mudabench.report.tables.wording import MISSING, caption, sample_entry, words
from mudabench.store.runs import StoredRun
from mudabench.text import some_of

SCORES: tuple[Rule, ...] = ("entropy", "im", "bnm", "source-val")


@dataclass(frozen=True, eq=False)
class Candidate:
    """A row, or one source of a single-best row: with no labels there is no best."""

    row: Row
    source: str | None
    runs: list[StoredRun]
    failed: int

    @property
    def label(self) -> str:
        return f"{self.row.label} from {self.source}" if self.source else self.row.label

    @property
    def name(self) -> str:
        return f"{self.row.name} from {self.source}" if self.source else self.row.name

    def answers(self, rule: Rule) -> list[NDArray[np.integer]]:
        size = self.runs[0].record.target_size if self.runs else 0
        return [run.predictions[rule][0] for run in self.runs if run.predictions and run.record.target_size == size]


def candidates(board: Board, task: Task, rule: Rule) -> Iterator[Candidate]:
    for row in board.rows:
        for source, runs in by_source(row.runs.get(task, [])).items():
            finished = list(make_cell(runs, rule, row.trials).runs.values())
            yield Candidate(row, source, finished, sum(not run.done for run in runs))


def baseline_among(rivals: Sequence[Candidate], candidate: Candidate) -> Candidate | None:
    """Source-only on the same sources, under the candidate's own protocol if it was run so."""
    row = candidate.row
    found = [r for r in rivals if r.row.method.name == BASELINE and r.source == candidate.source and r.runs]
    found.sort(key=lambda r: (r.row.protocol != row.protocol, r.row.trials != row.trials, -r.row.method.version))
    return found[0] if found and row.method.name != BASELINE else None


def class_counts(board: Board, answers: NDArray[np.integer]) -> NDArray[np.int64]:
    classes = len(board.description.classes)
    return np.bincount(answers, minlength=classes)[:classes]


def collapsed(counts: NDArray[np.int64], known_classes: int) -> bool:
    """Whether one class is more than halfway from an even share to all, or under half the classes are ever used."""
    images = int(counts.sum())
    crowded = counts.max() / images > (1 + 1 / known_classes) / 2
    return bool(crowded or np.count_nonzero(counts) < min(known_classes, images) / 2)


def unlabelled_table(board: Board, task: Task, rule: Rule) -> Table:
    scores = [score for score in SCORES if score in board.rules]
    lines, warned = [], []
    for candidate in candidates(board, task, rule):
        method = Entry(text=candidate.label, aside=f"{candidate.failed} failed" if candidate.failed else "")
        method.opens = (candidate.row, task)
        spread = _spread(board, candidate, rule)
        lines.append([words(candidate.row.standard), method, *(_score(candidate, rule, s) for s in scores), *spread])
        if spread[-1].emphasis:
            warned.append(f"{candidate.label} ({candidate.row.protocol})")
    notes = [
        "Scores are higher for better; entropy is negated. They reward confident predictions, which need not be right "
        "ones, so choose a method by holding out each labelled domain in turn. Seeds agree: the share of images that "
        "two seeds give the same class."
    ]
    if warned:
        notes.insert(
            0,
            f"Warning: the predictions of {'; '.join(warned)} have collapsed onto few classes. Unless the target is "
            "really that uneven, do not use them, whatever their scores.",
        )
    return Table(
        kind="unlabelled",
        title=f"Label-free scores on {task.label}",
        caption=caption([board], f"Label-free scores on {task.target}, mean ± SD over n seeds", rule),
        header=["Standards", "Method", *scores, "Classes used", "Largest class (%)", "Seeds agree (%)", "Collapse"],
        rows=lines,
        notes=notes,
        rule=rule,
    )


def _score(candidate: Candidate, rule: Rule, score: Rule) -> Entry:
    chosen = [run.record.selections[rule].scores for run in candidate.runs]
    values = [scores[score] for scores in chosen if score in scores]
    return sample_entry(Sample.of(values), digits=3) if values else words(MISSING)


def _spread(board: Board, candidate: Candidate, rule: Rule) -> Sequence[Entry]:
    answers = candidate.answers(rule)
    counts = [class_counts(board, seed) for seed in answers]
    if not counts or not all(seed.any() for seed in counts):
        return [words(MISSING) for _ in range(4)]
    known = max(1, len({name for source in candidate.runs[0].record.spec.sources for name in source.classes}))
    used = sorted(int(np.count_nonzero(seed)) for seed in counts)
    extent = str(used[0]) if used[0] == used[-1] else f"{used[0]} to {used[-1]}"
    share = fmean(100 * float(seed.max() / seed.sum()) for seed in counts)  # seeds may crowd into different classes
    largest = some_of(list(dict.fromkeys(board.description.classes[int(seed.argmax())] for seed in counts)), 3)
    agreements = [100 * float(np.mean(a == b)) for a, b in combinations(answers, 2)]
    fallen = sum(collapsed(seed, known) for seed in counts)
    return [
        Entry(text=f"{extent} of {known}", value=fmean(used)),
        Entry(text=f"{share:.1f}", aside=largest, value=share),
        Entry(text=f"{fmean(agreements):.1f}", value=fmean(agreements)) if agreements else words("one seed"),
        Entry(
            text=f"in {fallen} of {len(counts)} seeds" if fallen else "no",
            value=fallen,
            emphasis="warning" if fallen else None,
        ),
    ]
