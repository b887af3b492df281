"""The forms in which a modality shows a person one sample, and what differs between sites."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image

from mudabench.data.dataset import Domain, Samples
from mudabench.data.samples import Subset

MOST_CELLS_SHOWN = 60
MOST_CHANGES_SHOWN = 8


@dataclass(frozen=True, kw_only=True)
class ShownSample:
    """One sample as a picture, as a text, or as the cells of a row."""

    picture: Image.Image | None = None
    is_photograph: bool = False  # whether lossy compression suits the picture
    text: str = ""
    cells: Sequence[tuple[str, str]] = ()  # each has a column's name and its value
    more_cells: int = 0  # how many were left out


class Change(NamedTuple):
    """One thing that differs, with its values in words."""

    name: str
    at_sources: str
    at_target: str


@dataclass(frozen=True, kw_only=True)
class Differences:
    """What differs most between the sources and the target, with the largest difference first."""

    subject: str  # what each change is about, such as "Column"
    explanation: str  # how to read the values, or that nothing differs
    changes: Sequence[Change]


def pooled_parts(domains: Sequence[Domain], count: int) -> list[Samples]:
    """Return about `count` samples in all, and equally many from each domain that is large enough.

    Samples are in the order of a hash, which puts equal ones side by side. So they are taken at even steps.
    """
    parts: list[Samples] = []
    for domain in domains:
        samples = domain.train.samples
        size = min(len(samples), max(1, count // len(domains)))
        parts.append(Subset(samples, np.linspace(0, len(samples) - 1, size).astype(np.intp)))
    return parts


def short_number(value: float) -> str:
    """Format a number with three significant digits, and without an exponent unless it is extreme."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value + 0:.3g}"
