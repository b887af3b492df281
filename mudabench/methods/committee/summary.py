"""The figures that a committee reports of its held-out validation, and its estimate of the target's score.

Each list of folds has two for each split: its rows as they are, and then thinned to a long tail of classes.
"""

from collections.abc import Sequence

import numpy as np

from mudabench.interface.base import Matrix
from mudabench.methods.committee.findings import HeldOutFinding, MemberFinding
from mudabench.methods.committee.members import MEMBERS, TUNED
from mudabench.methods.committee.validation import HeldOutSplit
from mudabench.methods.committee.vote import ValidationFold, Vote

_ERROR_ON_BENCHMARKS = 8.0  # points, as `benchmarks.committee` measures it
_BENCHMARKS_WEIGHT = 8  # that figure counts as this many held-out sources


def member_findings(folds: Sequence[ValidationFold], vote: Vote) -> tuple[MemberFinding, ...]:
    """Return each member's mean held-out score and its weight."""
    accuracies: list[float | None] = [None] * len(MEMBERS)
    if folds:
        accuracies = np.mean([fold.accuracies for fold in folds], axis=0).tolist()
    return tuple(
        MemberFinding(name=name, accuracy=accuracy, weight=float(weight))
        for name, accuracy, weight in zip(MEMBERS.values(), accuracies, vote.weights, strict=True)
    )


def held_out_findings(
    splits: Sequence[HeldOutSplit], folds: Sequence[ValidationFold], vote: Vote
) -> tuple[HeldOutFinding, ...]:
    """Score the answer, the tuned logistic regression and a constant answer on each held-out source."""
    findings = []
    for split, plain, tail in zip(splits, folds[::2], folds[1::2], strict=True):
        if split.source is not None:
            finding = HeldOutFinding(
                source=split.source,
                accuracy=plain.score(vote(plain.probabilities)),
                unadapted=float(plain.accuracies[TUNED]),
                constant=float(100 * np.bincount(plain.y, plain.row_weights).max()),
                accuracy_under_tail=tail.score(vote(tail.probabilities)),
                unadapted_under_tail=float(tail.accuracies[TUNED]),
            )
            findings.append(finding)
    return tuple(findings)


def confusion_counts(folds: Sequence[ValidationFold], vote: Vote) -> tuple[tuple[int, ...], ...] | None:
    """Count the held-out rows, as they are, by their true class and their predicted class."""
    if not folds:
        return None
    classes = folds[0].probabilities.shape[2]
    counts = np.zeros((classes, classes), np.int64)
    for fold in folds[::2]:
        np.add.at(counts, (fold.y, vote(fold.probabilities).argmax(axis=1)), 1)
    return tuple(map(tuple, counts.tolist()))


def estimate_score(
    folds: Sequence[ValidationFold], vote: Vote, members: Matrix, answer: Matrix
) -> tuple[float | None, float | None]:
    """Return an estimate of the answer's score on the target, and the usual error of such an estimate.

    It is the mean held-out score, moved by as much as the `members` agree more or less with the `answer` than they did
    there (after Baek et al., 2022). The usual error lies between that on the held-out sources and that on benchmarks.
    """
    if not folds:
        return None, None
    leads = []  # of each fold's score over its members' agreement
    scores = []
    for fold in folds:
        voted = vote(fold.probabilities)
        scores.append(fold.score(voted))
        leads.append(scores[-1] - _agreement(fold.probabilities, voted))
    # Members that agree may all be wrong, so agreement alone cannot promise a perfect score.
    highest = (max(scores) + 100) / 2
    estimate = np.clip(_agreement(members, answer) + np.mean(leads), 100 / answer.shape[1], highest)
    errors = np.abs(np.array(leads[::2]) - np.mean(leads))
    usual_error = (errors.sum() + _BENCHMARKS_WEIGHT * _ERROR_ON_BENCHMARKS) / (len(errors) + _BENCHMARKS_WEIGHT)
    return float(estimate), float(usual_error)


def _agreement(members: Matrix, answer: Matrix) -> float:
    """Return how often a member gives the answer's class, in percent."""
    return float(100 * (members.argmax(axis=2) == answer.argmax(axis=1)).mean())
