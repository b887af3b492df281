"""Checking each source against the others: whether its labels agree with theirs, and how far from them it lies."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mudabench.interface.base import Matrix
from mudabench.methods.committee.findings import LEFT_OUT, Verdict
from mudabench.methods.committee.views import FeatureMatrix, FeatureView, PreparedSources
from mudabench.methods.graph_ridge import Labels

_VIEWS: tuple[FeatureView, ...] = (("unscaled", "rooted"), ("per-site", "rooted"), ("per-site", "linear"))
_PENALTY = 0.3  # the ridge's penalty, as a multiple of a direction's mean variance, as in graph-ridge
_LEAST_LEAD = 0.1  # renaming a source's classes must beat guessing by this much to count
_CANDIDATES = 3  # the suspects that are compared, to choose the one to leave out


class Agreement(NamedTuple):
    """How well a source's labels are predicted. Each figure is a share, averaged over the classes on both sides."""

    given: float  # the accuracy on its labels as they are
    renamed: float  # the accuracy under the best renaming of its classes
    chance: float  # the accuracy of guessing
    error: float  # the largest standard error that such an accuracy can have
    lead_by_chance: float  # the lead over guessing that the best renaming might reach by chance

    @property
    def skill(self) -> float:
        """Return the accuracy on a scale from 0 for guessing to 1 for no mistake."""
        return (self.given - self.chance) / (1 - self.chance)

    @property
    def is_mislabelled(self) -> bool:
        """Return whether renamed classes clearly beat guessing, while the given names keep little of that lead."""
        lead = self.renamed - self.chance
        return self.given - self.chance < lead / 3 and lead > max(self.lead_by_chance, _LEAST_LEAD)


class SourceCheck(NamedTuple):
    """The result of checking one source's labels."""

    verdict: Verdict
    agreement: Agreement | None  # None if it shares fewer than two classes with the other sources

    @property
    def used(self) -> bool:
        """Return whether the ensemble learns from the source."""
        return self.verdict not in LEFT_OUT


def check_sources(prepared: PreparedSources, sources: Sequence[int]) -> dict[int, SourceCheck]:
    """Check each source's labels against the other sources, and return the results by position.

    A bad source makes the sound ones look bad too. So only the worst is removed, and the rest are checked again.
    """
    checker = _LabelChecker(prepared, sources)
    remaining = list(sources)
    results: dict[int, SourceCheck] = {}
    while True:
        agreements = {source: checker.agreement(source, _without(remaining, source)) for source in remaining}
        checked = {source: agreement for source, agreement in agreements.items() if agreement}
        suspects = _find_suspects(checker, checked)
        if not suspects:
            break
        useless = [source for source, verdict in suspects.items() if verdict == "useless"]
        candidates = sorted(useless or suspects, key=lambda source: checked[source].skill)[:_CANDIDATES]
        # The worst is the candidate without which the rest agree best.
        worst = max(candidates, key=lambda source: checker.mean_skill(_without(remaining, source)))
        results[worst] = SourceCheck(suspects[worst], checked[worst])
        remaining.remove(worst)

        mislabelled = [source for source, result in results.items() if result.verdict == "mislabelled"]
        if len(mislabelled) >= len(remaining):  # with no majority, nothing tells which side has the right names
            for source in mislabelled:
                results[source] = SourceCheck("disputed", results[source].agreement)
            for source in remaining:
                results[source] = SourceCheck("disputed", agreements[source])
            return results
    for source in remaining:
        results[source] = SourceCheck("sound" if source in checked else "unchecked", agreements[source])
    return results


def _without(sources: Iterable[int], left_out: int) -> list[int]:
    return [source for source in sources if source != left_out]


def _find_suspects(checker: "_LabelChecker", agreements: Mapping[int, Agreement]) -> dict[int, Verdict]:
    """Return the sources that look useless or mislabelled."""
    suspects: dict[int, Verdict] = {}
    for source, agreement in agreements.items():
        if checker.is_noise(source, agreement, _without(agreements, source)):
            suspects[source] = "useless"
        elif agreement.is_mislabelled:
            suspects[source] = "mislabelled"
    return suspects


