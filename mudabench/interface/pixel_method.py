"""Shallow methods that compute their own features from the images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from mudabench.interface.base import Matrix, ShallowMethod


@dataclass(frozen=True, kw_only=True)
class SourceImages:
    read: Callable[[NDArray[np.int64]], Matrix]  # reads some rows, since a whole domain may not fit in memory
    y: NDArray[np.int64]


class PixelMethod(ShallowMethod):
    """A shallow method whose rows are flattened images of shape (3, side, side), whatever backbone is named."""

    photograph_side: ClassVar[int]  # the side that photographs are resized to, unless the recipe sets another

    def fit_images(self, sources: Sequence[SourceImages]) -> None:
        """Learn from the sources' images. It is called in place of `fit`."""
        raise NotImplementedError("define fit_images(self, sources)")
