"""Moving batch norm's running statistics to another domain."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


@torch.no_grad()
def reestimate_batch_norm(network: nn.Module, batches: Iterable[Tensor]) -> None:
    """Replace the running statistics in `network` by their plain average over `batches`."""
    layers = [(layer, layer.momentum, layer.training) for layer in network.modules() if isinstance(layer, _BatchNorm)]
    if not layers:
        return
    for seen, batch in enumerate(batches, start=1):
        for layer, _, _ in layers:
            layer.momentum, layer.training = 1 / seen, True  # a momentum of 1 on the first batch forgets the past
        network(batch)
    for layer, momentum, training in layers:
        layer.momentum, layer.training = momentum, training
