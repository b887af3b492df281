"""A method's forward passes on tensors that claim to be on a GPU and hold no values. It needs no GPU."""

import contextlib
import logging
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensorMode

from mudabench.training.trainer import Trainer

# Other errors come from the lack of values or of a real device, and are left to the check on the meta device.
_CUDA_FAULTS = ("two different devices", "same device", "unsafe to autocast")


def try_on_fake_cuda(trainer: Trainer) -> None:
    """Raise what CUDA in bf16 would raise for a tensor left on the CPU, or for an operation that autocast forbids."""
    calls: list[Callable[[Any], object]] = []
    inputs: list[object] = []
    for update in {update.loss: update for phase in trainer.phases for update in phase.updates}.values():
        calls.append(update.loss)
        inputs.append(trainer.draw(update))
    calls.append(trainer.method.predict)
    inputs.append(next(trainer.problem.batches(trainer.problem.scored)))

    with FakeTensorMode(allow_non_fake_inputs=True), _cuda_autocast(), _silent("torch._subclasses.fake_tensor"):
        for module in trainer.method.modules():
            for name, tensor in module._parameters.items():
                module._parameters[name] = tensor if tensor is None else nn.Parameter(_on_cuda(tensor), False)
            module._buffers.update({name: _on_cuda(tensor) for name, tensor in module._buffers.items()})
        for call in map(partial, calls, map(_on_cuda, inputs)):
            try:
                call()
            except Exception as error:
                if any(words in str(error) for words in _CUDA_FAULTS):
                    raise


def _on_cuda(value: Any) -> Any:
    if isinstance(value, Tensor):
        return torch.empty(value.shape, dtype=value.dtype, device="cuda:0")
    if isinstance(value, tuple):
        return tuple(map(_on_cuda, value))
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{field.name: _on_cuda(getattr(value, field.name)) for field in fields(value)})
    return value


@contextlib.contextmanager
def _cuda_autocast() -> Iterator[None]:
    """torch.autocast would switch itself off where there is no GPU."""
    enabled, dtype = torch.is_autocast_enabled("cuda"), torch.get_autocast_dtype("cuda")
    torch.set_autocast_enabled("cuda", True)
    torch.set_autocast_dtype("cuda", torch.bfloat16)
    try:
        yield
    finally:
        torch.set_autocast_enabled("cuda", enabled)
        torch.set_autocast_dtype("cuda", dtype)


@contextlib.contextmanager
def _silent(name: str) -> Iterator[None]:
    logger = logging.getLogger(name)
    logger.disabled, before = True, logger.disabled
    try:
        yield
    finally:
        logger.disabled = before
