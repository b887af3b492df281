"""Judging each source by the others: whether its labels agree with theirs, and how far from them it lies."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mudabench.interface.base import Matrix
from mudabench.methods.committee.findings import Verdict
from mudabench.methods.committee.views import FeatureMatrix, FeatureView, Stage

_VIEWS: tuple[FeatureView, ...] = (("pooled", "rooted"), ("per-site", "rooted"), ("per-site", "linear"))
_PENALTY = 0.3  # times a direction's mean variance, as in graph-ridge
_LEAST_LEAD = 0.1
_CANDIDATES = 3


class Agreement(NamedTuple):
    """Shares, as means over the classes that the source and its judges both have."""

    given: float
    renamed: float
    chance: float
    error: float  # the standard error of such a share, at its largest
    luck: float  # the lead over guessing that the best renaming might reach by chance

    @property
    def skill(self) -> float:
        """0 for guessing, and 1 for no mistake."""
        return (self.given - self.chance) / (1 - self.chance)

    @property
    def misnamed(self) -> bool:
        """Other names for its classes fit far better, and its own keep little of that lead over guessing."""
        lead = self.renamed - self.chance
        return self.given - self.chance < lead / 3 and lead > max(self.luck, _LEAST_LEAD)


class Judgement(NamedTuple):
    verdict: Verdict
    agreement: Agreement | None


def judge_sources(stage: Stage, sources: Sequence[int]) -> dict[int, Judgement]:
    """The worst goes first, since a bad source makes the sound ones look bad too."""
    jury, remaining = _Jury(stage, sources), list(sources)
    judged: dict[int, Judgement] = {}
    while True:
        agreements = {each: jury.agreement(each, [other for other in remaining if other != each]) for each in remaining}
        checked = {source: agreement for source, agreement in agreements.items() if agreement}
        suspects: dict[int, Verdict] = {}
        for source, agreement in checked.items():
            if jury.is_noise(source, agreement, [other for other in checked if other != source]):
                suspects[source] = "useless"
            elif agreement.misnamed:
                suspects[source] = "mislabelled"
        if not suspects:
            break
        useless = [source for source, verdict in suspects.items() if verdict == "useless"]
        # Of the few worst, it is the one without which the rest agree best.
        candidates = sorted(useless or suspects, key=lambda each: checked[each].skill)[:_CANDIDATES]
        worst = max(candidates, key=lambda each: jury.harmony([other for other in remaining if other != each]))
        judged[worst] = Judgement(suspects[worst], checked[worst])
        remaining.remove(worst)
        accused = [source for source, judgement in judged.items() if judgement.verdict == "mislabelled"]
        if len(accused) >= len(remaining):  # with no majority, nothing tells which side has the right names
            judged |= {source: Judgement("disputed", judged[source].agreement) for source in accused}
            return judged | {source: Judgement("disputed", agreements[source]) for source in remaining}
    return judged | {
        each: Judgement("sound" if each in checked else "unchecked", agreements[each]) for each in remaining
    }


class _Jury:
    """Ridge regressions, whose normal equations for any set of sources are a sum of each one's."""

    def __init__(self, stage: Stage, sources: Sequence[int]) -> None:
        self._classes = stage.classes
        self._y = {source: stage.y[stage.sites == source] for source in sources}
        self._x = {
            (view, source): np.column_stack([stage.rows[view][stage.sites == source], np.ones(len(y))])
            for view in _VIEWS
            for source, y in self._y.items()
        }
        self._equations = {key: self._normal_equations(x, self._y[key[1]]) for key, x in self._x.items()}
        self._ridges = {}
        for view in _VIEWS:
            variances = stage.rows[view].var(axis=0)
            self._ridges[view] = np.diag([*[_PENALTY * max(variances.mean(), 1e-12)] * len(variances), 1e-9])
        self._own = {source: self._agreement_of_halves(source) for source in sources}

    def agreement(self, source: int, judges: Sequence[int]) -> Agreement | None:
        """Its own names get the benefit of the doubt: the best of the views."""
        if not judges:
            return None
        known = np.unique(np.concatenate([self._y[judge] for judge in judges]))
        answers = []
        for view in _VIEWS:
            gram, moments = (np.mean([self._equations[view, judge][part] for judge in judges], 0) for part in (0, 1))
            answers.append(self._answers(view, gram, moments, self._x[view, source], known))
        return _agreement(self._y[source], answers, known)

    def harmony(self, sources: Sequence[int]) -> float:
        """Their mean skill at predicting each other."""
        agreements = (self.agreement(each, [other for other in sources if other != each]) for each in sources)
        return sum(agreement.skill for agreement in agreements if agreement) / max(len(sources), 1)

    def is_noise(self, source: int, agreement: Agreement, others: Sequence[int]) -> bool:
        """Neither the others nor its own rows predict its labels, while the others' rows predict theirs."""
        own, usual = self._own[source], [each.skill for other in others if (each := self._own[other])]
        if own is None or not usual:
            return False
        best = max(each.skill + each.error / (1 - each.chance) for each in (own, agreement))
        return bool(best < np.median(usual) / 3)

    def _agreement_of_halves(self, source: int) -> Agreement | None:
        y = self._y[source]
        if len(y) < 2:
            return None
        order, answers = np.argsort(y, kind="stable"), np.zeros((len(_VIEWS), len(y)), np.int64)
        for taught, asked in ((order[::2], order[1::2]), (order[1::2], order[::2])):
            for position, view in enumerate(_VIEWS):
                x = self._x[view, source]
                gram, moments = self._normal_equations(x[taught], y[taught])
                answers[position, asked] = self._answers(view, gram, moments, x[asked], np.unique(y[taught]))
        return _agreement(y, list(answers), np.flatnonzero(np.bincount(y) > 1))

    def _normal_equations(self, x: Matrix, y: FeatureMatrix) -> tuple[Matrix, Matrix]:
        weighted = x / (np.bincount(y)[y] * len(np.unique(y)))[:, None]  # all classes alike
        return weighted.T @ x, weighted.T @ np.eye(self._classes)[y]

    def _answers(
        self, view: FeatureView, gram: Matrix, moments: Matrix, x: Matrix, known: FeatureMatrix
    ) -> FeatureMatrix:
        return np.asarray(known[(x @ np.linalg.solve(gram + self._ridges[view], moments[:, known])).argmax(axis=1)])


