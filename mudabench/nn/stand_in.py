"""The trainable layer that takes the backbone's place when the inputs are already features."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from mudabench.nn.backbone import Backbone, FlatBackbone

_WIDTH = 256


def stand_in(width: int, bound: float | None = None) -> Backbone:
    """Build a linear layer with batch norm and ReLU, for inputs of `width`. They are clipped to ±`bound`, if given."""
    layers = nn.Sequential(SharedProduct(width, _WIDTH, bound), nn.BatchNorm1d(_WIDTH), nn.ReLU())
    return FlatBackbone(layers, _WIDTH)


class SharedProduct(nn.Linear):
    """A linear layer that multiplies all of an update's batches at once, though it is called on each separately.

    `sharing_products` tells it which batches to expect. The first call computes all their outputs, and later calls look
    theirs up.

    This saves time because the layer is most of a step's work on the frozen track, and on batches of 32 that work is
    mostly reading and writing the weights. It treats each row alone, so no result changes, and batch norm still sees
    the batches separately.
    """

    def __init__(self, width: int, out_width: int, bound: float | None = None) -> None:
        super().__init__(width, out_width, bias=False)
        self._bound = bound
        self._expected: list[tuple[Tensor, int]] = []
        self._products: list[Tensor] = []

    def forward(self, x: Tensor) -> Tensor:
        for position, (batch, version) in enumerate(self._expected):
            # A batch that the method has changed in place, or wants a gradient for, is multiplied on its own.
            unchanged = x is batch and x._version == version
            if unchanged and not x.requires_grad and torch.is_grad_enabled():
                if not self._products:
                    batches = [each for each, _ in self._expected]
                    sizes = [len(each) for each in batches]
                    self._products.extend(self._product(torch.cat(batches)).split(sizes))
                return self._products[position]
        return self._product(x)

    def _product(self, x: Tensor) -> Tensor:
        return super().forward(x if self._bound is None else x.clamp(-self._bound, self._bound))


@contextmanager
def sharing_products(layers: Sequence[SharedProduct], batches: Sequence[Tensor]) -> Iterator[None]:
    """Tell the layers which batches to expect within the block, in which one loss is computed."""
    if len(batches) > 1:
        for layer in layers:
            layer._expected.extend((batch, batch._version) for batch in batches)
    try:
        yield
    finally:
        for layer in layers:
            layer._expected.clear()
            layer._products.clear()
