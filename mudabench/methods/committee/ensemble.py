"""The ensemble's seven members: training them on the sources, and then adapting them to one site."""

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
    Positions,
    PreparedSources,
    ViewTransforms,
    class_mix,
    evenly_spaced,
)
from mudabench.methods.committee.vote import Vote
from mudabench.methods.graph_ridge import GraphRidge, Labels, domain_offsets

Learner = QuickLogistic | ExtraTrees | GraphRidge

# Labelled samples of the target get this share of all sample weight, once there are enough of them.
_TRUSTED_SHARE = 0.3
_ENOUGH_TRUSTED = 30

# A scaling's mismatch is measured on a sample of this size.
_MISMATCH_SITE_ROWS = 100
_MISMATCH_SOURCE_ROWS = 400
_MISMATCH_COLUMNS = 128
_CLOSE_ENOUGH = 0.05  # in spreads; differences between smaller distances mean nothing


def new_learner(form: Form, context: Context) -> Learner:
    """Return an untrained learner of the kind that takes this form of the features."""
    if form == "rooted":
        return GraphRidge(GraphRidge.Config(), context)
    if form == "linear":
        return QuickLogistic(MethodConfig(), context)
    return ExtraTrees(MethodConfig(), context)


@dataclass(frozen=True)
class AdaptedMembers:
    """The members once they are adapted to one site, ready to predict its samples."""

    transforms: ViewTransforms
    learners: dict[FeatureView, Learner]

    def predict(self, view: FeatureView, x: FeatureMatrix) -> Matrix:
        """Return one member's class probabilities."""
        learner = self.learners[view]
        rows = self.transforms(x, view)
        return learner.predict_reduced(rows) if isinstance(learner, GraphRidge) else learner.predict(rows)


class SitePredictions(NamedTuple):
    """A site's rows, the members that were adapted to them, and each member's class probabilities for them."""

    x: FeatureMatrix
    members: AdaptedMembers
    probabilities: dict[FeatureView, Matrix]

    @property
    def stacked(self) -> Matrix:
        """Return the probabilities as members × samples × classes."""
        return np.stack([self.probabilities[view] for view in MEMBERS])


