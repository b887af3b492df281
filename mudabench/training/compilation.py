"""Running a loss and its backward pass, compiled if that was asked for and works."""

import contextlib
import functools
from collections.abc import Callable, Hashable
from types import FunctionType
from typing import Any

import torch
from torch._functorch import config as functorch_config

from mudabench.interface.schedule import Batch, Terms

Loss = Callable[[Batch], Terms]

# Every variant of a method in a sweep is one more graph of the same loss.
_MOST_GRAPHS = 256


def code_of(loss: object, callers: tuple[object, ...] = ()) -> Hashable:
    """Return a key for the code that a loss runs, which is the same whichever model the loss is bound to.

    A loss may wrap other functions, as a partial, a closure or a callable object does, so their code counts too.
    """
    if isinstance(loss, functools.partial):
        held = [loss.func, *loss.args, *loss.keywords.values()]
    elif isinstance(loss, torch.nn.Module | type):
        held = []
    elif hasattr(loss, "__code__"):
        function: Any = getattr(loss, "__func__", loss)
        held = list(function.__defaults__ or ())
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # a variable that was never assigned
                held.append(cell.cell_contents)
    else:
        held = list(getattr(loss, "__dict__", {}).values())
    callers = (*callers, loss)  # a closure may hold itself
    wrapped = [each for each in held if callable(each) and not any(each is caller for caller in callers)]
    code: Any = getattr(loss, "__code__", type(loss))
    return code, *(code_of(each, callers) for each in wrapped)


def _call(loss: Loss, batch: Batch) -> Terms:
    return loss(batch)


@functools.cache
def _compiled_call(device_type: str, _loss_code: Hashable) -> Any:
    """Return a compiled `_call` for one loss's code. It is kept, so that the next seed finds its graphs.

    Dynamo stores graphs on a function's code object, and in torch 2.11 it does not check which bound method it is
    given. With one code object for all, a model's second loss would replay the graph of its first.
    """
    own_call = FunctionType(_call.__code__.replace(), _call.__globals__)
    mode = "reduce-overhead" if device_type == "cuda" else None  # which replays the graphs as CUDA graphs
    return torch.compile(own_call, fullgraph=True, dynamic=False, mode=mode)


def call_compiled(loss: Loss, batch: Batch) -> Terms:
    """Compute a loss by its compiled graph. The ramp reads `batch.progress`, an input, so it still changes."""
    torch.compiler.cudagraph_mark_step_begin()
    compiled = _compiled_call(batch.progress.device.type, code_of(loss))
    # torch assumes that backward runs under the forward's autocast, which would put MMD's gradient in bf16.
    plain_backward = functorch_config.patch(backward_pass_autocast="off")
    with torch._dynamo.config.patch(recompile_limit=_MOST_GRAPHS), plain_backward:
        terms: Terms = compiled(loss, batch)
    return terms
