"""GFK, the geodesic flow kernel."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from mudabench.interface.base import Matrix, MethodConfig, Search, SourceFeatures
from mudabench.interface.registry import register
from mudabench.methods.nearest_neighbor import ProjectedNeighbor
from mudabench.nn.grassmann import Geodesic, principal_subspaces


def flow_kernel_root(path: Geodesic) -> Matrix:
    """Return a thin matrix R with R Rᵀ = ∫₀¹ Φ(t) Φ(t)ᵀ dt, where Φ is `path`. The integral has a closed form."""
    angles = path.angles
    # The terms are written with sinc, so that an angle of 0 needs no special case.
    even = np.sinc(2 * angles / np.pi) / 2
    odd = angles * np.sinc(angles / np.pi) ** 2 / 2
    middle = np.block([[np.diag(0.5 + even), np.diag(odd)], [np.diag(odd), np.diag(0.5 - even)]])
    values, vectors = np.linalg.eigh(middle)
    root: Matrix = np.hstack([path.start, path.normal]) @ (vectors * np.sqrt(values.clip(min=0)))
    return root


@register("gfk")
class GFK(ProjectedNeighbor):
    """Measure distance in all the subspaces on the way from the source's principal subspace to the target's."""

    title = "GFK"
    citation = "Gong et al., 2012. Geodesic Flow Kernel for Unsupervised Domain Adaptation"

    class Config(MethodConfig):
        dimensions: Annotated[int, Search(10, 40, log=True)] = Field(
            default=20, ge=1, description="of each domain's subspace"
        )

    def fit_embedding(self, sources: Sequence[SourceFeatures], target: Matrix) -> None:
        source_basis, target_basis = principal_subspaces([sources[0].x, target], self.config.dimensions)
        self.root = flow_kernel_root(Geodesic.between(source_basis, target_basis))

    def embed(self, x: Matrix) -> Matrix:
        return x @ self.root
