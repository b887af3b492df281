"""Shallow methods that also tell which samples are unfamiliar."""

import numpy as np
from numpy.typing import NDArray

from mudabench.interface.base import Matrix, ShallowMethod


class NoveltyMethod(ShallowMethod):
    """A shallow method with a novelty score. Its runs and its saved model give the column `unfamiliar`."""

    def novelty_scores(self, x: Matrix) -> NDArray[np.float64]:
        """Return each sample's novelty score, which is above 1 if the sample is like nothing in the sources."""
        raise NotImplementedError("define novelty_scores(self, x)")
