"""Category shifts, which give the sources different classes.

They come from DCTN's paper. It does not publish its rounding, so the exact splits are ours.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from mudabench.core.errors import UsageError, unknown_name
from mudabench.core.names import Protocol

SHIFTS = ("none", "overlap", "disjoint")
_ClassName = TypeVar("_ClassName")


def spelled(text: str) -> str:
    """Return a shift's name as it is stored, or raise `UsageError` if there is no such shift."""
    shift = text.strip().lower()
    if shift not in SHIFTS:
        raise unknown_name("shift", text, SHIFTS)
    return shift


def divide_classes(
    shift: str, protocol: Protocol, sources: Sequence[str], classes: Sequence[str]
) -> tuple[list[str], ...]:
    """Return the classes that each source keeps, after checking that the task can be shifted."""
    if protocol == "single-best":
        raise UsageError(
            "--shift divides the classes between the sources, but single-best trains on one at a time. "
            "Use --protocol multi-source or source-combine."
        )
    if len(sources) < 2:
        raise UsageError(f"--shift {shift} needs two sources or more, and this task has only {sources[0]}.")
    return split_classes(classes, shift, len(sources))


def split_classes(classes: Sequence[_ClassName], shift: str, sources: int = 2) -> tuple[list[_ClassName], ...]:
    """Return the classes of each source, in order.

    `disjoint` cuts the classes into blocks that are as equal as possible, with the larger blocks first. `overlap` gives
    the middle classes to every source. It cuts the first and the last third (each rounded down) into blocks in the same
    way.
    """
    count = len(classes)
    least = 3 if shift == "overlap" else sources
    if shift != "none" and count < least:
        raise UsageError(f"--shift {shift} needs at least {least} classes, and the sources have {count}.")
    shared = {"none": range(count), "overlap": range(count // 3, count - count // 3), "disjoint": range(0)}[shift]
    unshared = [place for place in range(count) if place not in shared]
    by_source = []
    for block in np.array_split(unshared, sources):
        places = sorted([*shared, *block.tolist()])
        by_source.append([classes[place] for place in places])
    return tuple(by_source)
