"""Judging each source by the others: whether its labels agree with theirs, and how far from them it lies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mudabench.interface.base import Matrix
from mudabench.methods.committee_findings import Verdict
from mudabench.methods.committee_views import Rows, Scaler, Stage, View

_VIEWS: tuple[View, ...] = (("pooled", "rooted"), ("per-site", "rooted"), ("per-site", "linear"))
_PENALTY = 0.3  # times a direction's mean variance, as in graph-ridge
_STANDARD_ERRORS = 3


class Agreement(NamedTuple):
    """Shares, as means over the classes that the source and its judges both have."""

    given: float
    renamed: float
    chance: float
    error: float  # the standard error of such a share, at its largest

    @property
    def skill(self) -> float:
        """0 for guessing, and 1 for no mistake."""
        return (self.given - self.chance) / (1 - self.chance)

    @property
    def misnamed(self) -> bool:
        """Other names for its classes fit far better, and its own keep little of that lead over guessing."""
        lead = self.renamed - self.chance
        return self.given - self.chance < lead / 3 and lead > max(_STANDARD_ERRORS * self.error, 0.1)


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
            if agreement.misnamed:
                suspects[source] = "mislabelled"
            elif jury.is_noise(source, agreement, [other for other in checked if other != source]):
                suspects[source] = "useless"
        if not suspects:
            break
        worst = min(suspects, key=lambda source: checked[source].skill)
        if suspects[worst] == "mislabelled" and len(remaining) == 2:
            return judged | {source: Judgement("disputed", agreements[source]) for source in remaining}
        judged[worst] = Judgement(suspects[worst], checked[worst])
        remaining.remove(worst)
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

    def _normal_equations(self, x: Matrix, y: Rows) -> tuple[Matrix, Matrix]:
        weighted = x / (np.bincount(y)[y] * len(np.unique(y)))[:, None]  # all classes alike
        return weighted.T @ x, weighted.T @ np.eye(self._classes)[y]

    def _answers(self, view: View, gram: Matrix, moments: Matrix, x: Matrix, known: Rows) -> Rows:
        return np.asarray(known[(x @ np.linalg.solve(gram + self._ridges[view], moments[:, known])).argmax(axis=1)])


def _agreement(y: Rows, answers: Sequence[Rows], known: Rows) -> Agreement | None:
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
    return Agreement(given, renamed, 1 / len(known), np.sqrt((0.25 / counts).sum()) / len(shared))


def distance(site: Rows, others: Rows, pooled: Scaler) -> float:
    """The root mean square, over the columns, of the differences in mean and in spread, in pooled spreads."""
    site, others = pooled(site), pooled(others)
    gaps = (site.mean(axis=0) - others.mean(axis=0)) ** 2 + (site.std(axis=0) - others.std(axis=0)) ** 2
    by_chance = 1.5 * (site.var(axis=0) / len(site) + others.var(axis=0) / len(others))  # or small sites seem far
    return float(np.sqrt(max((gaps - by_chance).sum(), 0) / max(np.isfinite(pooled.spread).sum(), 1)))
