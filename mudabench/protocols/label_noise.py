"""Label noise, which gives a share of the first source's samples a wrong class."""

import math

import numpy as np
from numpy.typing import NDArray

from mudabench.core.errors import UsageError
from mudabench.core.seeds import derive_seed
from mudabench.core.spelling import name_key


def parse(text: str) -> float:
    """Return the share of wrong labels, or raise `UsageError`. `none` is 0."""
    value = text.strip().lower()
    try:
        share = 0.0 if value == "none" else float(value)
    except ValueError:
        share = math.nan
    if not 0 <= share <= 1:
        raise UsageError(f"--label-noise takes a share from 0 to 1, such as 0.4, and not {text!r}.")
    return share


def spelled(text: str) -> str:
    """Return a share as it is stored. A share of 0 is no condition, so it finds the plain runs."""
    share = parse(text)
    return str(share).removesuffix(".0") if share else "none"


def relabel(value: str, source: str, labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return a source's labels, with a share of them changed to another of its classes, each as likely.

    The draw depends only on the source's name and labels. A larger share makes the same mistakes, and more.
    """
    classes, positions = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise UsageError(
            f"--label-noise needs two classes in {source}, which has one. Name another first in --sources."
        )
    count = round(parse(value) * len(labels))
    if count == 0:
        raise UsageError(f"--label-noise {value} changes none of the {len(labels):,} labels of {source}. Raise it.")
    # NumPy promises that RandomState's stream never changes, so a stored run can always be repeated.
    random = np.random.RandomState(derive_seed("label noise", name_key(source)) % 2**32)
    wrong = random.permutation(len(labels))[:count]
    offsets = random.randint(1, len(classes), size=len(labels))
    positions[wrong] = (positions[wrong] + offsets[wrong]) % len(classes)
    return classes[positions]
