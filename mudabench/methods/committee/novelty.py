"""Telling the samples that are like nothing in the sources.

There are two tests. One finds a sample far outside the sources, even if most of the target is. The other finds a sample
that points away from all of them, which is how a new class shows among hundreds of features.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from mudabench.interface.base import Matrix
from mudabench.methods.committee.views import ClassMoments, FeatureMatrix, Lenses, Stage, fair_sample, spaced
from mudabench.methods.graph_ridge import Labels
from mudabench.nn.grassmann import unit_rows

_EXAMPLES = 2500
_PROBES = 600
_NODES = 1500
_SOURCE_NEIGHBOURS = 5
_TARGET_NEIGHBOURS = 10
_USUAL_SHARE = 0.98  # of a source's samples, which lie within the limit of distance
_NEAREST_SHARE = 0.15  # of the target's samples, which show how far the site has moved as a whole
_MEDIANS_IF_MOVED = 3
_TINY = 1e-3
_DEVIATIONS = 1.5  # median absolute deviations above the target's median angle


@dataclass(frozen=True)
class Remoteness:
    """Distance to the nearest source samples, under the pooled scaling."""

    examples: FeatureMatrix
    limit: Matrix

    @classmethod
    def fitted(cls, stage: Stage, rows: Labels, lenses: Lenses, x: FeatureMatrix) -> Self:
        examples, y, sites = _position(lenses, stage.x[rows]), stage.y[rows], stage.sites[rows]
        probes = spaced(len(y), _PROBES)
        within = across = _distances(examples[probes], examples, hidden=probes[:, None] == np.arange(len(y)))
        # Each source is also measured from the others, in the classes that they have.
        shared = probes[[y[probe] in y[sites != sites[probe]] for probe in probes]]
        if len(shared) > len(probes) / 10:
            across = _distances(examples[shared], examples, hidden=sites[shared, None] == sites)
        target = _distances(_position(lenses, x), examples)
        further = max(np.quantile(target, _NEAREST_SHARE) - np.quantile(across, _NEAREST_SHARE), 0)
        # Where whole sites move, the sources say less of the limit, and the target's own median says more.
        moved = max(_moved(target, across), _moved(across, within))
        limit = max(np.quantile(across, _USUAL_SHARE) + 2 * further, moved * _MEDIANS_IF_MOVED * np.median(target))
        return cls(examples, np.array([max(limit, _TINY)]))

    def __call__(self, lenses: Lenses, x: FeatureMatrix) -> Matrix:
        return _distances(_position(lenses, x), self.examples) / self.limit


@dataclass(frozen=True)
class Bearing:
    """Angle to the nearest source samples, in two views. A new class comes as a cluster, so neighbours have a say."""

    centre: Matrix
    whitening: Matrix
    examples: FeatureMatrix  # views × samples × directions
    nodes: FeatureMatrix  # target samples, with their views side by side
    node_angles: Matrix
    limit: Matrix

    @classmethod
    def fitted(cls, stage: Stage, rows: Labels, lenses: Lenses, x: FeatureMatrix) -> Self:
        rooted, y = stage.rows["pooled", "rooted"][rows], stage.y[rows]
        means = ClassMoments.of(rooted, y, stage.classes).means
        variances, axes = np.linalg.eigh((rooted - means[y]).T @ (rooted - means[y]) / len(y))
        # Directions in which a class varies anyway count for less.
        centre, whitening = means[np.unique(y)].mean(axis=0), axes / np.sqrt(variances + max(variances.mean(), 1e-12))
        examples = _directions(stage.rows["per-site", "linear"][rows], (rooted - centre) @ whitening)
        probes = spaced(len(y), _PROBES)
        usual = _angles(examples[:, probes], examples, hidden=probes[:, None] == np.arange(len(y)))

        x = x[spaced(len(x), _NODES)]
        nodes = _bearings(lenses, x, centre, whitening)
        unscaled = cls(centre, whitening, examples, np.hstack(list(nodes)), _angles(nodes, examples), np.ones(1))
        angles = unscaled(lenses, x)
        middle = np.median(angles)
        limit = max(middle + _DEVIATIONS * np.median(np.abs(angles - middle)), np.quantile(usual, 0.9), _TINY)
        return cls(**vars(unscaled) | {"limit": np.array([limit])})

    def __call__(self, lenses: Lenses, x: FeatureMatrix) -> Matrix:
        bearings = _bearings(lenses, x, self.centre, self.whitening)
        cosines = torch.from_numpy(np.hstack(list(bearings)) @ self.nodes.T)
        nearest = cosines.topk(min(_TARGET_NEIGHBOURS, len(self.nodes))).indices.numpy()
        own, neighbours = _angles(bearings, self.examples), self.node_angles[nearest].mean(axis=1)
        return np.asarray((own + 2 * neighbours) / 3 / self.limit)


def example_rows(stage: Stage, rows: Labels) -> Labels:
    """Those of `rows` that a saved model keeps to measure from."""
    return rows[fair_sample(stage.y[rows], stage.sites[rows], max(_EXAMPLES, 20 * stage.classes))]


def _moved(distances: Matrix, usual: Matrix) -> float:
    """0 if the shortest of the distances are as short as usual, and 1 if they are as long as the longest usual ones."""
    low, high = np.quantile(usual, [_NEAREST_SHARE, _USUAL_SHARE])
    return float(np.clip((np.quantile(distances, _NEAREST_SHARE) - low) / max(high - low, _TINY), 0, 1))


def _position(lenses: Lenses, x: FeatureMatrix) -> FeatureMatrix:
    """The principal directions, and as one more the length of what they leave out."""
    scaled, projection = lenses.scalers["pooled"](x), lenses.projections["pooled", "linear"]
    kept = projection(scaled)
    left_out = np.square(scaled - projection.centre, dtype=np.float64).sum(axis=1) - np.square(kept).sum(axis=1)
    return np.column_stack([kept, np.sqrt(left_out.clip(min=0))])


def _bearings(lenses: Lenses, x: FeatureMatrix, centre: Matrix, whitening: Matrix) -> FeatureMatrix:
    return _directions(lenses(x, ("per-site", "linear")), (lenses(x, ("pooled", "rooted")) - centre) @ whitening)


def _directions(*views: Matrix) -> FeatureMatrix:
    return np.stack([unit_rows(view) for view in views], dtype=np.float32)


def _angles(bearings: FeatureMatrix, examples: FeatureMatrix, hidden: NDArray[np.bool_] | None = None) -> Matrix:
    """As the lengths of chords."""
    return np.asarray(np.mean([_distances(*view, hidden) for view in zip(bearings, examples, strict=True)], axis=0))


def _distances(points: FeatureMatrix, examples: FeatureMatrix, hidden: NDArray[np.bool_] | None = None) -> Matrix:
    """Each point's mean distance to its nearest examples, but for those that are hidden from it."""
    closeness = points @ examples.T - np.square(examples).sum(axis=1) / 2
    if hidden is not None:
        closeness[hidden] = -np.inf
    nearest = torch.from_numpy(closeness).topk(min(_SOURCE_NEIGHBOURS, len(examples))).values.double().numpy()
    lengths = np.sqrt((np.square(points).sum(axis=1, keepdims=True) - 2 * nearest).clip(min=0))
    return np.asarray(np.ma.masked_invalid(lengths).mean(axis=1).filled(0))