class Ensemble:
    """The members, trained on the given rows of the sources, and not yet adapted to a site.

    Logistic regression and the trees are trained here, which is most of the work. Graph-ridge needs the site's rows,
    so it is fitted each time that the ensemble is adapted.
    """

    def __init__(self, prepared: PreparedSources, rows: Positions, context: Context, trees: int) -> None:
        self._prepared = prepared
        self._rows = rows
        self._context = context
        self._y = prepared.y[rows]
        self._sites = np.unique(prepared.sites[rows], return_inverse=True)[1]
        self._trusted: NDArray[np.bool_] = prepared.sites[rows] == prepared.trusted
        self._moments = ClassMoments.of(prepared.rows["per-site", "columns"][rows], self._y, prepared.classes)
        self._learners: dict[FeatureView, Learner] = {}
        self._without_offsets: dict[FeatureView, Matrix] = {}
        weights = self._upweight_trusted(np.ones(len(rows)))
        for view in MEMBERS:
            x = prepared.rows[view][rows]
            learner = new_learner(view[1], context)
            if isinstance(learner, GraphRidge):
                self._without_offsets[view] = x - self._offsets(x)
                continue
            if isinstance(learner, ExtraTrees):
                learner.fit_rows(x, self._y, weights, trees)
            else:
                learner.fit_rows(x, self._y, weights)
            self._learners[view] = learner

    def adapt_to(self, x: FeatureMatrix) -> SitePredictions:
        """Adapt the members to a site and predict it, assuming that it has the sources' class mix."""
        members = AdaptedMembers(self._transforms(x, self._y), self._learners)
        return self._predict(x, members, unchanged={})

    def rescale_for_class_mix(self, first: SitePredictions, vote: Vote) -> SitePredictions:
        """Scale the site for the class mix that the vote on `first` gives it, and predict it again.

        Only the members with per-site scaling change.
        """
        transforms = self._transforms(first.x, vote(first.stacked).argmax(axis=1))
        unchanged = {view: each for view, each in first.probabilities.items() if view[0] != "per-site"}
        return self._predict(first.x, AdaptedMembers(transforms, first.members.learners), unchanged)

    def scaling_mismatch(self, site: SitePredictions) -> Matrix:
        """Return, for each member, how much further from the sources its scaling leaves the site than per-site does.

        The figure is the log of the ratio of the two distances, clipped to lie from 0 to 1. It needs no label, so it
        can show how the target differs from the held-out sources.
        """
        from scipy.spatial.distance import cdist  # slow to import

        x = site.x[evenly_spaced(len(site.x), _MISMATCH_SITE_ROWS)]
        rows = self._rows[evenly_spaced(len(self._rows), _MISMATCH_SOURCE_ROWS)]
        varying = np.flatnonzero(np.isfinite(self._prepared.pooled.spread))
        columns = varying[evenly_spaced(len(varying), _MISMATCH_COLUMNS)]
        log_distances = {}
        for scaling, scaler in site.members.transforms.scalers.items():
            examples = self._prepared.scaled[scaling][np.ix_(rows, columns)]
            nearest = cdist(scaler(x)[:, columns], examples, "cityblock").min(axis=1)
            spread = examples.std(axis=0).sum() + 1e-9
            log_distances[scaling] = np.log(nearest.mean() / spread + _CLOSE_ENOUGH)
        return np.array([log_distances[scaling] - log_distances["per-site"] for scaling, _ in MEMBERS]).clip(0, 1)

    def _transforms(self, x: FeatureMatrix, labels: Labels) -> ViewTransforms:
        """Return the transforms for a site that is assumed to have the class mix of `labels`."""
        prepared = self._prepared
        per_site = self._moments.matched(prepared.site_scaler(x), class_mix(labels, prepared.classes))
        return ViewTransforms(
            {"pooled": prepared.pooled, "unscaled": prepared.unscaled, "per-site": per_site}, prepared.projections
        )

    def _predict(
        self, x: FeatureMatrix, earlier: AdaptedMembers, unchanged: dict[FeatureView, Matrix]
    ) -> SitePredictions:
        """Predict the site with each member that is not in `unchanged`, fitting graph-ridge to the site first."""
        members = AdaptedMembers(earlier.transforms, dict(earlier.learners))
        probabilities = dict(unchanged)
        equal_sources = 1 / np.bincount(self._sites)[self._sites]
        weights = self._upweight_trusted(equal_sources)
        for view in MEMBERS:
            if view in unchanged:
                continue
            if view in self._learners:
                probabilities[view] = members.predict(view, x)
            else:
                learner = GraphRidge(GraphRidge.Config(), self._context)
                learner.fit_reduced(self._without_offsets[view], self._y, weights, members.transforms(x, view))
                members.learners[view] = learner
                probabilities[view] = learner.beliefs[: len(x)]
        return SitePredictions(x, members, probabilities)

    def _offsets(self, x: Matrix) -> Matrix:
        """Return, for each row, the offset of its source.

        Labelled samples of the target show where the target lies. As far as they can be relied on, the offsets are
        measured from there.
        """
        offsets = domain_offsets(x, self._y, self._sites, self._prepared.classes)[self._sites]
        if self._trusted.any():
            offsets -= self._reliance * offsets[self._trusted][0]
            offsets[self._trusted] = 0
        return offsets

    @property
    def _reliance(self) -> float:
        """Return how far the target's labelled samples are relied on, from 0 for none to 1 for enough of them."""
        return min(int(self._trusted.sum()) / _ENOUGH_TRUSTED, 1)

    def _upweight_trusted(self, weights: Matrix) -> Matrix:
        """Return the sample weights, with the target's labelled samples raised to their share of the total."""
        if not self._trusted.any():
            return weights
        share = max(_TRUSTED_SHARE * self._reliance, self._trusted.mean())
        total = weights[~self._trusted].sum() * share / (1 - share)
        return np.where(self._trusted, total / self._trusted.sum(), weights)
