"""Endless shuffled batches from a pool."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mudabench.modalities.pools import Pool, upload
from mudabench.modalities.views import View

_BATCHES_PER_BLOCK = 256


class Stream:
    """A source of training batches, which reshuffles each epoch and drops the epoch's last partial batch.

    A pool that is smaller than a batch comes whole each time. Batch number `drawn` depends only on the seed and
    `balanced_by`, so a checkpoint needs no more. Indices and augmentations are drawn for a block of epochs at once,
    which leaves a step nothing to send to the device.
    """

    def __init__(
        self,
        pool: Pool,
        labels: Tensor | None,
        view: View | None,
        *,
        batch_size: int,
        seed: int,
        order: NDArray[np.int64] | None = None,
    ) -> None:
        """Shuffling starts from `order`, or else from the pool's own order."""
        self.drawn = 0
        self.batch_size = min(batch_size, len(pool))
        self.balanced_by: NDArray[Any] | None = None
        self.balanced_in = 0  # The epoch in which `balance` was last called.
        self._pool = pool
        self._labels = labels
        self._view = view
        self._seed = seed
        self._order = np.arange(len(pool)) if order is None else order
        self._per_epoch = len(pool) // self.batch_size
        self._epochs_per_block = math.ceil(_BATCHES_PER_BLOCK / self._per_epoch)
        self._block = -1

    @property
    def epoch(self) -> int:
        return self.drawn // self._per_epoch

    def balance(self, classes: NDArray[Any]) -> None:
        """Draw with replacement from now on, so that each class that some row has comes as often as any other."""
        self.balanced_by = classes
        self.balanced_in = self.epoch
        self._block = -1

    def draw(self) -> tuple[Tensor, Tensor]:
        """Return the next inputs, with their labels or, if the pool has none, their positions in it."""
        block, batch = divmod(self.drawn, self._per_epoch * self._epochs_per_block)
        if block != self._block:
            self._plan(block)
        self.drawn += 1

        if self._view is None:
            x = self._rows(batch)
        elif self._view.augments:
            x = self._view.augmented(*self._rows_and_index(batch), self._augmentations[batch])
        else:
            x = self._view.plain(self._rows(batch))
        return x, self._labels_or_index[batch]

    def strong_view(self) -> Tensor:
        """Return the samples that were last drawn, strongly augmented."""
        assert self._view is not None
        batch = (self.drawn - 1) % len(self._index)
        random = np.random.default_rng([self._seed, self.drawn, 1])
        return self._view.strong(*self._rows_and_index(batch), random)

    def _rows(self, batch: int) -> Tensor:
        rows = self._pool.resident
        return self._pool.fetch(self._host_index[batch]) if rows is None else rows.index_select(0, self._index[batch])

    def _rows_and_index(self, batch: int) -> tuple[Tensor, Tensor]:
        """Return rows that hold the batch, and its positions in them. Resident rows are not copied."""
        if self._pool.resident is None:
            return self._rows(batch), torch.arange(self.batch_size, device=self._pool.device)
        return self._pool.resident, self._index[batch]

    def _plan(self, block: int) -> None:
        """Draw the rows and the augmentations of every batch in a block."""
        random = np.random.default_rng([self._seed, block])
        used = self._per_epoch * self.batch_size
        if self.balanced_by is None:
            epochs = [random.permutation(len(self._pool))[:used] for _ in range(self._epochs_per_block)]
        else:
            weights = 1 / np.bincount(self.balanced_by)[self.balanced_by[self._order]]
            epochs = [random.choice(len(weights), used * self._epochs_per_block, p=weights / weights.sum())]
        self._block = block
        self._host_index = self._order[np.concatenate(epochs)].reshape(-1, self.batch_size)
        self._index = upload(self._host_index, self._pool.device)
        self._labels_or_index = self._index if self._labels is None else self._labels[self._index]
        if self._view is not None and self._view.augments:
            self._augmentations = self._view.draw_augmentations(random, self._host_index.shape)
