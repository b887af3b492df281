"""Predicting with a committee of version 1, which was saved in format 3 as a flat set of arrays.

Such a model has other members than today's, so it cannot be converted. This file holds all that it needs to answer.
"""

import numpy as np
from numpy.typing import NDArray

from mudabench.interface.base import Context, Matrix, MethodConfig, State
from mudabench.methods.committee.views import Projection, Scaler
from mudabench.methods.committee.vote import sharpened
from mudabench.methods.forest import Forest
from mudabench.methods.graph_ridge import GraphRidge
from mudabench.methods.logistic import Logistic
from mudabench.nn.grassmann import unit_rows

# Each member's scaling and form, in the order of `vote.weights`.
_MEMBERS = (
    *(("pooled", form) for form in ("linear", "columns", "rooted")),
    ("unscaled", "rooted"),
    *(("per-site", form) for form in ("linear", "columns", "rooted")),
)
_SOURCE_NEIGHBOURS = 5
_TARGET_NEIGHBOURS = 10


class Format3Committee:
    """A saved committee of version 1. Its arrays have dotted names, such as `learner.pooled.linear.weights`."""

    def __init__(self, arrays: State, context: Context) -> None:
        self._arrays = arrays
        self._context = context

    def vote(self, x: Matrix) -> Matrix:
        """Return the calibrated mean of the members' probabilities."""
        probabilities = np.stack([self._predict(x, scaling, form) for scaling, form in _MEMBERS])
        return sharpened(np.tensordot(self._arrays["vote.weights"], probabilities, 1), self._arrays["vote.power"])

    def novelty_scores(self, x: Matrix, voted: Matrix) -> Matrix:
        """Return the larger of each sample's distance and angle from the sources' samples, each over its limit."""
        return np.maximum(self._distance(x), self._angle(x))

    def _part(self, prefix: str) -> State:
        return {name.removeprefix(prefix): array for name, array in self._arrays.items() if name.startswith(prefix)}

    def _view(self, x: Matrix, scaling: str, form: str) -> Matrix:
        scaled = Scaler(**self._part(f"scaler.{scaling}."))(x)
        if form == "columns":
            return scaled
        return Projection(form == "rooted", **self._part(f"projection.{scaling}.{form}."))(scaled)

    def _predict(self, x: Matrix, scaling: str, form: str) -> Matrix:
        state = self._part(f"learner.{scaling}.{form}.")
        if form == "rooted":
            graph_ridge = GraphRidge(GraphRidge.Config(), self._context)
            graph_ridge.restore_state(state)
            return graph_ridge.predict_reduced(self._view(x, scaling, form))
        learner = (Logistic if form == "linear" else Forest)(MethodConfig(), self._context)
        learner.restore_state(state)
        return learner.predict(self._view(x, scaling, form))

    def _distance(self, x: Matrix) -> Matrix:
        kept = self._view(x, "pooled", "linear")
        centred = self._view(x, "pooled", "columns") - self._arrays["projection.pooled.linear.centre"]
        left_out = np.square(centred).sum(axis=1) - np.square(kept).sum(axis=1)
        points = np.column_stack([kept, np.sqrt(left_out.clip(min=0))])
        part = self._part("remoteness.")
        return np.asarray(_to_nearest(points, part["examples"]) / part["limit"])

    def _angle(self, x: Matrix) -> Matrix:
        part = self._part("bearing.")
        whitened = (self._view(x, "pooled", "rooted") - part["centre"]) @ part["whitening"]
        views = [unit_rows(view).astype(np.float32) for view in (self._view(x, "per-site", "linear"), whitened)]
        own = np.mean([_to_nearest(view, known) for view, known in zip(views, part["examples"], strict=True)], axis=0)
        neighbours = np.argsort(-np.hstack(views) @ part["nodes"].T, axis=1)[:, :_TARGET_NEIGHBOURS]
        return np.asarray((own + 2 * part["node_angles"][neighbours].mean(axis=1)) / 3 / part["limit"])


def _to_nearest(points: NDArray[np.floating], examples: NDArray[np.floating]) -> Matrix:
    """Return each point's mean distance to its nearest examples."""
    closeness = points @ examples.T - np.square(examples).sum(axis=1) / 2
    nearest = np.sort(closeness, axis=1)[:, -_SOURCE_NEIGHBOURS:].astype(np.float64)
    return np.asarray(np.sqrt((np.square(points).sum(axis=1, keepdims=True) - 2 * nearest).clip(min=0)).mean(axis=1))
