"""The trainable layer that takes the backbone's place when the inputs are already features."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

from mudabench.nn.backbone import Backbone, FlatBackbone

_WIDTH = 256
_MOST_KEPT_VALUES = 2**25  # in the batches and products of a pass that `keeping_products` holds on to


class _Kept(NamedTuple):
    """A batch and its product, with what shows whether the product is still right."""

    batch: Tensor
    version: int
    weight: Tensor
    product: Tensor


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

    `keeping_products` likewise lets a second pass over a whole domain take the products of the first.
    """

    def __init__(self, width: int, out_width: int, bound: float | None = None) -> None:
        super().__init__(width, out_width, bias=False)
        self._bound = bound
        self._expected: list[tuple[Tensor, int]] = []
        self._products: list[Tensor] = []
        self._kept: deque[_Kept] = deque()
        self._is_keeping = False

    def forward(self, x: Tensor) -> Tensor:
        # On a GPU, checking a kept product would mean waiting for the device.
        if not self.training and x.is_cpu and not torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu"):
            return self._keep(x) if self._is_keeping else self._recall(x)
        for position, (batch, version) in enumerate(self._expected):
            # A batch that the method has changed in place, or wants a gradient for, is multiplied on its own.
            unchanged = x is batch and x._version == version
            if not unchanged or x.requires_grad:
                continue
            if torch.is_grad_enabled():
                if not self._products:
                    batches = [each for each, _ in self._expected]
                    sizes = [len(each) for each in batches]
                    self._products.extend(self._product(torch.cat(batches)).split(sizes))
                return self._products[position]
            if self._products:  # A copy, since what follows may work in place on a tensor that needs no gradient.
                return self._products[position].clone()
        return self._product(x)

    def _keep(self, x: Tensor) -> Tensor:
        """Return a batch's product, and keep a copy if there is room."""
        product = self._product(x)
        has_room = (len(self._kept) + 1) * (x.numel() + product.numel()) <= _MOST_KEPT_VALUES
        if has_room and not x.is_inference():  # Such a tensor does not count its changes.
            weight = self._kept[0].weight if self._kept else self.weight.clone()
            self._kept.append(_Kept(x, x._version, weight, product.clone()))
        return product

    def _recall(self, x: Tensor) -> Tensor:
        """Return the next kept product if it is of this batch and these weights. Otherwise forget them all."""
        if self._kept:
            kept = self._kept.popleft()
            is_same_batch = kept.batch._version == kept.version and x.is_set_to(kept.batch)
            if is_same_batch and torch.equal(self.weight, kept.weight):
                return kept.product
            self._kept.clear()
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


@contextmanager
def keeping_products(network: nn.Module) -> Iterator[None]:
    """Have the network keep the products of the block's batches, for a next pass that takes them in the same order."""
    layers = [layer for layer in network.modules() if isinstance(layer, SharedProduct)]
    for layer in layers:
        layer._kept.clear()
        layer._is_keeping = True
    try:
        yield
    finally:
        for layer in layers:
            layer._is_keeping = False
