"""The ways in which the committee's members see the features: three scalings, each also in a few directions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from mudabench.interface.base import Matrix, SourceFeatures
from mudabench.methods.graph_ridge import Labels
from mudabench.nn.grassmann import unit_rows

FeatureMatrix = NDArray[Any]
ScalingKind = Literal["pooled", "per-site", "unscaled"]
Form = Literal["columns", "linear", "rooted"]
FeatureView = tuple[ScalingKind, Form]

MEMBERS: dict[FeatureView, str] = {
    ("pooled", "linear"): "logistic regression, pooled scaling",
    ("pooled", "columns"): "extra trees, pooled scaling",
    ("pooled", "rooted"): "graph-ridge, pooled scaling",
    ("unscaled", "rooted"): "graph-ridge, values as they are",
    ("per-site", "linear"): "logistic regression, per-site scaling",
    ("per-site", "columns"): "extra trees, per-site scaling",
    ("per-site", "rooted"): "graph-ridge, per-site scaling",
}
UNADAPTED = 0  # the position of the member that stands for not adapting

_DIRECTIONS = 128
_ROWS_FOR_DIRECTIONS = 3000
_ALIGNING_ROUNDS = 5


@dataclass(frozen=True)
class Scaler:
    centre: Matrix
    spread: Matrix

    @classmethod
    def standard(cls, x: FeatureMatrix, fallback: Matrix | float = np.inf) -> Self:
        """A constant column has no spread of its own, and takes `fallback`."""
        centre, spread = x.mean(axis=0, dtype=np.float64), x.std(axis=0, dtype=np.float64)
        return cls(centre, np.where(spread > 1e-6 * np.abs(centre), spread, fallback))

    def __call__(self, x: FeatureMatrix) -> FeatureMatrix:
        return np.asarray((x - self.centre.astype(x.dtype)) / self.spread.astype(x.dtype))


@dataclass(frozen=True)
class ClassMoments:
    """Each class's mean and mean square in each column, which give those of any mix of the classes."""

    means: Matrix
    squares: Matrix

    @classmethod
    def of(cls, x: FeatureMatrix, y: Labels, classes: int) -> Self:
        shares = (np.eye(classes)[y] / np.bincount(y, minlength=classes).clip(1)).T.astype(x.dtype)
        return cls((shares @ x).astype(np.float64), (shares @ np.square(x)).astype(np.float64))

    def standardised(self, mix: Matrix) -> Self:
        """After a scaling that gives this mix a mean of 0 and a spread of 1."""
        mean = mix @ self.means
        variance = (mix @ self.squares - mean**2).clip(min=1e-4)
        squares = self.squares - 2 * mean * self.means + mean**2
        return type(self)((self.means - mean) / np.sqrt(variance), squares / variance)

    def matched(self, own: Scaler, mix: Matrix) -> Scaler:
        """Give a site the mean and spread that its class mix should have, so that the mix is not scaled away."""
        mean = mix @ self.means
        spread = own.spread / np.sqrt((mix @ self.squares - mean**2).clip(min=1e-4))
        return Scaler(own.centre - mean * np.where(np.isfinite(spread), spread, 0), spread)


@dataclass(frozen=True)
class Projection:
    centre: FeatureMatrix
    directions: FeatureMatrix  # empty if the features are few enough already

    @classmethod
    def principal(cls, x: FeatureMatrix, count: int) -> Self:
        from sklearn.utils.extmath import randomized_svd  # slow to import

        centre = x.mean(axis=0)
        if x.shape[1] <= count:
            return cls(centre, np.empty((x.shape[1], 0), x.dtype))
        directions = randomized_svd(x - centre, min(count, len(x)), n_iter=2, random_state=0)[2]
        return cls(centre, np.ascontiguousarray(directions.T))

    def __call__(self, x: FeatureMatrix) -> Matrix:
        centred = x - self.centre
        return np.asarray(centred @ self.directions if self.directions.size else centred, np.float64)


def _shaped(x: FeatureMatrix, form: Form) -> FeatureMatrix:
    """`rooted` is graph-ridge's first step."""
    return unit_rows(np.sign(x) * np.sqrt(np.abs(x))).astype(x.dtype, copy=False) if form == "rooted" else x


