"""Which evaluation point each selection rule takes."""

from mudabench.core.names import RuleName
from mudabench.protocols.rules import LAST, ORACLE, in_order, rule_named
from mudabench.store.record import EvalPoint


def merit(rule: RuleName, point: EvalPoint) -> float | None:
    """The rule takes the point where this is highest. None if it cannot judge the point."""
    if rule == LAST:
        return point.step
    return point.accuracy if rule_named(rule).uses_labels else point.scores.get(rule)


def choose_points(points: list[EvalPoint]) -> dict[RuleName, int]:
    """The position of the point that each applicable rule prefers. A tie goes to the later one."""
    chosen = {}
    for rule in in_order([LAST, ORACLE, *(rule for point in points for rule in point.scores)]):
        merits = [(value, place) for place, point in enumerate(points) if (value := merit(rule, point)) is not None]
        if merits:
            chosen[rule] = max(merits)[1]
    return chosen
