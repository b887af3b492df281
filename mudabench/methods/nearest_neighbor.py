"""The nearest-neighbour classifier, which TCA, GFK and SGF build on."""

from collections.abc import Sequence

import numpy as np

from mudabench.interface.base import Matrix, ShallowMethod, SourceFeatures
from mudabench.interface.registry import register


@register("nearest-neighbor")
class NearestNeighbor(ShallowMethod):
    """The class of the closest source sample. The subspace methods change only the space that this is measured in."""

    title = "1-NN"

    def embed(self, x: Matrix) -> Matrix:
        return x

    def fit(self, sources: Sequence[SourceFeatures], target: Matrix) -> None:
        self.neighbors = np.concatenate([self.embed(source.x) for source in sources])
        self.labels = np.concatenate([source.y for source in sources])

    def predict(self, x: Matrix) -> Matrix:
        from sklearn.metrics import pairwise_distances_argmin  # slow to import, and only these methods need it

        # scikit-learn works through the distances in blocks, so memory stays linear in the number of samples.
        nearest = pairwise_distances_argmin(self.embed(x), self.neighbors)
        one_hot: Matrix = np.eye(self.context.num_classes)[self.labels[nearest]]
        return one_hot


class ProjectedNeighbor(NearestNeighbor):
    """The nearest neighbour after a projection that is learnt from the sources and the target."""

    def fit_embedding(self, sources: Sequence[SourceFeatures], target: Matrix) -> None:
        """Learn the projection that `embed` applies. Subclasses override both."""
        raise NotImplementedError

    def fit(self, sources: Sequence[SourceFeatures], target: Matrix) -> None:
        self.fit_embedding(sources, target)
        super().fit(sources, target)
