"""Which checkpoint each selection rule takes."""

from mudabench.names import RULES, Rule
from mudabench.store.record import Checkpoint


def choose_checkpoints(checkpoints: list[Checkpoint]) -> dict[Rule, int]:
    """The position of the checkpoint that each applicable rule prefers. A tie goes to the later one."""
    values: dict[Rule, list[float]] = {rule: [c.scores[rule] for c in checkpoints] for rule in checkpoints[0].scores}
    values["last"] = [checkpoint.step for checkpoint in checkpoints]
    values["oracle"] = [checkpoint.accuracy for checkpoint in checkpoints if checkpoint.accuracy is not None]
    return {rule: max(zip(values[rule], range(len(checkpoints)), strict=True))[1] for rule in RULES if values.get(rule)}
