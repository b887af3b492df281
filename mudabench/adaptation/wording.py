"""How `adapt` writes figures and lists in its sentences."""

from collections.abc import Sequence

from mudabench.adaptation.scores import Figure
from mudabench.core.text import some_of
from mudabench.methods.committee.findings import Metric

METRIC_NAMES: dict[Metric, str] = {"accuracy": "accuracy", "class-mean": "class-mean accuracy"}

_LISTED = 7
_SAMPLES_FOR_A_DECIMAL = 100


def percent(value: float, samples: int = 0) -> str:
    """Format a percentage without rounding it to 0% or 100%. It has a decimal if it comes from enough `samples`."""
    decimals = int(samples > _SAMPLES_FOR_A_DECIMAL)
    step = 10**-decimals
    if 0 < value < step / 2:
        return f"<{step}%"
    if 100 - step / 2 <= round(value, 9) < 100:
        return f">{100 - step}%"
    return f"{value:.{decimals}f}%"


def interval(score: Figure) -> str:
    return f"{percent(score.low)} to {percent(score.high)}"


def points(difference: float) -> str:
    """Format the size of a difference between two percentages."""
    size = round(abs(difference))
    if size == 0:
        return "less than a point"
    return "1 point" if size == 1 else f"{size} points"


def listed(items: Sequence[str]) -> str:
    """Join the items as in a sentence, and shorten a long list."""
    if 1 < len(items) <= _LISTED:
        return f"{', '.join(items[:-1])} and {items[-1]}"
    return some_of(items, _LISTED)
