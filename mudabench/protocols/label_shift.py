"""The names of label shifts: `none`, `tail`, `half` or `dirichlet-ALPHA`, each but the first with a `:DRAW`."""

import re
from dataclasses import dataclass
from typing import Self

from mudabench.core.errors import UsageError
from mudabench.core.names import setting_text

_KINDS = ("none", "tail", "half", "dirichlet")
_NAME = re.compile(
    r"(tail|half|dirichlet-(?P<alpha>(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?))(?::(?P<draw>\d{1,9}))?", re.ASCII
)
_ALPHAS = (0.01, 1e6)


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
        return self.kind + f"-{setting_text(self.alpha)}" * bool(self.alpha) + f":{self.draw}" * bool(self.draw)

    @property
    def order(self) -> tuple[int, float, int]:
        """In a table, the milder Dirichlet shifts come first."""
        return _KINDS.index(self.kind), -self.alpha, self.draw


def label_shift_name(text: str) -> str:
    return str(LabelShift.parse(text))
