"""Turns an exception in a method into a message that its author can act on."""

import traceback
from pathlib import Path

import torch

from mudabench.core.errors import MudabenchError
from mudabench.core.names import TRAINS_BACKBONE
from mudabench.interface.base import DeepMethod
from mudabench.interface.registry import find_method
from mudabench.store.spec import RunSpec
from mudabench.training.contract import BrokenMethod


def explain_crash(error: Exception, method: str, spec: RunSpec | None = None, workers: int = 1) -> str:
    """Return a message that says what went wrong and where, or how to use less memory if that ran out."""
    if isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error):
        return f"out of memory. Use {_ways_to_save_memory(spec, workers)}" if spec else "out of memory"
    if isinstance(error, BrokenMethod):
        return f"{find_method(method).file}: {error}"
    if isinstance(error, MudabenchError | OSError):
        return str(error)
    # The innermost line outside torch is the one that the method's author can act on.
    in_torch = str(Path(torch.__file__).parent)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(in_torch)]
    file = find_method(method).file
    frame = frames[-1]
    in_method = [frame for frame in frames if frame.filename == file]
    place = f"{file}, through {frame.filename}, line {frame.lineno}"
    if in_method:
        place = f"{file}, line {in_method[-1].lineno}"
    return f"{place}: {type(error).__name__}: {str(error)[:500]}"


def _ways_to_save_memory(spec: RunSpec, workers: int) -> str:
    method = find_method(spec.method.name).method
    trains_backbone = TRAINS_BACKBONE[spec.track]
    can_freeze = any(not TRAINS_BACKBONE[track] for track in method.tracks)
    applies = {
        "fewer --workers": workers > 1,
        "a smaller --set batch_size=...": issubclass(method, DeepMethod),
        "a smaller --backbone": trains_backbone,
        "--track frozen": trains_backbone and can_freeze,
        "a --backbone with fewer features": not trains_backbone and spec.has_backbone,
        "data with fewer rows or features": not spec.has_backbone,
    }
    return ", or ".join(way for way, helps in applies.items() if helps)