@dataclass(frozen=True)
class Lenses:
    """What turns one site's rows into each member's input."""

    scalers: dict[ScalingKind, Scaler]
    projections: dict[FeatureView, Projection]

    def __call__(self, x: FeatureMatrix, view: FeatureView) -> FeatureMatrix:
        return _seen(self.scalers[view[0]](x), view, self.projections)


def _seen(scaled: FeatureMatrix, view: FeatureView, projections: dict[FeatureView, Projection]) -> FeatureMatrix:
    return scaled if view[1] == "columns" else projections[view](_shaped(scaled, view[1]))


def class_mix(y: Labels, classes: int) -> Matrix:
    return np.bincount(y, minlength=classes) / len(y)


class Stage:
    """The sources' rows in every view. It is made once, and shared by all rehearsals and the final fit."""

    def __init__(
        self, sources: Mapping[int, SourceFeatures], target: FeatureMatrix, classes: int, trusted: int
    ) -> None:
        self.classes, self.trusted = classes, trusted
        self.x = np.concatenate([source.x for source in sources.values()], dtype=np.float32)
        self.y = np.concatenate([source.y for source in sources.values()])
        self.sites = np.repeat(list(sources), [len(source.y) for source in sources.values()])
        self.pooled = Scaler.standard(self.x)
        self.unscaled = Scaler(np.zeros(self.x.shape[1]), np.ones(self.x.shape[1]))
        pooled = self.pooled(self.x)
        self.scaled = {"pooled": pooled, "unscaled": self.x, "per-site": self._aligned(pooled, target)}

        # The target has a say in the directions, so that those in which only it varies are kept.
        target = target[spaced(len(target), _ROWS_FOR_DIRECTIONS // 3)]
        scaled_target = {"pooled": self.pooled(target), "unscaled": target, "per-site": self.own(target)(target)}
        some = spaced(len(self.x), _ROWS_FOR_DIRECTIONS - len(target))
        self.projections: dict[FeatureView, Projection] = {
            (scaling, form): Projection.principal(
                _shaped(np.concatenate([self.scaled[scaling][some], scaled_target[scaling]]), form),
                max(_DIRECTIONS, 2 * classes),
            )
            for scaling, form in MEMBERS
            if form != "columns"
        }
        self.rows = {view: _seen(self.scaled[view[0]], view, self.projections) for view in MEMBERS}

    def own(self, x: FeatureMatrix) -> Scaler:
        """A site's own mean and spread. A column that the sources hold constant stays 0."""
        own = Scaler.standard(x, self.pooled.spread)
        return Scaler(own.centre, np.where(np.isfinite(self.pooled.spread), own.spread, np.inf))

    def _aligned(self, start: FeatureMatrix, target: FeatureMatrix) -> FeatureMatrix:
        """Scale each source by itself. The classes' moments and the scalings depend on each other, so take turns."""
        sites, pooled_mix = [], class_mix(self.y, self.classes)
        for site in np.unique(self.sites):
            rows = self.sites == site
            if site == self.trusted:  # a few of the target's rows, which tell its class mix only roughly
                counts = np.bincount(self.y[rows], minlength=self.classes) + 5 * pooled_mix
                sites.append((rows, self.own(target), counts / counts.sum()))
            else:
                sites.append((rows, self.own(self.x[rows]), class_mix(self.y[rows], self.classes)))
        aligned = start.copy()
        for _ in range(_ALIGNING_ROUNDS):
            moments = ClassMoments.of(aligned, self.y, self.classes).standardised(pooled_mix)
            for rows, own, mix in sites:
                aligned[rows] = moments.matched(own, mix)(self.x[rows])
        return aligned


def spaced(size: int, most: int) -> Labels:
    return np.linspace(0, size - 1, min(size, most)).astype(np.int64)


def fair_sample(y: Labels, sites: Labels, most: int) -> Labels:
    """About `most` rows, in order. The largest sites give up theirs first, and no class of a site is lost."""
    sizes = np.bincount(sites)
    quota = np.searchsorted([np.minimum(sizes, each).sum() for each in range(1, most + 1)], most) + 1
    kept = []
    for site, label in np.unique(np.column_stack([sites, y]), axis=0):
        rows = np.flatnonzero((sites == site) & (y == label))
        kept.append(np.random.permutation(rows)[: int(np.ceil(len(rows) * quota / sizes[site]))])
    return np.sort(np.concatenate(kept))
