"""The seven members, trained on some of the sources' rows and then adapted to a site."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mudabench.interface.base import Context, Matrix, MethodConfig
from mudabench.methods.committee_learners import ExtraTrees, QuickLogistic
from mudabench.methods.committee_views import (
    ClassMoments,
    Form,
    Projection,
    Rows,
    Scaler,
    Scaling,
    Stage,
    View,
    class_mix,
    seen,
)
from mudabench.methods.graph_ridge import GraphRidge, Labels, domain_offsets

Learner = QuickLogistic | ExtraTrees | GraphRidge

MEMBERS: dict[View, str] = {
    ("pooled", "linear"): "logistic regression, pooled scaling",
    ("pooled", "columns"): "extra trees, pooled scaling",
    ("pooled", "rooted"): "graph-ridge, pooled scaling",
    ("unscaled", "rooted"): "graph-ridge, values as they are",
    ("per-site", "linear"): "logistic regression, per-site scaling",
    ("per-site", "columns"): "extra trees, per-site scaling",
    ("per-site", "rooted"): "graph-ridge, per-site scaling",
}
UNADAPTED = 0  # the position of the member that uses nothing of the target
_TRUSTED_SHARE = 0.3


def new_learner(form: Form, context: Context) -> Learner:
    if form == "rooted":
        return GraphRidge(GraphRidge.Config(), context)
    return (QuickLogistic if form == "linear" else ExtraTrees)(MethodConfig(), context)


@dataclass(frozen=True)
class Members:
    """All that is needed to predict one site."""

    scalers: dict[Scaling, Scaler]
    projections: dict[View, Projection]
    learners: dict[View, Learner]

    def opinion(self, view: View, x: Rows) -> Matrix:
        learner, rows = self.learners[view], seen(self.scalers[view[0]](x), view, self.projections)
        return learner.predict_reduced(rows) if isinstance(learner, GraphRidge) else learner.predict(rows)


class Hearing(NamedTuple):
    """The members, adapted to a site's rows, and what each says of them."""

    x: Rows
    members: Members
    opinions: dict[View, Matrix]

    @property
    def stacked(self) -> Matrix:
        return np.stack([self.opinions[view] for view in MEMBERS])


class Panel:
    """What can be learnt before a site is seen, which is most of the work."""

    def __init__(self, stage: Stage, rows: Labels, context: Context, trees: int) -> None:
        self._stage, self._context = stage, context
        self._y, self._sites = stage.y[rows], np.unique(stage.sites[rows], return_inverse=True)[1]
        self._trusted: NDArray[np.bool_] = stage.sites[rows] == stage.trusted
        self._moments = ClassMoments.of(stage.rows["per-site", "columns"][rows], self._y, stage.classes)
        self._learners: dict[View, Learner] = {}
        self._without_offsets: dict[View, Matrix] = {}
        weights = self._with_trust(np.ones(len(rows)))
        for view in MEMBERS:
            x, learner = stage.rows[view][rows], new_learner(view[1], context)
            if isinstance(learner, GraphRidge):
                self._without_offsets[view] = x - self._offsets(x)[self._sites]
                continue
            if isinstance(learner, ExtraTrees):
                learner.fit_rows(x, self._y, weights, trees)
            else:
                learner.fit_rows(x, self._y, weights)
            self._learners[view] = learner

    def hear(self, x: Rows) -> Hearing:
        """A first hearing, which supposes that the site has the sources' class mix."""
        stage = self._stage
        scaler = self._moments.matched(stage.own(x), class_mix(self._y, stage.classes))
        scalers: dict[Scaling, Scaler] = {"pooled": stage.pooled, "unscaled": stage.unscaled, "per-site": scaler}
        return self._heard(Hearing(x, Members(scalers, stage.projections, self._learners), {}), list(MEMBERS))

    def hear_again(self, hearing: Hearing, voted: Labels) -> Hearing:
        """Scale the site for the class mix that the vote gave it, and ask the members that this concerns."""
        scaler = self._moments.matched(self._stage.own(hearing.x), class_mix(voted, self._stage.classes))
        members = replace(hearing.members, scalers=hearing.members.scalers | {"per-site": scaler})
        return self._heard(hearing._replace(members=members), [view for view in MEMBERS if view[0] == "per-site"])

    def _heard(self, earlier: Hearing, views: list[View]) -> Hearing:
        members, opinions = replace(earlier.members, learners=dict(earlier.members.learners)), dict(earlier.opinions)
        for view in views:
            if view in self._learners:
                opinions[view] = members.opinion(view, earlier.x)
                continue
            z = seen(members.scalers[view[0]](earlier.x), view, members.projections)
            weights = self._with_trust(1 / np.bincount(self._sites)[self._sites])
            learner = members.learners[view] = GraphRidge(GraphRidge.Config(), self._context)
            learner.fit_reduced(self._without_offsets[view], self._y, weights, z)
            opinions[view] = learner.beliefs
        return Hearing(earlier.x, members, opinions)

    def _offsets(self, x: Matrix) -> Matrix:
        return domain_offsets(x, self._y, self._sites, self._stage.classes)

    def _with_trust(self, weights: Matrix) -> Matrix:
        """The target's own labels have a fixed share of the weight, however few they are."""
        trusted, others = weights[self._trusted].sum(), weights[~self._trusted].sum()
        if not trusted or not others:
            return weights
        return np.where(self._trusted, max(1, _TRUSTED_SHARE / (1 - _TRUSTED_SHARE) * others / trusted), 1) * weights
