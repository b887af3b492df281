"""How DCTN's training is divided into pre-training and rounds."""

import math
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

Activity = Literal["classification", "adversarial"]

# The released code gives each round 10 epochs of classification and 5 of adversarial training.
_EPOCHS: dict[Activity, int] = {"classification": 10, "adversarial": 5}

# The released code's pre-training has three phases, each given here as its steps and its SGD rate.
PAPER_PRETRAINING = ((400, 1e-3), (400, 2e-4), (400, 4e-5))
PAPER_ADAM_LR = 1e-5

# Under category shift, confusion is complete only once the whole target looks like one source's classes. So the
# adversarial part, which has a fixed length in the released code, stops growing at this budget.
ADVERSARIAL_BUDGET = 2000


class RoundPart(NamedTuple):
    """The classification part or the adversarial part of a round."""

    activity: Activity
    steps: int


def _activities(rounds: int, adversarial: bool) -> list[Activity]:
    """Return the activity of each part of each round, in order."""
    if not adversarial:
        return ["classification"] * rounds
    # The released code never evaluates the last round's adversarial step, so it is left out.
    return (list(_EPOCHS) * rounds)[:-1]


def rounds_within(steps: int, rounds: int, adversarial: bool, budget: int) -> list[RoundPart]:
    """Share out exactly `steps` of a run's `budget`, in the released code's proportions.

    A round needs three steps, so a small budget makes fewer rounds. The steps that a long budget would add to an
    adversarial part go to the classification that follows it.
    """
    activities = _activities(max(1, min(rounds, steps // 3)), adversarial)
    epochs = list(accumulate((_EPOCHS[activity] for activity in activities), initial=0))
    ends = [round(steps * done / epochs[-1]) for done in epochs]
    kept_share = min(1, ADVERSARIAL_BUDGET / budget)
    for i, activity in enumerate(activities):
        if activity == "adversarial":
            ends[i + 1] = ends[i] + round(kept_share * (ends[i + 1] - ends[i]))
    lengths = [end - start for start, end in pairwise(ends)]
    return [RoundPart(activity, length) for activity, length in zip(activities, lengths, strict=True)]


def paper_rounds(target_size: int, batch_size: int, rounds: int, adversarial: bool) -> list[RoundPart]:
    """Return the rounds at the released code's lengths, in epochs of the target, whatever the budget."""
    epoch = math.ceil(target_size / batch_size)
    return [RoundPart(activity, _EPOCHS[activity] * epoch) for activity in _activities(rounds, adversarial)]
