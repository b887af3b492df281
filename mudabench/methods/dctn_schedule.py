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


class Stretch(NamedTuple):
    activity: Activity
    steps: int


def _activities(rounds: int, adversarial: bool) -> list[Activity]:
    if not adversarial:
        return ["classification"] * rounds
    # The released code never evaluates the last round's adversarial step, so it is left out.
    return (list(_EPOCHS) * rounds)[:-1]


def rounds_within(steps: int, rounds: int, adversarial: bool) -> list[Stretch]:
    """Share out exactly `steps`, in the released code's proportions. A round needs three, so few make fewer."""
    activities = _activities(max(1, min(rounds, steps // 3)), adversarial)
    epochs = list(accumulate((_EPOCHS[activity] for activity in activities), initial=0))
    ends = [round(steps * done / epochs[-1]) for done in epochs]
    return [Stretch(activity, end - start) for activity, (start, end) in zip(activities, pairwise(ends), strict=True)]


def paper_rounds(target_size: int, batch_size: int, rounds: int, adversarial: bool) -> list[Stretch]:
    epoch = math.ceil(target_size / batch_size)
    return [Stretch(activity, _EPOCHS[activity] * epoch) for activity in _activities(rounds, adversarial)]
