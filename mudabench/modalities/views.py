"""The base class of views, which turn stored rows into a network's input and augment them."""

from abc import ABC, abstractmethod

import numpy as np
from torch import Tensor


class View(ABC):
    """The plain, augmented and strongly augmented forms of a batch.

    A training batch is given as `rows[index]`, so that a view can select and crop rows without copying them first.
    """

    augments = False  # Whether training batches come from `augmented`, and not from `plain`.

    @abstractmethod
    def plain(self, rows: Tensor) -> Tensor:
        """Return the rows as a network takes them, with nothing random."""

    @abstractmethod
    def strong(self, rows: Tensor, index: Tensor, random: np.random.Generator) -> Tensor:
        """Return the batch under strong augmentation, for methods such as FixMatch."""

    def draw_augmentations(self, random: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        """Draw the random choices of `augmented` for (batches, batch size) samples. It is called only if `augments`."""
        raise NotImplementedError

    def augmented(self, rows: Tensor, index: Tensor, drawn: Tensor) -> Tensor:
        """Return the batch under the choices that were drawn for it. It is called only if `augments`."""
        raise NotImplementedError

    def laid_out(self, x: Tensor) -> Tensor:
        """Return a network's input in the memory layout that this view gives it."""
        return x
