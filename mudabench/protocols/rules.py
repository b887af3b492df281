"""Selection rules, which choose one of a run's evaluation points, and one of a grid's settings or a search's trials."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from mudabench.core.errors import UsageError, unknown_name

if TYPE_CHECKING:
    from torch import Tensor

LAST = "last"
ORACLE = "oracle"


class TargetView(Protocol):
    """What a rule sees at an evaluation point. P has each target sample's probabilities in a row, and H is entropy."""

    mean_entropy: float  # the mean of H(P_i)
    entropy_of_mean: float  # H(the mean of P_i)
    nuclear_norm: float  # the sum of P's singular values, over its rows
    source_accuracy: float | None  # on the held-out samples of the sources, if there are any

    @property
    def probabilities(self) -> "Tensor":
        """P itself, which costs another pass over the target, and for a large one much memory."""


@dataclass(frozen=True)
class Rule:
    name: str
    meaning: str
    score: Callable[[TargetView], float | None] | None = None  # the highest is chosen; None where it does not apply
    uses_labels: bool = False  # then it has no score, and goes by the target's accuracy
    needs: str = ""  # what a run must have had to record it


RULES = {
    rule.name: rule
    for rule in (
        Rule(LAST, "the last evaluation point"),
        Rule("entropy", "the evaluation point with the least prediction entropy", lambda view: -view.mean_entropy),
        Rule(
            "im",
            "the evaluation point with the most mutual information",
            lambda view: view.entropy_of_mean - view.mean_entropy,
        ),
        Rule("bnm", "the evaluation point with the largest nuclear norm", lambda view: view.nuclear_norm),
        Rule(
            "source-val",
            "the evaluation point that is best on held-out source images",
            lambda view: view.source_accuracy,
            needs="a source hold-out: run with --set holdout=0.1",
        ),
        Rule(
            ORACLE,
            "the evaluation point with the best target accuracy, which uses target labels",
            uses_labels=True,
            needs="a target with labels",
        ),
    )
}


def require_rule(name: str) -> None:
    if name not in RULES:
        raise unknown_name("selection rule", name, RULES)


def not_recorded(name: str) -> UsageError:
    message = f"These runs do not record the selection rule {name}."
    if needs := RULES[name].needs:
        message += f" It needs {needs}."
    return UsageError(message)
