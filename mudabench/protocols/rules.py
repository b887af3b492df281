"""Selection rules, which choose one of a run's evaluation points, and one of a grid's settings or a search's trials."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeVar

from mudabench.core.errors import MudabenchError, UsageError, unknown_name
from mudabench.core.unloading import on_unload
from mudabench.protocols.registering import checked_name, is_built_in, meaning_of

if TYPE_CHECKING:
    from torch import Tensor

LAST = "last"
ORACLE = "oracle"

_OF_A_PLUGIN = "the evaluation point that a plug-in's rule scores highest"
_CLUSTERED_PER_CLASS, _FEWEST_CLUSTERED, _MOST_CLUSTERED = 10, 200, 2048


class TargetView(Protocol):
    """What a rule sees at an evaluation point. P has each target sample's probabilities in a row, and H is entropy."""

    num_classes: int
    mean_entropy: float  # the mean of H(P_i)
    entropy_of_mean: float  # H(the mean of P_i)
    nuclear_norm: float  # the sum of P's singular values, over its rows
    source_accuracy: float | None  # on the held-out samples of the sources, if there are any

    @property
    def predicted(self) -> "Tensor":
        """Each sample's likeliest class."""

    @property
    def probabilities(self) -> "Tensor":
        """P itself, which costs another pass over the target, and for a large one much memory."""

    @property
    def features(self) -> "Tensor":
        """A row for each sample, at a like cost: a deep method's `embed`, or a shallow one's inputs."""

    def sample(self, size: int) -> "TargetView":
        """The same, with tensors of at most `size` rows: a random sample, and the same one each time."""


Score = Callable[[TargetView], float | None]
_RuleFunction = TypeVar("_RuleFunction", bound=Score)


@dataclass(frozen=True)
class Rule:
    name: str
    meaning: str
    score: Score | None = None  # the highest is chosen; None where it does not apply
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


def register_rule(name: str) -> Callable[[_RuleFunction], _RuleFunction]:
    """Have every new run score each of its evaluation points with a function of a `TargetView`. The highest is chosen.

    name: what `--selection` calls it. The first line of the function's docstring goes into captions.

    >>> @mudabench.register_rule("surest")
    ... def surest(view):
    ...     return view.probabilities.amax(dim=1).mean()
    """
    name = checked_name(name, "rule")

    def add(score: _RuleFunction) -> _RuleFunction:
        if name in RULES and is_built_in(RULES[name].score):
            raise MudabenchError(f"{name} is a built-in rule. Register yours under another name.")
        RULES[name] = Rule(name, meaning_of(score, _OF_A_PLUGIN), score)
        return score

    return add


@register_rule("cluster")
def cluster(view: TargetView) -> float | None:
    """The evaluation point whose classes agree best with k-means clusters of the target's features."""
    from mudabench.protocols.clustering import adjusted_mutual_information, k_means

    size = min(max(_CLUSTERED_PER_CLASS * view.num_classes, _FEWEST_CLUSTERED), _MOST_CLUSTERED)
    sample = view.sample(size)
    if not (features := sample.features).isfinite().all():
        return None
    return adjusted_mutual_information(sample.predicted.numpy(), k_means(features.numpy(), view.num_classes))


def plugin_rules() -> dict[str, Score]:
    return {name: rule.score for name, rule in RULES.items() if rule.score and not is_built_in(rule.score)}


def _forget(module: str) -> None:
    for name, score in plugin_rules().items():
        if getattr(score, "__module__", None) == module:
            del RULES[name]


on_unload.append(_forget)


def rule_named(name: str) -> Rule:
    """A run stores a rule's scores, so a report needs no plug-in's code."""
    return RULES.get(name) or Rule(name, _OF_A_PLUGIN)


def in_order(names: Iterable[str]) -> list[str]:
    """The built-in rules that use no label, those of plug-ins, and the oracle."""
    built_in = [name for name, rule in RULES.items() if is_built_in(rule.score)]
    place = {name: position for position, name in enumerate(built_in)}
    return sorted(set(names), key=lambda name: (name == ORACLE, place.get(name, len(place)), name))


def scoring(names: Iterable[str]) -> list[str]:
    """Those that have a score of their own."""
    return [name for name in names if name not in (LAST, ORACLE)]


def not_recorded(name: str) -> UsageError:
    message = f"These runs do not record the selection rule {name}."
    if needs := rule_named(name).needs:
        message += f" It needs {needs}."
    return UsageError(message)


def unknown_rule(name: str, recorded: Iterable[str]) -> UsageError:
    error = unknown_name("selection rule", name, in_order([*RULES, *recorded]))
    return UsageError(f"{error} For a rule of your own, add --plugin FILE.")
