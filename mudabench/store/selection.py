"""Model selection within a run: which evaluation point (a step that predicted the target) each rule chooses."""

from mudabench.core.names import RuleName
from mudabench.protocols.rules import LAST, ORACLE, in_order, rule_named
from mudabench.store.record import EvalPoint


def merit(rule: RuleName, point: EvalPoint) -> float | None:
    """Return the value that a rule maximises over the evaluation points, or None if it cannot judge this point."""
    if rule == LAST:
        return point.step
    return point.accuracy if rule_named(rule).uses_labels else point.scores.get(rule)


def choose_points(points: list[EvalPoint]) -> dict[RuleName, int]:
    """Return the position of the point that each rule prefers. A tie goes to the later point.

    A rule that can judge none of the points is left out, as the oracle is on an unlabelled target.
    """
    rules = [LAST, ORACLE]
    for point in points:
        rules += point.scores
    chosen = {}
    for rule in in_order(rules):
        merits = [merit(rule, point) for point in points]
        judged = [(value, position) for position, value in enumerate(merits) if value is not None]
        if judged:
            _, chosen[rule] = max(judged)
    return chosen
