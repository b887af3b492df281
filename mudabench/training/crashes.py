"""From an exception in a method to a line that its author can act on."""

import traceback
from pathlib import Path

import torch

from mudabench.errors import MudabenchError
from mudabench.methods.registry import find_method
from mudabench.training.contract import BrokenMethod


def explain_crash(error: Exception, method: str) -> str:
    if isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error):
        return "out of memory. Use fewer --workers, a smaller --set batch_size=... or --backbone, or --track frozen"
    if isinstance(error, BrokenMethod):
        return f"{find_method(method).file}: {error}"
    if isinstance(error, MudabenchError | OSError):
        return str(error)
    # The innermost line outside torch is the one that the method's author can act on.
    in_torch = str(Path(torch.__file__).parent)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.startswith(in_torch)]
    file, frame = find_method(method).file, frames[-1]
    own = [frame for frame in frames if frame.filename == file]
    place = f"{file}, line {own[-1].lineno}" if own else f"{file}, through {frame.filename}, line {frame.lineno}"
    return f"{place}: {type(error).__name__}: {str(error)[:500]}"
