"""DCTN's category shifts. The paper does not publish its rounding, so the exact splits are ours."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from mudabench.core.errors import UsageError, unknown_name
from mudabench.core.names import Protocol

SHIFTS = ("none", "overlap", "disjoint")
_ClassName = TypeVar("_ClassName")


def spelled(text: str) -> str:
    if (shift := text.strip().lower()) not in SHIFTS:
        raise unknown_name("shift", text, SHIFTS)
    return shift


def divide_classes(
    shift: str, protocol: Protocol, sources: Sequence[str], classes: Sequence[str]
) -> tuple[list[str], ...]:
    if protocol == "single-best":
        raise UsageError(
            "--shift divides the classes between the sources, but single-best trains on one at a time. "
            "Use --protocol multi-source or source-combine."
        )
    if len(sources) < 2:
        raise UsageError(f"--shift {shift} needs two sources or more, and this task has only {sources[0]}.")
    return split_classes(classes, shift, len(sources))


def split_classes(classes: Sequence[_ClassName], shift: str, sources: int = 2) -> tuple[list[_ClassName], ...]:
    """The classes of each source, in order.

    Disjoint deals them into blocks as equal as can be, the larger first. Overlap gives the middle ones to all, and
    deals the first and the last third (each rounded down) in the same way.
    """
    count = len(classes)
    if shift != "none" and count < (least := 3 if shift == "overlap" else sources):
        raise UsageError(f"--shift {shift} needs at least {least} classes, and the sources have {count}.")
    shared = {"none": range(count), "overlap": range(count // 3, count - count // 3), "disjoint": range(0)}[shift]
    blocks = np.array_split([place for place in range(count) if place not in shared], sources)
    return tuple([classes[place] for place in sorted([*shared, *block.tolist()])] for block in blocks)
