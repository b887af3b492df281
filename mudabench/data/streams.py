"""Endless shuffled batches from a pool."""

import hashlib
import json

import numpy as np
import torch
from torch import Tensor

from mudabench.data.pools import PixelView, Pool, upload

_BATCHES_PER_BLOCK = 256


def derive_seed(*parts: object) -> int:
    """A 63-bit seed from JSON values; different parts give unrelated streams."""
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:8]) >> 1


class Stream:
    """Reshuffles each epoch and drops its last partial batch. A pool smaller than a batch comes whole each time.

    Batch number `drawn` depends on the seed alone, so that number is all that a checkpoint needs. Indices and crops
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
    ) -> None:
        """`margin` is how far a random crop can move, or None for no augmentation."""
        self.drawn = 0
        self.batch_size = min(batch_size, len(pool))
        self._pool, self._labels, self._view, self._margin, self._seed = pool, labels, view, margin, seed
        self._per_epoch = len(pool) // self.batch_size
        self._epochs_per_block = -(-_BATCHES_PER_BLOCK // self._per_epoch)
        self._block = -1

    def draw(self) -> tuple[Tensor, Tensor]:
        """The next inputs, with their labels or, if the pool has none, their positions in it."""
        block, batch = divmod(self.drawn, self._per_epoch * self._epochs_per_block)
        if block != self._block:
            self._plan(block)
        self.drawn += 1

        rows, index = self._pool.resident, self._index[batch]
        if self._view is not None and self._margin is not None:
            if rows is None:
                rows, index = self._pool.fetch(self._host_index[batch]), torch.arange(len(index), device=index.device)
            return self._view.augmented(rows, index, self._moves[batch]), self._tags[batch]
        rows = self._pool.fetch(self._host_index[batch]) if rows is None else rows.index_select(0, index)
        return rows if self._view is None else self._view.centred(rows), self._tags[batch]

    def _plan(self, block: int) -> None:
        random = np.random.default_rng([self._seed, block])
        used = self._per_epoch * self.batch_size
        epochs = [random.permutation(len(self._pool))[:used] for _ in range(self._epochs_per_block)]
        self._block = block
        self._host_index = np.concatenate(epochs).reshape(-1, self.batch_size)
        self._index = upload(self._host_index, self._pool.device)
        self._tags = self._index if self._labels is None else self._labels[self._index]
        if self._margin is not None:
            moves = random.integers([self._margin + 1, self._margin + 1, 2], size=(*self._host_index.shape, 3))
            self._moves = upload(moves, self._pool.device)
