"""Training the committee's members on the sources, and then adapting them to one site."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mudabench.interface.base import Context, Matrix
from mudabench.methods.committee.baseline import Baseline
from mudabench.methods.committee.learners import OffsetDiscriminant, extra_trees, logistic_member, self_trained
from mudabench.methods.committee.members import MEMBERS, Linear, Member
from mudabench.methods.committee.views import (
    ClassMoments,
    FeatureMatrix,
    FeatureView,
    Positions,
    PreparedSources,
    Scaler,
    class_mix,
    evenly_spaced,
)
from mudabench.methods.graph_ridge import Labels, domain_offsets
from mudabench.nn.logistic_regression import Penalty, fit_logistic

# Labelled samples of the target get this share of all sample weight, once there are enough of them.
_TRUSTED_SHARE = 0.3
_ENOUGH_TRUSTED = 30
_LEAST_C = 1e-3  # a penalty may be strong only because the sites differ, which per-site scaling undoes

# A scaling's mismatch is measured on a sample of this size.
_MISMATCH_SITE_ROWS = 100
_MISMATCH_SOURCE_ROWS = 400
_MISMATCH_COLUMNS = 128
_CLOSE_ENOUGH = 0.05  # in spreads; differences between smaller distances mean nothing


class AdaptedMembers(NamedTuple):
    """A site's rows, the members that were adapted to them, and each member's class probabilities for them."""

    x: FeatureMatrix
    members: dict[str, Member]
    probabilities: Matrix  # members × samples × classes, in the order of `MEMBERS`
    per_site: Scaler


def trusted_weights(is_trusted: NDArray[np.bool_], weights: Matrix) -> Matrix:
    """Return the sample weights, with the target's labelled samples raised to their share of the total."""
    if not is_trusted.any():
        return weights
    share = max(_TRUSTED_SHARE * _reliance(is_trusted), is_trusted.mean())
    total = weights[~is_trusted].sum() * share / (1 - share)
    return np.where(is_trusted, total / is_trusted.sum(), weights)


def with_trusted_repeated(is_trusted: NDArray[np.bool_]) -> Positions:
    """Return the rows' positions, with the target's labelled samples repeated until they have their share."""
    repeats = trusted_weights(is_trusted, np.ones(len(is_trusted))).round().astype(np.int64)
    return np.repeat(np.arange(len(repeats)), repeats)


def _reliance(is_trusted: NDArray[np.bool_]) -> float:
    """Return how far the target's labelled samples are relied on, from 0 for none to 1 for enough of them."""
    return min(int(is_trusted.sum()) / _ENOUGH_TRUSTED, 1)


