"""Texts as token numbers, which count from 1. In a row of a batch, zeros follow the text's tokens."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mudabench.modalities.pools import upload
from mudabench.modalities.views import View

_SHARE_DROPPED = 0.2


class Tokens(NamedTuple):
    """The token numbers of some texts."""

    numbers: list[NDArray[np.int32]]
    cut_at: NDArray[np.int32]  # For each text, the length that it was cut to, or 0 if it is whole.


def padded(numbers: Sequence[NDArray[np.int32]], length: int) -> NDArray[np.int32]:
    """Return a row of that length for each text."""
    rows = np.zeros((len(numbers), length), np.int32)
    for row, of_text in zip(rows, numbers, strict=True):
        row[: len(of_text)] = of_text
    return rows


def trimmed(rows: Tensor) -> Tensor:
    """Return the rows without the last columns, which hold only padding. A compiled step must keep its shape."""
    if torch.compiler.is_compiling():
        return rows
    places = torch.arange(1, rows.shape[1] + 1, device=rows.device)
    return rows[:, : max(int((places * (rows > 0)).max()), 1)]


class TokenView(View):
    """Rows of token numbers. The strong view drops tokens at random."""

    def plain(self, rows: Tensor) -> Tensor:
        return rows.long()

    def strong(self, rows: Tensor, index: Tensor, random: np.random.Generator) -> Tensor:
        x = self.plain(rows[index])
        places = torch.arange(x.shape[1], device=x.device)
        lengths = (x > 0).sum(dim=1, keepdim=True)
        # A transformer needs the tokens that mark the start and the end.
        is_inner = (places > 0) & (places < lengths - 1)
        is_dropped = is_inner & upload(random.random(tuple(x.shape)) < _SHARE_DROPPED, x.device)
        kept_first = is_dropped.to(torch.uint8).argsort(dim=1, stable=True)
        return x.masked_fill(is_dropped, 0).gather(1, kept_first)