def _agreement(y: FeatureMatrix, answers: Sequence[FeatureMatrix], known: FeatureMatrix) -> Agreement | None:
    from scipy.optimize import linear_sum_assignment  # slow to import

    shared = np.intersect1d(y, known)
    if len(shared) < 2:
        return None
    size, counts = max(y.max(), *(each.max() for each in answers)) + 1, np.bincount(y)[shared]
    given = renamed = 0.0
    for answer in answers:
        confusion = np.bincount(y * size + answer, minlength=size**2).reshape(size, size)[shared] / counts[:, None]
        given = max(given, confusion[np.arange(len(shared)), shared].mean())
        renamed = max(renamed, confusion[linear_sum_assignment(confusion, maximize=True)].mean())
    chance, error = 1 / len(known), np.sqrt((0.25 / counts).sum()) / len(shared)
    renamings = math.lgamma(len(known) + 1) - math.lgamma(len(known) - len(shared) + 1)  # the log of their number
    luck = (0.3 + math.sqrt(2 * renamings)) * 2 * math.sqrt(chance * (1 - chance)) * error
    return Agreement(given, renamed, chance, error, luck)


def distance(site: FeatureMatrix, others: FeatureMatrix) -> float:
    """The root mean square, over the columns, of the differences in mean and in spread.

    A column's unit is its spread over both sides together, so no one column can decide the figure.
    """
    shift = (site.mean(axis=0, dtype=np.float64) - others.mean(axis=0, dtype=np.float64)) ** 2
    own, theirs = site.var(axis=0, dtype=np.float64), others.var(axis=0, dtype=np.float64)
    by_chance = 1.5 * (own / len(site) + theirs / len(others))  # or a small site would seem far
    gaps, units = shift + (np.sqrt(own) - np.sqrt(theirs)) ** 2 - by_chance, (own + theirs) / 2 + shift / 4
    varies = units > 1e-12 * np.square(others[0], dtype=np.float64)
    return float(np.sqrt(max((gaps[varies] / units[varies]).sum(), 0) / max(varies.sum(), 1)))
