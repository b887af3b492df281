"""SGF, sampling geodesic flow."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from mudabench.interface.base import Matrix, Search, SourceFeatures
from mudabench.interface.registry import register
from mudabench.methods.gfk import GFK
from mudabench.methods.nearest_neighbor import ProjectedNeighbor
from mudabench.nn.grassmann import Geodesic, karcher_mean, principal_subspaces


@register("sgf")
class SGF(ProjectedNeighbor):
    """Project onto a few subspaces between the sources' and the target's, then reduce by partial least squares."""

    title = "SGF"
    citation = "Gopalan et al., 2011. Domain Adaptation for Object Recognition: An Unsupervised Approach"
    protocols = ("single-best", "source-combine", "multi-source")

    class Config(GFK.Config):
        samples: int = Field(default=10, ge=2, description="subspaces along the geodesic, with both ends")
        components: Annotated[int, Search(15, 60, log=True)] = Field(
            default=30, ge=1, description="kept by partial least squares"
        )

    def fit_embedding(self, sources: Sequence[SourceFeatures], target: Matrix) -> None:
        from sklearn.cross_decomposition import PLSRegression  # slow to import

        *starts, end = principal_subspaces([*(source.x for source in sources), target], self.config.dimensions)
        path = Geodesic.between(karcher_mean(starts), end)
        bases = np.hstack([path.at(t) for t in np.linspace(0, 1, self.config.samples)])

        projected = np.concatenate([source.x @ bases for source in sources])
        labels = np.concatenate([source.y for source in sources])
        one_hot = np.eye(self.context.num_classes)[labels]
        # All the subspaces lie in the span of the two ends, so the rank is far below the number of columns.
        rank = int(np.linalg.matrix_rank(projected - projected.mean(axis=0)))
        components = max(1, min(self.config.components, rank))
        regression = PLSRegression(components, scale=False).fit(projected, one_hot)
        self.directions = bases @ regression.x_rotations_

    def embed(self, x: Matrix) -> Matrix:
        embedded: Matrix = x @ self.directions
        return embedded
