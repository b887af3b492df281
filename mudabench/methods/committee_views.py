"""The ways in which the committee's members see the features: three scalings, each also in a few directions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from mudabench.interface.base import Matrix, SourceFeatures
from mudabench.methods.graph_ridge import Labels
from mudabench.nn.grassmann import unit_rows

Rows = NDArray[Any]
Scaling = Literal["pooled", "per-site", "unscaled"]
Form = Literal["columns", "linear", "rooted"]
View = tuple[Scaling, Form]

_DIRECTIONS = 128
_ROWS_FOR_DIRECTIONS = 3000
_ALIGNING_ROUNDS = 5


@dataclass(frozen=True)
class Scaler:
    centre: Matrix
    spread: Matrix

    @classmethod
    def standard(cls, x: Rows, fallback: Matrix | float = np.inf) -> Self:
        """A constant column has no spread of its own, and takes `fallback`."""
        centre, spread = x.mean(axis=0, dtype=np.float64), x.std(axis=0, dtype=np.float64)
        return cls(centre, np.where(spread > 1e-6 * np.abs(centre), spread, fallback))

    def __call__(self, x: Rows) -> Rows:
        return np.asarray((x - self.centre.astype(x.dtype)) / self.spread.astype(x.dtype))


@dataclass(frozen=True)
class ClassMoments:
    """Each class's mean and mean square in each column, which give those of any mix of the classes."""

    means: Matrix
    squares: Matrix

    @classmethod
    def of(cls, x: Rows, y: Labels, classes: int) -> Self:
        shares = (np.eye(classes)[y] / np.bincount(y, minlength=classes).clip(1)).T.astype(x.dtype)
        return cls((shares @ x).astype(np.float64), (shares @ np.square(x)).astype(np.float64))

    def matched(self, own: Scaler, mix: Matrix) -> Scaler:
        """Give a site the mean and spread that its class mix should have, so that the mix is not scaled away."""
        mean = mix @ self.means
        spread = own.spread / np.sqrt((mix @ self.squares - mean**2).clip(min=1e-4))
        return Scaler(own.centre - mean * np.where(np.isfinite(spread), spread, 0), spread)


@dataclass(frozen=True)
class Projection:
    centre: Rows
    directions: Rows  # empty if the features are few enough already

    @classmethod
    def principal(cls, x: Rows, count: int) -> Self:
        from sklearn.utils.extmath import randomized_svd  # slow to import

        centre = x.mean(axis=0)
        if x.shape[1] <= count:
            return cls(centre, np.empty((x.shape[1], 0), x.dtype))
        directions = randomized_svd(x - centre, min(count, len(x)), n_iter=2, random_state=0)[2]
        return cls(centre, np.ascontiguousarray(directions.T))

    def __call__(self, x: Rows) -> Matrix:
        centred = x - self.centre
        return np.asarray(centred @ self.directions if self.directions.size else centred, np.float64)


def shaped(x: Rows, form: Form) -> Rows:
    """`rooted` is graph-ridge's first step."""
    return unit_rows(np.sign(x) * np.sqrt(np.abs(x))).astype(x.dtype, copy=False) if form == "rooted" else x


def seen(x: Rows, view: View, projections: dict[View, Projection]) -> Rows:
    """Scaled rows, as a member with this view takes them."""
    return x if view[1] == "columns" else projections[view](shaped(x, view[1]))


def class_mix(y: Labels, classes: int) -> Matrix:
    return np.bincount(y, minlength=classes) / len(y)


class Stage:
    """The sources' rows in every view. It is made once, and shared by all rehearsals and the final fit."""

    def __init__(
        self, sources: Sequence[SourceFeatures], target: Rows, views: Sequence[View], classes: int, trusted: int
    ) -> None:
        self.classes, self.trusted = classes, trusted
        self.x = np.concatenate([source.x for source in sources], dtype=np.float32)
        self.y = np.concatenate([source.y for source in sources])
        self.sites = np.repeat(np.arange(len(sources)), [len(source.y) for source in sources])
        self.pooled = Scaler.standard(self.x)
        self.unscaled = Scaler(np.zeros(self.x.shape[1]), np.ones(self.x.shape[1]))
        scaled = {"pooled": self.pooled(self.x), "unscaled": self.x}
        scaled["per-site"] = self._aligned(scaled["pooled"])
        target = target[_spaced(len(target), _ROWS_FOR_DIRECTIONS // 3)]
        scaled_target = {"pooled": self.pooled(target), "unscaled": target, "per-site": self.own(target)(target)}
        some = _spaced(len(self.x), _ROWS_FOR_DIRECTIONS - len(target))
        self.projections = {
            (scaling, form): Projection.principal(
                shaped(np.concatenate([scaled[scaling][some], scaled_target[scaling]]), form),
                max(_DIRECTIONS, 2 * classes),
            )
            for scaling, form in views
            if form != "columns"
        }
        self.rows = {view: seen(scaled[view[0]], view, self.projections) for view in views}

    def own(self, x: Rows) -> Scaler:
        """A site's own mean and spread. A column that the sources hold constant stays 0."""
        own = Scaler.standard(x, self.pooled.spread)
        return Scaler(own.centre, np.where(np.isfinite(self.pooled.spread), own.spread, np.inf))

    def _aligned(self, start: Rows) -> Rows:
        """Scale each source by itself. The classes' moments and the scalings depend on each other, so take turns."""
        members = [self.sites == site for site in range(self.sites.max() + 1)]
        owns = [self.own(self.x[rows]) for rows in members]
        aligned = start.copy()
        for _ in range(_ALIGNING_ROUNDS):
            moments = ClassMoments.of(Scaler.standard(aligned)(aligned), self.y, self.classes)
            for rows, own in zip(members, owns, strict=True):
                aligned[rows] = moments.matched(own, class_mix(self.y[rows], self.classes))(self.x[rows])
        return aligned


def _spaced(size: int, most: int) -> Labels:
    return np.linspace(0, size - 1, min(size, most)).astype(np.int64)
