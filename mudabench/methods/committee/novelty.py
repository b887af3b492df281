"""Novelty scores, which find the samples that are like nothing in the sources.

There are two scores, and each is above 1 for an unfamiliar sample. `DistanceNovelty` finds a sample that lies far
outside the sources, even if most of the target does. `AngleNovelty` finds a sample that points away from all the
sources' samples, which is how a new class shows among hundreds of features.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray

from mudabench.interface.base import Matrix
from mudabench.methods.committee.views import (
    ClassMoments,
    FeatureMatrix,
    Positions,
    PreparedSources,
    ViewTransforms,
    evenly_spaced,
    fair_sample,
)
from mudabench.nn.grassmann import unit_rows

_EXAMPLES = 2500  # source samples that a model keeps, to measure from
_PROBES = 600  # examples that are measured themselves, to learn what is usual
_NODES = 1500  # target samples that a model keeps, to serve as neighbours
_SOURCE_NEIGHBOURS = 5
_TARGET_NEIGHBOURS = 10
_USUAL_SHARE = 0.98  # this share of a source's samples lies within the limit of distance
_NEAREST_SHARE = 0.15  # this share of the target's samples shows how far the site has shifted as a whole
_MEDIANS_IF_SHIFTED = 3  # the limit for a wholly shifted site, as a multiple of its median distance
_DEVIATIONS = 1.5  # the limit of angle, in median absolute deviations above the target's median
_TINY = 1e-3


@dataclass(frozen=True)
class DistanceNovelty:
    """A novelty score: the distance to the nearest source samples under the pooled scaling, over a limit."""

    examples: FeatureMatrix
    limit: Matrix

    @classmethod
    def fit(cls, prepared: PreparedSources, rows: Positions, transforms: ViewTransforms, target: FeatureMatrix) -> Self:
        """Keep the sources' `rows` as examples, and set the limit from their distances and the target's."""
        examples = _coordinates(transforms, prepared.x[rows])
        y = prepared.y[rows]
        sites = prepared.sites[rows]
        probes = evenly_spaced(len(y), _PROBES)
        within = _distances(examples[probes], examples, hidden=probes[:, None] == np.arange(len(y)))

        # Each source is also measured from the other sources alone, in the classes that they have too.
        shared = probes[[y[probe] in y[sites != sites[probe]] for probe in probes]]
        if len(shared) > len(probes) / 10:
            across = _distances(examples[shared], examples, hidden=sites[shared, None] == sites)
        else:
            across = within

        of_target = _distances(_coordinates(transforms, target), examples)
        extra = max(np.quantile(of_target, _NEAREST_SHARE) - np.quantile(across, _NEAREST_SHARE), 0)
        limit_by_sources = np.quantile(across, _USUAL_SHARE) + 2 * extra
        # Where whole sites shift, the sources say less about the limit, and the target's own median says more.
        shift = max(_shift(of_target, across), _shift(across, within))
        limit_by_target = shift * _MEDIANS_IF_SHIFTED * np.median(of_target)
        return cls(examples, np.array([max(limit_by_sources, limit_by_target, _TINY)]))

    def __call__(self, transforms: ViewTransforms, x: FeatureMatrix) -> Matrix:
        return _distances(_coordinates(transforms, x), self.examples) / self.limit


@dataclass(frozen=True)
class AngleNovelty:
    """A novelty score: the angle to the nearest source samples, averaged over two views, over a limit.

    A new class comes as a cluster, so the angles of a sample's neighbours in the target count too.
    """

    centre: Matrix
    whitening: Matrix
    examples: FeatureMatrix  # views × samples × directions
    nodes: FeatureMatrix  # target samples, with their views side by side
    node_angles: Matrix
    limit: Matrix

    @classmethod
    def fit(cls, prepared: PreparedSources, rows: Positions, transforms: ViewTransforms, target: FeatureMatrix) -> Self:
        """Keep the sources' `rows` as examples, and set the limit from their angles and the target's."""
        rooted = prepared.rows["pooled", "rooted"][rows]
        y = prepared.y[rows]
        means = ClassMoments.of(rooted, y, prepared.classes).means
        centre = means[np.unique(y)].mean(axis=0)
        # Whitening makes the directions in which a class varies anyway count for less.
        variances, axes = np.linalg.eigh((rooted - means[y]).T @ (rooted - means[y]) / len(y))
        whitening = axes / np.sqrt(variances + max(variances.mean(), 1e-12))
        examples = _stack_unit_rows(prepared.rows["per-site", "linear"][rows], (rooted - centre) @ whitening)
        probes = evenly_spaced(len(y), _PROBES)
        source_angles = _angles(examples[:, probes], examples, hidden=probes[:, None] == np.arange(len(y)))

        target = target[evenly_spaced(len(target), _NODES)]
        nodes = _directions(transforms, target, centre, whitening)
        unscaled = cls(centre, whitening, examples, np.hstack(list(nodes)), _angles(nodes, examples), np.ones(1))
        target_angles = unscaled(transforms, target)
        median = np.median(target_angles)
        limit_by_target = median + _DEVIATIONS * np.median(np.abs(target_angles - median))
        limit_by_sources = np.quantile(source_angles, 0.9)
        return replace(unscaled, limit=np.array([max(limit_by_target, limit_by_sources, _TINY)]))

    def __call__(self, transforms: ViewTransforms, x: FeatureMatrix) -> Matrix:
        directions = _directions(transforms, x, self.centre, self.whitening)
        cosines = torch.from_numpy(np.hstack(list(directions)) @ self.nodes.T)
        nearest = cosines.topk(min(_TARGET_NEIGHBOURS, len(self.nodes))).indices.numpy()
        own = _angles(directions, self.examples)
        of_neighbours = self.node_angles[nearest].mean(axis=1)
        return np.asarray((own + 2 * of_neighbours) / 3 / self.limit)


def example_rows(prepared: PreparedSources) -> Positions:
    """Choose the source rows that the novelty scores measure from. A saved model holds them."""
    return fair_sample(prepared.y, prepared.sites, max(_EXAMPLES, 20 * prepared.classes))


def _shift(distances: Matrix, usual: Matrix) -> float:
    """Return how far a set of distances has shifted from the usual ones, from 0 to 1.

    It is 0 if the shortest are as short as usual, and 1 if they are as long as the longest usual ones.
    """
    low, high = np.quantile(usual, [_NEAREST_SHARE, _USUAL_SHARE])
    return float(np.clip((np.quantile(distances, _NEAREST_SHARE) - low) / max(high - low, _TINY), 0, 1))


def _coordinates(transforms: ViewTransforms, x: FeatureMatrix) -> FeatureMatrix:
    """Return each row's principal components, and in one more column the length of what they leave out."""
    scaled = transforms.scalers["pooled"](x)
    projection = transforms.projections["pooled", "linear"]
    kept = projection(scaled)
    left_out = np.square(scaled - projection.centre, dtype=np.float64).sum(axis=1) - np.square(kept).sum(axis=1)
    return np.column_stack([kept, np.sqrt(left_out.clip(min=0))])


