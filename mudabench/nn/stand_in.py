"""The trainable layer that takes the backbone's place over cached features."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from mudabench.nn.backbone import Backbone, FlatBackbone

_WIDTH = 256


def stand_in(width: int, bound: float | None = None) -> Backbone:
    """An input beyond ±`bound` counts as that."""
    layers = SharedProduct(width, _WIDTH, bound), nn.BatchNorm1d(_WIDTH), nn.ReLU()
    return FlatBackbone(nn.Sequential(*layers), _WIDTH)


class SharedProduct(nn.Linear):
    """A linear layer that takes all of an update's batches in one matrix product, though it is called on each.

    This layer is most of a frozen step's work, and on batches of 32 that work is mostly reading and writing the
    weights. It treats each row alone, so sharing changes no result, and batch norm still sees the batches apart.
    """

    def __init__(self, width: int, out_width: int, bound: float | None = None) -> None:
        super().__init__(width, out_width, bias=False)
        self._bound = bound
        self._expected: list[tuple[Tensor, int]] = []
        self._products: list[Tensor] = []

    def forward(self, x: Tensor) -> Tensor:
        for position, (batch, version) in enumerate(self._expected):
            # A batch that the method has since changed, or wants a gradient for, goes the plain way.
            if x is batch and x._version == version and not x.requires_grad and torch.is_grad_enabled():
                if not self._products:
                    batches = [each for each, _ in self._expected]
                    self._products.extend(self._product(torch.cat(batches)).split(list(map(len, batches))))
                return self._products[position]
        return self._product(x)

    def _product(self, x: Tensor) -> Tensor:
        return super().forward(x if self._bound is None else x.clamp(-self._bound, self._bound))


@contextmanager
def sharing_products(layers: Sequence[SharedProduct], batches: Sequence[Tensor]) -> Iterator[None]:
    """Tell the layers which batches one loss may pass through them."""
    if len(batches) > 1:
        for layer in layers:
            layer._expected.extend((batch, batch._version) for batch in batches)
    try:
        yield
    finally:
        for layer in layers:
            layer._expected.clear()
            layer._products.clear()
