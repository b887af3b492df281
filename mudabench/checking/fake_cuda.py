"""Running a method's forward passes on tensors that claim to be on a GPU and hold no values. It needs no GPU."""

import contextlib
import logging
import warnings
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensorMode

from mudabench.training.trainer import Trainer

# Other errors come from the lack of values or of a real device, and are left to the check on the meta device.
_CUDA_FAULTS = ("two different devices", "same device", "unsafe to autocast")


def try_on_fake_cuda(trainer: Trainer) -> None:
    """Raise what CUDA in bf16 would raise for a tensor left on the CPU, or for an operation that autocast forbids."""
    update_by_loss = {update.loss: update for phase in trainer.phases for update in phase.updates}
    calls: list[tuple[Callable[[Any], object], object]] = []
    for loss, update in update_by_loss.items():
        calls.append((loss, trainer.draw(update)))
    calls.append((trainer.method.predict, next(trainer.problem.batches(trainer.problem.scored))))

    with (
        FakeTensorMode(allow_non_fake_inputs=True),
        _cuda_autocast(),
        _silent("torch._subclasses.fake_tensor"),
        warnings.catch_warnings(action="ignore"),  # torch's recurrent layers warn of any fake tensor.
    ):
        for module in trainer.method.modules():
            for name, tensor in module._parameters.items():
                if tensor is not None:
                    module._parameters[name] = nn.Parameter(_on_cuda(tensor), requires_grad=False)
            module._buffers.update({name: _on_cuda(tensor) for name, tensor in module._buffers.items()})
        for function, argument in calls:
            fake_argument = _on_cuda(argument)
            try:
                function(fake_argument)
            except Exception as error:
                if any(words in str(error) for words in _CUDA_FAULTS):
                    raise


def _on_cuda(value: Any) -> Any:
    """Return the value with each tensor in it replaced by an empty CUDA tensor of the same shape."""
    if isinstance(value, Tensor):
        return torch.empty(value.shape, dtype=value.dtype, device="cuda:0")
    if isinstance(value, tuple):
        return tuple(map(_on_cuda, value))
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **{field.name: _on_cuda(getattr(value, field.name)) for field in fields(value)})
    return value


@contextlib.contextmanager
def _cuda_autocast() -> Iterator[None]:
    """Switch on CUDA's autocast to bf16. `torch.autocast` would switch itself off where there is no GPU."""
    enabled = torch.is_autocast_enabled("cuda")
    dtype = torch.get_autocast_dtype("cuda")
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
    before = logger.disabled
    logger.disabled = True
    try:
        yield
    finally:
        logger.disabled = before
