"""The default answer: logistic regression on the pooled sources, tuned as the method `logistic` tunes it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mudabench.methods.committee.findings import Metric
from mudabench.methods.committee.learners import logistic_member
from mudabench.methods.committee.members import Linear
from mudabench.methods.committee.views import FEWEST, FeatureMatrix, class_mix
from mudabench.methods.graph_ridge import Labels
from mudabench.nn.logistic_regression import Penalty, choose_penalty, fit_logistic


@dataclass(frozen=True, kw_only=True)
class Baseline:
    """How to fit the tuned logistic regression: its penalty, and the metric that it aims at."""

    penalty: Penalty
    tuned_rows: int  # the number of rows that the penalty is meant for
    metric: Metric
    classes: int

    @classmethod
    def tune(cls, x: FeatureMatrix, y: Labels, sites: Labels, metric: Metric, classes: int) -> Self:
        """Choose the penalty on held-out sources."""
        if metric == "class-mean":  # accuracy on rows with even classes is class-mean accuracy
            counts = np.bincount(y)
            kept_shares = max(counts[counts > 0].min(), 10 * FEWEST) / counts[y]
            rows = np.random.random(len(y)) < kept_shares
            x, y, sites = x[rows], y[rows], sites[rows]
        return cls(penalty=choose_penalty(x, y, sites), tuned_rows=len(y), metric=metric, classes=classes)

    def penalty_for(self, rows: int) -> Penalty:
        """Return the penalty that holds a fit to so many rows back as strongly as the tuned one."""
        return replace(self.penalty, c=self.penalty.c * self.tuned_rows / rows)

    def fit(self, x: FeatureMatrix, y: Labels, *, rough: bool = False) -> Linear:
        """Fit these rows. A rough fit is quicker, and serves for validation."""
        member = logistic_member(fit_logistic(x, y, self.penalty_for(len(y)), rough=rough), self.classes)
        return member.divided_by(class_mix(y, self.classes) + 1e-12) if self.metric == "class-mean" else member