class _LabelChecker:
    """Ridge regressions that predict one source's labels from any set of the others.

    Each source's normal equations are computed once. Those of a set of sources are then their mean.
    """

    def __init__(self, prepared: PreparedSources, sources: Sequence[int]) -> None:
        self._classes = prepared.classes
        self._y = {source: prepared.y[prepared.sites == source] for source in sources}
        self._x: dict[tuple[FeatureView, int], Matrix] = {}
        self._grams: dict[tuple[FeatureView, int], Matrix] = {}
        self._moments: dict[tuple[FeatureView, int], Matrix] = {}
        self._ridges: dict[FeatureView, Matrix] = {}
        for view in _VIEWS:
            for source, y in self._y.items():
                x = np.column_stack([prepared.rows[view][prepared.sites == source], np.ones(len(y))])
                self._x[view, source] = x
                self._grams[view, source], self._moments[view, source] = self._normal_equations(x, y)
            variances = prepared.rows[view].var(axis=0)
            penalties = np.full(len(variances), _PENALTY * max(variances.mean(), 1e-12))
            self._ridges[view] = np.diag(np.append(penalties, 1e-9))  # the intercept is all but free
        self._within_source = {source: self._agreement_of_halves(source) for source in sources}

    def agreement(self, source: int, others: Sequence[int]) -> Agreement | None:
        """Measure how well `others` predict the source's labels.

        The best of the views counts, which gives the source the benefit of the doubt.
        """
        if not others:
            return None
        known = np.unique(np.concatenate([self._y[other] for other in others]))
        predictions = []
        for view in _VIEWS:
            gram = np.mean([self._grams[view, other] for other in others], axis=0)
            moments = np.mean([self._moments[view, other] for other in others], axis=0)
            predictions.append(self._predict(view, gram, moments, self._x[view, source], known))
        return _agreement(self._y[source], predictions, known)

    def mean_skill(self, sources: Sequence[int]) -> float:
        """Return the sources' mean skill at predicting each other."""
        agreements = (self.agreement(source, _without(sources, source)) for source in sources)
        return sum(agreement.skill for agreement in agreements if agreement) / max(len(sources), 1)

    def is_noise(self, source: int, agreement: Agreement, others: Sequence[int]) -> bool:
        """Return whether neither the others nor its own rows predict its labels, while their rows predict theirs."""
        own = self._within_source[source]
        within_others = [self._within_source[other] for other in others]
        usual_skills = [each.skill for each in within_others if each]
        if own is None or not usual_skills:
            return False
        best_skill = max(each.skill + each.error / (1 - each.chance) for each in (own, agreement))
        return bool(best_skill < np.median(usual_skills) / 3)

    def _agreement_of_halves(self, source: int) -> Agreement | None:
        """Measure how well each half of a source predicts the labels of its other half."""
        y = self._y[source]
        if len(y) < 2:
            return None
        by_class = np.argsort(y, kind="stable")
        halves = (by_class[::2], by_class[1::2])
        predictions = np.zeros((len(_VIEWS), len(y)), np.int64)
        for training, held_out in (halves, halves[::-1]):
            for position, view in enumerate(_VIEWS):
                x = self._x[view, source]
                gram, moments = self._normal_equations(x[training], y[training])
                predictions[position, held_out] = self._predict(
                    view, gram, moments, x[held_out], np.unique(y[training])
                )
        return _agreement(y, list(predictions), np.flatnonzero(np.bincount(y) > 1))

    def _normal_equations(self, x: Matrix, y: Labels) -> tuple[Matrix, Matrix]:
        """Return XᵀWX and XᵀWY for one-hot labels Y, with weights W under which all classes count alike."""
        weighted = x / (np.bincount(y)[y] * len(np.unique(y)))[:, None]
        return weighted.T @ x, weighted.T @ np.eye(self._classes)[y]

    def _predict(self, view: FeatureView, gram: Matrix, moments: Matrix, x: Matrix, known: Labels) -> Labels:
        """Solve the ridge regression, and return the best of the `known` classes for each row of `x`."""
        coefficients = np.linalg.solve(gram + self._ridges[view], moments[:, known])
        return np.asarray(known[(x @ coefficients).argmax(axis=1)])


def _agreement(y: Labels, predictions: Sequence[Labels], known: Labels) -> Agreement | None:
    """Score the best of several predictions of `y`, or return None if it has fewer than two `known` classes."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    shared = np.intersect1d(y, known)
    if len(shared) < 2:
        return None
    size = max(y.max(), *(predicted.max() for predicted in predictions)) + 1
    counts = np.bincount(y)[shared]
    given = 0.0
    renamed = 0.0
    for predicted in predictions:
        confusion = np.bincount(y * size + predicted, minlength=size**2).reshape(size, size)[shared] / counts[:, None]
        given = max(given, confusion[np.arange(len(shared)), shared].mean())
        renamed = max(renamed, confusion[linear_sum_assignment(confusion, maximize=True)].mean())
    chance = 1 / len(known)
    error = np.sqrt((0.25 / counts).sum()) / len(shared)
    log_renamings = math.lgamma(len(known) + 1) - math.lgamma(len(known) - len(shared) + 1)
    lead_by_chance = (0.3 + math.sqrt(2 * log_renamings)) * 2 * math.sqrt(chance * (1 - chance)) * error
    return Agreement(given, renamed, chance, error, lead_by_chance)


def distance(site: FeatureMatrix, others: FeatureMatrix) -> float:
    """Return the distance of a site from others: the root mean square of the columns' differences in mean and spread.

    A column's unit is its spread over both sides together, so no one column can decide the figure.
    """
    squared_shift = (site.mean(axis=0, dtype=np.float64) - others.mean(axis=0, dtype=np.float64)) ** 2
    own = site.var(axis=0, dtype=np.float64)
    theirs = others.var(axis=0, dtype=np.float64)
    # Sampling noise is subtracted, or a small site would seem far.
    by_chance = 1.5 * (own / len(site) + theirs / len(others))
    differences = squared_shift + (np.sqrt(own) - np.sqrt(theirs)) ** 2 - by_chance
    units = (own + theirs) / 2 + squared_shift / 4
    varies = units > 1e-12 * np.square(others[0], dtype=np.float64)
    return float(np.sqrt(max((differences[varies] / units[varies]).sum(), 0) / max(varies.sum(), 1)))
