"""Runs a method's losses through `torch.compile`, and reuses the compiled graphs from one seed to the next."""

import functools
from collections.abc import Callable, Hashable, Sequence
from types import FunctionType, MethodType
from typing import Any

import torch
from torch._functorch import config as functorch_config

from mudabench.interface.base import DeepMethod
from mudabench.interface.schedule import Batch, Phase, Terms

Loss = Callable[[Batch], Terms]

# Every data set, backbone and precision of a sweep is one more graph of the same loss.
_MOST_GRAPHS = 256


def loss_keys(method: type[DeepMethod], model: DeepMethod, phases: Sequence[Phase]) -> dict[int, Hashable]:
    """Return a key for each loss of a run, by its `id`. Only losses with one key may share compiled graphs.

    Two losses of a run have one key only if they are the same call. The next seed's losses get the same keys again.
    """
    context = model.context
    run = (method, repr(model.config), context.num_sources, context.steps, *(len(phase.updates) for phase in phases))
    numbers: dict[Hashable, int] = {}
    keys: dict[int, Hashable] = {}
    for phase in phases:
        for update in phase.updates:
            number = numbers.setdefault(_identity(update.loss), len(numbers))
            keys[id(update.loss)] = (run, number)
    return keys


def _identity(part: object) -> Hashable:
    """Return a value that is equal for two losses only if they are the same call.

    `id` alone would not do, since partials and bound methods are new objects each time that they are written.
    """
    if isinstance(part, functools.partial):
        return tuple(map(_identity, (part.func, *part.args, *part.keywords, *part.keywords.values())))
    return part if isinstance(part, MethodType | int | str) else (id(part),)


def _call(loss: Loss, batch: Batch) -> Terms:
    return loss(batch)


@functools.cache
def _compiled_call(device_type: str, _key: Hashable) -> Any:
    """Return a compiled `_call` for one loss. It is kept, so that the next seed finds its graphs.

    Dynamo stores graphs on a function's code object, and in torch 2.11 it does not check which bound method it is
    given. With one code object for all, a model's second loss would replay the graph of its first.
    """
    own_call = FunctionType(_call.__code__.replace(), _call.__globals__)
    mode = "reduce-overhead" if device_type == "cuda" else None  # which replays the graphs as CUDA graphs
    return torch.compile(own_call, fullgraph=True, dynamic=False, mode=mode)


def call_compiled(loss: Loss, batch: Batch, key: Hashable) -> Terms:
    """Compute a loss by its compiled graph. The ramp reads `batch.progress`, an input, so it still changes."""
    torch.compiler.cudagraph_mark_step_begin()
    compiled = _compiled_call(batch.progress.device.type, key)
    # torch assumes that backward runs under the forward's autocast, which would put MMD's gradient in bf16.
    plain_backward = functorch_config.patch(backward_pass_autocast="off")
    with torch._dynamo.config.patch(recompile_limit=_MOST_GRAPHS), plain_backward:
        terms: Terms = compiled(loss, batch)
    return terms
