"""DCTN's category shifts. The paper does not publish its rounding, so the exact splits are ours."""

from collections.abc import Sequence
from typing import TypeVar

from mudabench.errors import UsageError
from mudabench.names import Shift

_Class = TypeVar("_Class")


def split_classes(classes: Sequence[_Class], shift: Shift) -> tuple[Sequence[_Class], Sequence[_Class]]:
    """The classes of the first and of the second source.

    Overlap keeps the first third (rounded down) for the first source and the last third for the second, and shares
    the middle. Disjoint gives the first half (rounded up) to the first source and the rest to the second.
    """
    count = len(classes)
    if shift == "none":
        return classes, classes
    if count < (least := 3 if shift == "overlap" else 2):
        raise UsageError(f"--shift {shift} needs at least {least} classes, and the sources have {count}.")
    if shift == "overlap":
        return classes[: count - count // 3], classes[count // 3 :]
    half = (count + 1) // 2
    return classes[:half], classes[half:]
