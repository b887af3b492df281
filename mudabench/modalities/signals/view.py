"""The strong view of signals."""

import numpy as np
from torch import Tensor

from mudabench.modalities.pools import upload
from mudabench.modalities.views import View

# The first two are in standard deviations of a channel, since the signals are scaled.
_JITTER = 0.1
_SCALING = 0.2
_LONGEST_MASK = 0.25  # as a share of the length


class SignalView(View):
    """A view that leaves scaled signals as they are, unless a method asks for the strong one."""

    def plain(self, rows: Tensor) -> Tensor:
        return rows

    def strong(self, rows: Tensor, index: Tensor, random: np.random.Generator) -> Tensor:
        """Return the signals with each channel rescaled, noise added, and one stretch of time set to 0."""
        batch = rows.index_select(0, index)
        count, channels, length = batch.shape
        gains = random.normal(1, _SCALING, (count, channels, 1))
        noise = random.normal(0, _JITTER, (count, channels, length))
        masked = random.integers(1, max(1, int(_LONGEST_MASK * length)) + 1, (count, 1, 1))
        start = random.integers(0, length - masked + 1)
        steps = np.arange(length)
        is_kept = (steps < start) | (steps >= start + masked)
        factor = upload((gains * is_kept).astype(np.float32), batch.device)
        offset = upload((noise * is_kept).astype(np.float32), batch.device)
        return batch * factor + offset
