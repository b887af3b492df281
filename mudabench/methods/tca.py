"""TCA, transfer component analysis, with a linear kernel."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from mudabench.interface.base import Matrix, MethodConfig, Search, SourceFeatures
from mudabench.interface.registry import register
from mudabench.methods.nearest_neighbor import ProjectedNeighbor
from mudabench.nn.grassmann import unit_rows


@register("tca")
class TCA(ProjectedNeighbor):
    """Project onto the directions that keep the most variance for the least gap between the domains' means."""

    title = "TCA"
    citation = "Pan et al., 2011. Domain Adaptation via Transfer Component Analysis"

    class Config(MethodConfig):
        components: Annotated[int, Search(15, 60, log=True)] = Field(default=30, ge=1, description="directions kept")
        mu: Annotated[float, Search(0.1, 10, log=True)] = Field(default=1.0, gt=0, description="the regulariser")

    def fit_embedding(self, sources: Sequence[SourceFeatures], target: Matrix) -> None:
        """Find the directions w with the largest ν in XᵀQX w = ν (XᵀLX + μI) w.

        X holds both domains' n rows, Q centres them, and L is the MMD matrix. L has rank one and Q only subtracts the
        mean, so neither n×n matrix is formed.
        """
        from scipy.linalg import qr  # slow to import

        source = unit_rows(sources[0].x)
        target = unit_rows(target)
        mean_difference = (source.mean(axis=0) - target.mean(axis=0)) / np.sqrt(1 / len(source) + 1 / len(target))
        rows = np.concatenate([source, target])
        rows -= rows.mean(axis=0)
        if rows.shape[1] <= len(rows):
            self.directions = self._solve(rows, mean_difference)
        else:
            # The difference of the means lies in the span of the rows, and so does every w with ν > 0. With fewer
            # rows than features, that span is the smaller space to solve in.
            basis, coordinates = qr(rows.T, mode="economic", overwrite_a=True)
            self.directions = basis @ self._solve(coordinates.T, mean_difference @ basis)

    def _solve(self, rows: Matrix, mean_difference: Matrix) -> Matrix:
        """Return the leading eigenvectors of the problem in `fit_embedding`, for centred rows."""
        from scipy.linalg import eigh

        width = rows.shape[1]
        largest = (max(0, width - self.config.components), width - 1)
        penalty = np.outer(mean_difference, mean_difference) + self.config.mu * np.eye(width)
        directions: Matrix = eigh(rows.T @ rows, penalty, subset_by_index=largest)[1]
        return directions

    def embed(self, x: Matrix) -> Matrix:
        return unit_rows(x @ self.directions)
