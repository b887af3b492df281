"""Running a loss and its backward pass, compiled if that was asked for and works."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._functorch import config as functorch_config

from mudabench.interface.schedule import Batch, Terms

Loss = Callable[[Batch], Terms]

# Every method, variant and update of a sweep is one more graph of the same function.
_MOST_GRAPHS = 256


def _call(loss: Loss, batch: Batch) -> Terms:
    return loss(batch)


@functools.cache
def _compiled_call(device_type: str) -> Any:
    """One per process, so that the next seed finds its graphs. "reduce-overhead" replays them as CUDA graphs."""
    return torch.compile(
        _call, fullgraph=True, dynamic=False, mode="reduce-overhead" if device_type == "cuda" else None
    )


def call_compiled(loss: Loss, batch: Batch) -> Terms:
    """Only the loss is captured. The ramp reads `batch.progress`, an input, and the optimiser steps outside."""
    torch.compiler.cudagraph_mark_step_begin()
    # torch assumes that backward runs under the forward's autocast, which would put MMD's gradient in bf16.
    plain_backward = functorch_config.patch(backward_pass_autocast="off")
    with torch._dynamo.config.patch(recompile_limit=_MOST_GRAPHS), plain_backward:
        terms: Terms = _compiled_call(batch.progress.device.type)(loss, batch)
    return terms
