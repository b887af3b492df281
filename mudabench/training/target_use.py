"""Noticing whether a method reads the target's samples while it trains.

Tables say so of a row that never does. A method declares nothing, so it cannot declare this wrongly. Where it cannot be
told, the target counts as read.
"""

import dis
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from mudabench.interface.base import ShallowMethod
from mudabench.interface.schedule import Batch, TargetBatch

_WAYS_TO_THE_SAMPLES = frozenset({"x", "strong_view", "__dict__"})
_WAYS_TO_ANY_VARIABLE = frozenset({"locals", "vars", "eval", "exec", "f_locals"})


@dataclass(frozen=True, kw_only=True)
class _WatchedTarget(TargetBatch):
    on_read: Callable[[], None]

    def __getattribute__(self, name: str) -> Any:
        if name in _WAYS_TO_THE_SAMPLES:
            self.on_read()
        return super().__getattribute__(name)


def watched(batch: Batch, on_read: Callable[[], None]) -> Batch:
    """Return the same batch, but one that calls `on_read` when its target samples are taken."""
    if batch.target_batch is None:
        return batch
    return replace(batch, target_batch=_WatchedTarget(**vars(batch.target_batch), on_read=on_read))


def fit_reads_target(method: ShallowMethod) -> bool:
    """Return whether the code of a shallow method's `fit` ever takes the value of its `target` argument."""
    code = getattr(method.fit, "__code__", None)
    if code is None or code.co_argcount < 3 or not hasattr(method.fit, "__self__"):  # such as a decorator's *args
        return True
    target = code.co_varnames[2]
    if target in code.co_cellvars or not _WAYS_TO_ANY_VARIABLE.isdisjoint(code.co_names):
        return True
    for instruction in dis.get_instructions(code):
        # From Python 3.13, one instruction may load two variables.
        names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
        if "LOAD_FAST" in instruction.opname and target in names:
            return True
    return False
