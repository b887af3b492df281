"""Shallow methods that compute their own features from the images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from mudabench.interface.base import Matrix, ShallowMethod


@dataclass(frozen=True, kw_only=True)
class SourceImages:
    read: Callable[[NDArray[np.int64]], Matrix]  # some rows, since a whole domain's pixels may not fit in memory
    y: NDArray[np.int64]


class PixelMethod(ShallowMethod):
    """Whatever backbone the command names, a row is an image of shape (3, side, side), flattened."""

    photograph_side: ClassVar[int]  # unless the recipe sets another

    def fit_images(self, sources: Sequence[SourceImages]) -> None:
        """In place of `fit`."""
        raise NotImplementedError("define fit_images(self, sources)")
