"""Label shifts, which thin the target: `tail`, `half` or `dirichlet-ALPHA`, each perhaps with a `:DRAW`."""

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
    name: str
    fingerprint: str
    labels: list[NDArray[np.int64]]  # of each of its parts


@dataclass(frozen=True)
class LabelShift:
    kind: str = "none"
    alpha: float = 0
    draw: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        if (name := "".join(text.lower().split())) == "none":
            return cls()
        if not (match := _NAME.fullmatch(name)):
            raise UsageError(
                f"Unknown label shift {text!r}. Choose from: none, tail, half, or dirichlet-ALPHA as in dirichlet-0.5. "
                "For another draw of the images, add its number, as in tail:2."
            )
        if match["alpha"] and not _ALPHAS[0] <= float(match["alpha"]) <= _ALPHAS[1]:
            raise UsageError(f"In {text!r}, ALPHA must lie between {_ALPHAS[0]} and {_ALPHAS[1]:,.0f}.")
        return cls(match[1].partition("-")[0], float(match["alpha"] or 0), int(match["draw"] or 0))

    def __str__(self) -> str:
        """The one spelling that is stored."""
        name = f"{self.kind}-{setting_text(self.alpha)}" if self.alpha else self.kind
        return f"{name}:{self.draw}" if self.draw else name

    @property
    def order(self) -> tuple[int, float, int]:
        """In a table, the milder Dirichlet shifts come first."""
        return _KINDS.index(self.kind), -self.alpha, self.draw


def thin_target(name: str, target: Target) -> list[RowIndices]:
    """What is kept depends on the target's content and name and on the draw's number, never on a seed or a method."""
    shift = LabelShift.parse(name)
    classes, totals = np.unique(np.concatenate(target.labels), return_counts=True)
    seed = derive_seed(target.fingerprint, name_key(target.name), shift.draw)
    quota = _quota(shift, totals, np.random.default_rng(seed))
    parts = []
    for number, labels in enumerate(target.labels, start=1):
        # The same order under every shift, so a harsher one keeps some of what a milder one keeps.
        order = np.random.default_rng([seed, number]).permutation(len(labels))
        members = [order[labels[order] == label] for label in classes]
        kept = quota(np.array(list(map(len, members))))
        parts.append(np.sort(np.concatenate([rows[:count] for rows, count in zip(members, kept, strict=True)])))
    return parts


def _quota(shift: LabelShift, totals: Counts, random: np.random.Generator) -> Callable[[Counts], Counts]:
    """From how many images a part has of each class to how many it keeps."""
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
        return lambda counts: counts * (ranks < math.ceil(classes / 2))
    shares = _RAREST_SHARE ** (ranks / max(1, classes - 1))
    return lambda counts: np.asarray(np.rint(counts * shares).clip(min=1), np.int64)
