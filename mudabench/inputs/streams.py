"""Endless shuffled batches from a pool."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mudabench.inputs.pools import PixelView, Pool, upload

_BATCHES_PER_BLOCK = 256


class Stream:
    """Reshuffles each epoch and drops its last partial batch. A pool smaller than a batch comes whole each time.

    Batch number `drawn` depends only on the seed and `balanced_by`, so a checkpoint needs no more. Indices and crops
    are drawn for a block of epochs at once, which leaves a step nothing to send to the device.
    """

    def __init__(
        self,
        pool: Pool,
        labels: Tensor | None,
        view: PixelView | None,
        *,
        batch_size: int,
        margin: int | None,
        seed: int,
        order: NDArray[np.int64] | None = None,
    ) -> None:
        """`margin` is how far a random crop can move, or None for no augmentation. Shuffling starts from `order`."""
        self.drawn = 0
        self.batch_size = min(batch_size, len(pool))
        self._pool, self._labels, self._view, self._margin, self._seed = pool, labels, view, margin, seed
        self._order = np.arange(len(pool)) if order is None else order
        self._per_epoch = len(pool) // self.batch_size
        self._epochs_per_block = -(-_BATCHES_PER_BLOCK // self._per_epoch)
        self._block = -1
        self.balanced_by: NDArray[Any] | None = None
        self.balanced_in = 0  # the epoch

    @property
    def epoch(self) -> int:
        return self.drawn // self._per_epoch

    def balance(self, classes: NDArray[Any]) -> None:
        """From now on draw with replacement, so that each class that some row has comes as often as any other."""
        self.balanced_by, self.balanced_in, self._block = classes, self.epoch, -1

    def draw(self) -> tuple[Tensor, Tensor]:
        """The next inputs, with their labels or, if the pool has none, their positions in it."""
        block, batch = divmod(self.drawn, self._per_epoch * self._epochs_per_block)
        if block != self._block:
            self._plan(block)
        self.drawn += 1

        if self._view is not None and self._margin is not None:
            return self._view.augmented(*self._rows_and_index(batch), self._moves[batch]), self._tags[batch]
        rows = self._rows(batch)
        return rows if self._view is None else self._view.centred(rows), self._tags[batch]

    def strong_view(self) -> Tensor:
        """The images last drawn, under a crop and a flip of their own if `draw` makes any, and then distorted."""
        from mudabench.inputs.strong import cut_out, distort  # torchvision is slow to import

        assert self._view is not None
        batch, random = (self.drawn - 1) % len(self._index), np.random.default_rng([self._seed, self.drawn, 1])
        if self._margin is None:
            return self._view.normalised(distort(self._view.centre_crops(self._rows(batch)), random))
        moves = self._random_moves(random, self._margin, self.batch_size)
        crops = self._view.moved_crops(*self._rows_and_index(batch), moves)
        return self._view.normalised(cut_out(distort(crops, random), random))

    def _rows(self, batch: int) -> Tensor:
        rows = self._pool.resident
        return self._pool.fetch(self._host_index[batch]) if rows is None else rows.index_select(0, self._index[batch])

    def _rows_and_index(self, batch: int) -> tuple[Tensor, Tensor]:
        """Rows that hold the batch, and where. Resident images are not copied before they are cropped."""
        if self._pool.resident is None:
            return self._rows(batch), torch.arange(self.batch_size, device=self._pool.device)
        return self._pool.resident, self._index[batch]

    def _random_moves(self, random: np.random.Generator, margin: int, *shape: int) -> Tensor:
        return upload(random.integers([margin + 1, margin + 1, 2], size=(*shape, 3)), self._pool.device)

    def _plan(self, block: int) -> None:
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
        self._tags = self._index if self._labels is None else self._labels[self._index]
        if self._margin is not None:
            self._moves = self._random_moves(random, self._margin, *self._host_index.shape)
