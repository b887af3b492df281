"""The seven members, trained on some of the sources' rows and then adapted to a site."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mudabench.interface.base import Context, Matrix, MethodConfig
from mudabench.methods.committee.learners import ExtraTrees, QuickLogistic
from mudabench.methods.committee.views import (
    MEMBERS,
    ClassMoments,
    FeatureMatrix,
    FeatureView,
    Form,
    Lenses,
    Stage,
    class_mix,
    spaced,
)
from mudabench.methods.committee.vote import Vote
from mudabench.methods.graph_ridge import GraphRidge, Labels, domain_offsets

Learner = QuickLogistic | ExtraTrees | GraphRidge

_TRUSTED_SHARE = 0.3  # of all the weight, which labelled samples of the target have once there are enough
_ENOUGH_TRUSTED = 30
_MISFIT_ROWS, _MISFIT_EXAMPLES, _MISFIT_COLUMNS = 100, 400, 128
_CLOSE_ENOUGH = 0.05  # spreads: differences between smaller distances say nothing


def new_learner(form: Form, context: Context) -> Learner:
    if form == "rooted":
        return GraphRidge(GraphRidge.Config(), context)
    return (QuickLogistic if form == "linear" else ExtraTrees)(MethodConfig(), context)


@dataclass(frozen=True)
class Members:
    """All that is needed to predict one site."""

    lenses: Lenses
    learners: dict[FeatureView, Learner]

    def opinion(self, view: FeatureView, x: FeatureMatrix) -> Matrix:
        learner, rows = self.learners[view], self.lenses(x, view)
        return learner.predict_reduced(rows) if isinstance(learner, GraphRidge) else learner.predict(rows)


class Hearing(NamedTuple):
    """The members, adapted to a site's rows, and what each says of them."""

    x: FeatureMatrix
    members: Members
    opinions: dict[FeatureView, Matrix]

    @property
    def stacked(self) -> Matrix:
        return np.stack([self.opinions[view] for view in MEMBERS])


class Ensemble:
    """What can be learnt before a site is seen, which is most of the work."""

    def __init__(self, stage: Stage, rows: Labels, context: Context, trees: int) -> None:
        self._stage, self._rows, self._context = stage, rows, context
        self._y, self._sites = stage.y[rows], np.unique(stage.sites[rows], return_inverse=True)[1]
        self._trusted: NDArray[np.bool_] = stage.sites[rows] == stage.trusted
        self._moments = ClassMoments.of(stage.rows["per-site", "columns"][rows], self._y, stage.classes)
        self._learners: dict[FeatureView, Learner] = {}
        self._without_offsets: dict[FeatureView, Matrix] = {}
        weights = self._with_trust(np.ones(len(rows)))
        for view in MEMBERS:
            x, learner = stage.rows[view][rows], new_learner(view[1], context)
            if isinstance(learner, GraphRidge):
                self._without_offsets[view] = x - self._offsets(x)
                continue
            if isinstance(learner, ExtraTrees):
                learner.fit_rows(x, self._y, weights, trees)
            else:
                learner.fit_rows(x, self._y, weights)
            self._learners[view] = learner

    def hear(self, x: FeatureMatrix) -> Hearing:
        """A first hearing, which supposes that the site has the sources' class mix."""
        return self._heard(x, Members(self._lenses(x, self._y), self._learners), {})

    def hear_again(self, first: Hearing, vote: Vote) -> Hearing:
        """Scale the site for the class mix that the vote gives it, and ask again the members that this concerns."""
        lenses = self._lenses(first.x, vote(first.stacked).argmax(axis=1))
        unchanged = {view: opinion for view, opinion in first.opinions.items() if view[0] != "per-site"}
        return self._heard(first.x, Members(lenses, first.members.learners), unchanged)

    def misfits(self, hearing: Hearing) -> Matrix:
        """For each member, from 0 to 1: the log of how much further from the sources its scaling leaves the site.

        That is against per-site scaling. It needs no label, so it shows how the target differs from the rehearsals.
        """
        from scipy.spatial.distance import cdist  # slow to import

        x, varying = (
            hearing.x[spaced(len(hearing.x), _MISFIT_ROWS)],
            np.flatnonzero(np.isfinite(self._stage.pooled.spread)),
        )
        rows, columns = (
            self._rows[spaced(len(self._rows), _MISFIT_EXAMPLES)],
            varying[spaced(len(varying), _MISFIT_COLUMNS)],
        )
        gaps = {}
        for scaling, scaler in hearing.members.lenses.scalers.items():
            examples = self._stage.scaled[scaling][np.ix_(rows, columns)]
            nearest = cdist(scaler(x)[:, columns], examples, "cityblock").min(axis=1)
            spread = examples.std(axis=0).sum() + 1e-9
            gaps[scaling] = np.log(nearest.mean() / spread + _CLOSE_ENOUGH)
        return np.array([gaps[scaling] - gaps["per-site"] for scaling, _ in MEMBERS]).clip(0, 1)

    def _lenses(self, x: FeatureMatrix, classes: Labels) -> Lenses:
        stage = self._stage
        per_site = self._moments.matched(stage.own(x), class_mix(classes, stage.classes))
        return Lenses({"pooled": stage.pooled, "unscaled": stage.unscaled, "per-site": per_site}, stage.projections)

    def _heard(self, x: FeatureMatrix, earlier: Members, known: dict[FeatureView, Matrix]) -> Hearing:
        members, opinions = Members(earlier.lenses, dict(earlier.learners)), dict(known)
        weights = self._with_trust(1 / np.bincount(self._sites)[self._sites])
        for view in [view for view in MEMBERS if view not in known]:
            if view in self._learners:
                opinions[view] = members.opinion(view, x)
            else:
                learner = members.learners[view] = GraphRidge(GraphRidge.Config(), self._context)
                learner.fit_reduced(self._without_offsets[view], self._y, weights, members.lenses(x, view))
                opinions[view] = learner.beliefs[: len(x)]
        return Hearing(x, members, opinions)

    def _offsets(self, x: Matrix) -> Matrix:
        """Of each row's source: from the target, as far as its labelled samples show where that is."""
        offsets = domain_offsets(x, self._y, self._sites, self._stage.classes)[self._sites]
        if self._trusted.any():
            offsets -= self._trust * offsets[self._trusted][0]
            offsets[self._trusted] = 0
        return offsets

    @property
    def _trust(self) -> float:
        return min(int(self._trusted.sum()) / _ENOUGH_TRUSTED, 1)

    def _with_trust(self, weights: Matrix) -> Matrix:
        if not self._trusted.any():
            return weights
        share = max(_TRUSTED_SHARE * self._trust, self._trusted.mean())
        total = weights[~self._trusted].sum() * share / (1 - share)
        return np.where(self._trusted, total / self._trusted.sum(), weights)
