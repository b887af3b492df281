"""A limit on the tensors that are made while a network is built from a description that may be false."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.full, torch.rand, torch.randn)
_LEAST_CHARGE = 1024  # With this, countless tiny layers reach the limit too.


class AllocationLimit(TorchFunctionMode):
    """A context that raises `MemoryError` in place of a call that would bring the numbers made past `numbers`."""

    def __init__(self, numbers: int) -> None:
        super().__init__()
        self._left = numbers

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _FACTORIES:
            # A shape is given as a keyword, as one sequence, or as several numbers.
            positional = args[0] if args and isinstance(args[0], Sequence) else args
            self._charge(kwargs.get("size", positional))
        elif func is torch.Tensor.clone:  # A deep copy makes its tensors this way.
            self._charge(args[0].shape)
        return func(*args, **kwargs)

    def _charge(self, shape: Sequence[int]) -> None:
        self._left -= max(math.prod(map(int, shape)), _LEAST_CHARGE)
        if self._left < 0:
            raise MemoryError("it describes a far larger model than it holds")
