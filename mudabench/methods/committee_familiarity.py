"""Telling the samples that are like nothing in the sources."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mudabench.interface.base import Matrix
from mudabench.methods.committee_panel import Hearing, Members
from mudabench.methods.committee_views import Rows, Stage, View, seen
from mudabench.methods.graph_ridge import Labels

_VIEW: View = ("per-site", "rooted")
_NEIGHBOURS = 5


@dataclass(frozen=True)
class Familiarity:
    examples: Matrix
    limit: Matrix

    @classmethod
    def fitted(cls, stage: Stage, rows: Labels, hearing: Hearing) -> Self:
        unscaled = cls(stage.rows[_VIEW][rows], np.ones(1))
        distances = unscaled.strangeness(hearing.members, hearing.x)
        low, middle = np.quantile(distances, [0.25, 0.5])
        return cls(unscaled.examples, np.array([max(middle + 3 * (middle - low), 1e-9)]))

    def strangeness(self, members: Members, x: Rows) -> Matrix:
        z = seen(members.scalers[_VIEW[0]](x), _VIEW, members.projections)
        squares = (z**2).sum(axis=1)[:, None] - 2 * z @ self.examples.T + (self.examples**2).sum(axis=1)
        count = min(_NEIGHBOURS, len(self.examples))
        return np.asarray(np.sqrt(np.partition(squares, count - 1)[:, :count].clip(min=0)).mean(axis=1) / self.limit)
