"""How `adapt` writes figures and lists in its sentences."""

from collections.abc import Sequence

from mudabench.adaptation.scores import Figure
from mudabench.core.text import joined_with_and
from mudabench.methods.committee.findings import Metric

METRIC_NAMES: dict[Metric, str] = {"accuracy": "accuracy", "class-mean": "class-mean accuracy"}

_LISTED = 7
_SAMPLES_FOR_A_DECIMAL = 100
_NARROW_INTERVAL = 3  # points


def percent(value: float, decimals: int = 0) -> str:
    """Format a percentage, without rounding it to 0% or 100%."""
    step = 10**-decimals
    if 0 < round(value, 9) < step / 2:
        return f"<{step}%"
    if 100 - step / 2 <= round(value, 9) < 100:
        return f">{100 - step}%"
    return f"{abs(value):.{decimals}f}%"


def decimals_for(samples: int) -> int:
    """Return how many decimals a percentage of so many samples can have."""
    return int(samples > _SAMPLES_FOR_A_DECIMAL)


def interval_ends(score: Figure) -> tuple[str, str]:
    """Format the ends of a score's interval. A narrow one gets a decimal, so that its ends differ."""
    decimals = int(score.high - score.low < _NARROW_INTERVAL)
    return percent(score.low, decimals), percent(score.high, decimals)


def interval(score: Figure) -> str:
    return " to ".join(interval_ends(score))


def interval_in_points(lead: Figure) -> str:
    """Format the interval of a difference. An end that is near 0 gets a decimal, since its sign matters."""
    decimals = int(lead.high - lead.low < _NARROW_INTERVAL or min(abs(lead.low), abs(lead.high)) < 1)
    return f"{lead.low:+.{decimals}f} to {lead.high:+.{decimals}f} points".replace("-", "−")


def points(difference: float) -> str:
    """Format the size of a difference between two percentages."""
    size = round(abs(difference))
    if size == 0:
        return "less than a point"
    return "1 point" if size == 1 else f"{size} points"


def listed(items: Sequence[str]) -> str:
    """Join the items as in a sentence, and shorten a long list."""
    return joined_with_and(items, _LISTED)
