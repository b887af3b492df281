"""Re-estimates batch norm's running statistics on another domain."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mudabench.nn.stand_in import keeping_products


@torch.no_grad()
def reestimate_batch_norm(network: nn.Module, batches: Iterable[Tensor]) -> None:
    """Replace the running statistics in `network` by their plain average over `batches`."""
    layers = [(layer, layer.momentum, layer.training) for layer in network.modules() if isinstance(layer, _BatchNorm)]
    if not layers:
        return
    with keeping_products(network):  # The same batches are usually predicted next.
        for seen, batch in enumerate(batches, start=1):
            for layer, _, _ in layers:
                # This momentum gives a running mean. It is 1 on the first batch, which discards the old statistics.
                layer.momentum = 1 / seen
                layer.training = True
            network(batch)
    for layer, momentum, training in layers:
        layer.momentum = momentum
        layer.training = training
