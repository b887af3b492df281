"""Which evaluation point each selection rule takes."""

from mudabench.core.names import RULES, Rule
from mudabench.store.record import EvalPoint


def choose_points(points: list[EvalPoint]) -> dict[Rule, int]:
    """The position of the point that each applicable rule prefers. A tie goes to the later one."""
    values: dict[Rule, list[float]] = {rule: [c.scores[rule] for c in points] for rule in points[0].scores}
    values["last"] = [point.step for point in points]
    values["oracle"] = [point.accuracy for point in points if point.accuracy is not None]
    return {rule: max(zip(values[rule], range(len(points)), strict=True))[1] for rule in RULES if values.get(rule)}