def _directions(transforms: ViewTransforms, x: FeatureMatrix, centre: Matrix, whitening: Matrix) -> FeatureMatrix:
    """Return each row's unit vector in the two views, as views × samples × directions."""
    whitened = (transforms(x, ("pooled", "rooted")) - centre) @ whitening
    return _stack_unit_rows(transforms(x, ("per-site", "linear")), whitened)


def _stack_unit_rows(*views: Matrix) -> FeatureMatrix:
    return np.stack([unit_rows(view) for view in views], dtype=np.float32)


def _angles(directions: FeatureMatrix, examples: FeatureMatrix, hidden: NDArray[np.bool_] | None = None) -> Matrix:
    """Return each sample's angle to its nearest examples, as the length of the chord, averaged over the views."""
    by_view = [_distances(points, known, hidden) for points, known in zip(directions, examples, strict=True)]
    return np.asarray(np.mean(by_view, axis=0))


def _distances(points: FeatureMatrix, examples: FeatureMatrix, hidden: NDArray[np.bool_] | None = None) -> Matrix:
    """Return each point's mean distance to its nearest examples. `hidden` marks the pairs to ignore."""
    closeness = points @ examples.T - np.square(examples).sum(axis=1) / 2
    if hidden is not None:
        closeness[hidden] = -np.inf
    nearest = torch.from_numpy(closeness).topk(min(_SOURCE_NEIGHBOURS, len(examples))).values.double().numpy()
    lengths = np.sqrt((np.square(points).sum(axis=1, keepdims=True) - 2 * nearest).clip(min=0))
    return np.asarray(np.ma.masked_invalid(lengths).mean(axis=1).filled(0))
