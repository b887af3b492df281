"""Label shifts, which change the target's class mix by leaving out some of its samples.

A shift is `tail`, `half` or `dirichlet-ALPHA`. A suffix `:DRAW`, as in `tail:2`, chooses another random draw.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mudabench.core.errors import UsageError
from mudabench.core.names import setting_text
from mudabench.core.seeds import derive_seed
from mudabench.core.spelling import name_key

RowIndices = NDArray[np.int64]
Counts = NDArray[np.int64]

_KINDS = ("none", "tail", "half", "dirichlet")
_NAME = re.compile(
    r"(tail|half|dirichlet-(?P<alpha>(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?))(?::(?P<draw>\d{1,9}))?", re.ASCII
)
_ALPHAS = (0.01, 1e6)
_RAREST_SHARE = 0.05


class Target(NamedTuple):
    """What a label shift needs to know of the target domain."""

    name: str
    fingerprint: str
    labels: list[NDArray[np.int64]]  # one array for its training part, and one for its test part if it has one


@dataclass(frozen=True)
class LabelShift:
    """A label shift's kind, its Dirichlet concentration if it has one, and the number of its random draw."""

    kind: str = "none"
    alpha: float = 0
    draw: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        name = "".join(text.lower().split())
        if name == "none":
            return cls()
        match = _NAME.fullmatch(name)
        if not match:
            raise UsageError(
                f"Unknown label shift {text!r}. Choose from: none, tail, half, or dirichlet-ALPHA as in dirichlet-0.5. "
                "For another draw of the images, add its number, as in tail:2."
            )
        if match["alpha"] and not _ALPHAS[0] <= float(match["alpha"]) <= _ALPHAS[1]:
            raise UsageError(f"In {text!r}, ALPHA must lie between {_ALPHAS[0]} and {_ALPHAS[1]:,.0f}.")
        kind = match[1].partition("-")[0]
        return cls(kind=kind, alpha=float(match["alpha"] or 0), draw=int(match["draw"] or 0))

    def __str__(self) -> str:
        """Return the shift as it is stored."""
        name = f"{self.kind}-{setting_text(self.alpha)}" if self.alpha else self.kind
        return f"{name}:{self.draw}" if self.draw else name

    @property
    def order(self) -> tuple[int, float, int]:
        """Return the key by which shifts are sorted in a table. The milder Dirichlet shifts come first."""
        return _KINDS.index(self.kind), -self.alpha, self.draw


def thin_target(name: str, target: Target) -> list[RowIndices]:
    """Return the rows that each part of the target keeps under the shift called `name`.

    They depend on the target's content and name and on the draw's number, and never on a run's seed or method.
    """
    shift = LabelShift.parse(name)
    classes, totals = np.unique(np.concatenate(target.labels), return_counts=True)
    seed = derive_seed(target.fingerprint, name_key(target.name), shift.draw)
    quota = _quota(shift, totals, np.random.default_rng(seed))
    parts = []
    for number, labels in enumerate(target.labels, start=1):
        # The order is the same under every shift, so a harsher shift keeps some of what a milder one keeps.
        order = np.random.default_rng([seed, number]).permutation(len(labels))
        members = [order[labels[order] == label] for label in classes]
        counts = quota(np.array([len(rows) for rows in members]))
        kept = [rows[:count] for rows, count in zip(members, counts, strict=True)]
        parts.append(np.sort(np.concatenate(kept)))
    return parts


def _quota(shift: LabelShift, totals: Counts, random: np.random.Generator) -> Callable[[Counts], Counts]:
    """Return a function that takes a part's number of samples in each class, and returns how many of each to keep."""
    classes = len(totals)
    if shift.kind == "dirichlet":
        mix = random.dirichlet(shift.alpha * classes * totals / totals.sum())

        def largest_with_that_mix(counts: Counts) -> Counts:
            wanted = (counts > 0) & (mix > 1e-12)
            size = np.floor((counts[wanted] / mix[wanted]).min()) if wanted.any() else 0
            return np.asarray(np.floor(size * mix), np.int64)

        return largest_with_that_mix
    ranks = random.permutation(classes)
    if shift.kind == "half":
        is_kept = ranks < math.ceil(classes / 2)
        return lambda counts: np.where(is_kept, counts, 0)
    shares = _RAREST_SHARE ** (ranks / max(1, classes - 1))
    return lambda counts: np.asarray(np.rint(counts * shares).clip(min=1), np.int64)