class Ensemble:
    """The members, trained on the given rows of the sources, and not yet adapted to a site."""

    def __init__(
        self,
        prepared: PreparedSources,
        rows: Positions,
        context: Context,
        baseline: Baseline,
        tuned: Linear,
        trees: int,
    ) -> None:
        classes = prepared.classes
        self._prepared = prepared
        self._rows = rows
        self._context = context
        self._metric = baseline.metric
        self._y = prepared.y[rows]
        self._sites = np.unique(prepared.sites[rows], return_inverse=True)[1]
        self._is_trusted: NDArray[np.bool_] = prepared.sites[rows] == prepared.trusted
        self._moments = ClassMoments.of(prepared.scaled["per-site"][rows], self._y, classes)
        self._tuned = tuned

        weights = np.ones(len(rows)) if self._metric == "accuracy" else 1 / np.bincount(self._y)[self._y]
        self._trees = extra_trees(prepared.x[rows], self._y, trusted_weights(self._is_trusted, weights), classes, trees)

        repeated = with_trusted_repeated(self._is_trusted)
        y = self._y[repeated]
        pooled = prepared.rows["pooled", "linear"][rows]
        offsets = domain_offsets(pooled, self._y, self._sites, classes)[self._sites]
        self._discriminant = OffsetDiscriminant(pooled[repeated], y, offsets[repeated], classes)

        # The solver divides principal components by one spread, and C makes up for that.
        per_site = prepared.rows["per-site", "linear"][rows[repeated]]
        c = max(baseline.penalty.c, _LEAST_C) * baseline.tuned_rows / len(y) * (per_site.var(axis=0).mean() + 1e-12)
        logistic = logistic_member(fit_logistic(per_site, y, Penalty(c=c, standardize=False), rough=True), classes)
        if self._metric == "class-mean":
            logistic = logistic.divided_by(class_mix(y, classes) + 1e-12)
        slopes = logistic.weights / logistic.spread[:, None]
        self._site_logistic = np.vstack([slopes, logistic.biases - logistic.centre @ slopes])

    def adapt_to(self, x: FeatureMatrix) -> AdaptedMembers:
        """Adapt the members to a site and predict it. Per-site scaling assumes that it has the sources' class mix."""
        prepared = self._prepared
        projection = prepared.projections["pooled", "linear"]
        coefficients = self._discriminant.coefficients_for(projection(prepared.pooled(x)), self._metric)
        members: dict[str, Member] = {"tuned": self._tuned, "trees": self._trees}
        members["offset"] = Linear.behind(prepared.pooled, projection, coefficients)
        members["graph"] = self._graph_member(x, prepared.unscaled, ("unscaled", "rooted"))
        return self._with_per_site(x, members, [member(x) for member in members.values()], self._y)

    def rescale_for_class_mix(self, first: AdaptedMembers, labels: Labels) -> AdaptedMembers:
        """Scale the site for the class mix of `labels`, and adapt the members with per-site scaling again."""
        if self._metric == "class-mean":  # such labels overstate the rare classes, so they do not show the mix
            return first
        kept = {name: member for name, member in first.members.items() if not name.startswith("site-")}
        return self._with_per_site(first.x, kept, list(first.probabilities[: len(kept)]), labels)

    def scaling_mismatch(self, site: AdaptedMembers) -> Matrix:
        """Return, for each member, how much further from the sources the site lies than it does when scaled by itself.

        The figure is the log of the ratio of the two distances, clipped to lie from 0 to 1. It is 0 for the members
        that allow for an offset. It needs no label, so it can show how the target differs from the held-out sources.
        """
        from scipy.spatial.distance import cdist  # slow to import

        prepared = self._prepared
        x = site.x[evenly_spaced(len(site.x), _MISMATCH_SITE_ROWS)]
        rows = self._rows[evenly_spaced(len(self._rows), _MISMATCH_SOURCE_ROWS)]
        varying = np.flatnonzero(np.isfinite(prepared.pooled.spread))
        columns = varying[evenly_spaced(len(varying), _MISMATCH_COLUMNS)]

        def log_distance(scaled: FeatureMatrix, sources: FeatureMatrix) -> float:
            examples = sources[np.ix_(rows, columns)]
            nearest = cdist(scaled[:, columns], examples, "cityblock").min(axis=1)
            return float(np.log(nearest.mean() / (examples.std(axis=0).sum() + 1e-9) + _CLOSE_ENOUGH))

        per_site = log_distance(site.per_site(x), prepared.scaled["per-site"])
        pooled = prepared.pooled(x)
        as_it_is = log_distance(pooled, prepared.scaled["pooled"])
        moved = min(as_it_is, log_distance(pooled - pooled.mean(axis=0), prepared.scaled["pooled"]))
        distances = [
            per_site if name.startswith("site-") else moved if name == "offset" else as_it_is for name in MEMBERS
        ]
        return np.asarray(np.clip(np.array(distances) - per_site, 0, 1))

    def _with_per_site(
        self, x: FeatureMatrix, others: dict[str, Member], probabilities: list[Matrix], labels: Labels
    ) -> AdaptedMembers:
        """Add the members with per-site scaling, for a site that is assumed to have the class mix of `labels`."""
        prepared = self._prepared
        scaler = self._moments.matched(prepared.site_scaler(x), class_mix(labels, prepared.classes))
        added: dict[str, Member] = {
            "site-logistic": Linear.behind(scaler, prepared.projections["per-site", "linear"], self._site_logistic)
        }
        added["site-graph"] = self._graph_member(x, scaler, ("per-site", "rooted"))
        stacked = np.stack([*probabilities, *(member(x) for member in added.values())])
        return AdaptedMembers(x, others | added, stacked, scaler)

    def _graph_member(self, x: FeatureMatrix, scaler: Scaler, view: FeatureView) -> Linear:
        """Self-train a member on the site, in this view."""
        projection = self._prepared.projections[view]
        sources = self._prepared.rows[view][self._rows]
        # Sources count alike, unless one is so small that its few samples would stand out.
        equal_sources = 1 / np.bincount(self._sites).clip(min=_ENOUGH_TRUSTED)[self._sites]
        weights = trusted_weights(self._is_trusted, equal_sources)
        sources -= self._offsets(sources)
        coefficients = self_trained(sources, self._y, weights, projection(scaler(x)), self._context)
        return Linear.behind(scaler, projection, coefficients)

    def _offsets(self, x: Matrix) -> Matrix:
        """Return, for each row, the offset of its source.

        Labelled samples of the target show where the target lies. As far as they can be relied on, the offsets are
        measured from there.
        """
        offsets = domain_offsets(x, self._y, self._sites, self._prepared.classes)[self._sites]
        if self._is_trusted.any():
            offsets -= _reliance(self._is_trusted) * offsets[self._is_trusted][0]
            offsets[self._is_trusted] = 0
        return offsets
