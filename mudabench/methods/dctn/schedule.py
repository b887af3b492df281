"""How DCTN's training is divided into pre-training and rounds."""

import math
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

Activity = Literal["classification", "adversarial"]

# The released code gives each round 10 epochs of classification and 5 of adversarial training.
_EPOCHS: dict[Activity, int] = {"classification": 10, "adversarial": 5}

# Its pre-training: (steps, SGD rate).
PAPER_PRETRAINING = ((400, 1e-3), (400, 2e-4), (400, 4e-5))
PAPER_ADAM_LR = 1e-5

# Under category shift, confusion is complete only once the whole target looks like one source's classes. So the
# adversarial part, which has a fixed length in the released code, stops growing at this budget.
ADVERSARIAL_BUDGET = 2000


class Stretch(NamedTuple):
    activity: Activity
    steps: int


def _activities(rounds: int, adversarial: bool) -> list[Activity]:
    if not adversarial:
        return ["classification"] * rounds
    # The released code never evaluates the last round's adversarial step, so it is left out.
    return (list(_EPOCHS) * rounds)[:-1]


def rounds_within(steps: int, rounds: int, adversarial: bool, budget: int) -> list[Stretch]:
    """Share out exactly `steps` of a run's `budget`, in the released code's proportions.

    A round needs three steps, so few make fewer. What a long budget would add to an adversarial stretch goes to the
    classification that follows it.
    """
    activities = _activities(max(1, min(rounds, steps // 3)), adversarial)
    epochs = list(accumulate((_EPOCHS[activity] for activity in activities), initial=0))
    ends = [round(steps * done / epochs[-1]) for done in epochs]
    kept_share = min(1, ADVERSARIAL_BUDGET / budget)
    for i, activity in enumerate(activities):
        if activity == "adversarial":
            ends[i + 1] = ends[i] + round(kept_share * (ends[i + 1] - ends[i]))
    return [Stretch(activity, end - start) for activity, (start, end) in zip(activities, pairwise(ends), strict=True)]


def paper_rounds(target_size: int, batch_size: int, rounds: int, adversarial: bool) -> list[Stretch]:
    epoch = math.ceil(target_size / batch_size)
    return [Stretch(activity, _EPOCHS[activity] * epoch) for activity in _activities(rounds, adversarial)]
