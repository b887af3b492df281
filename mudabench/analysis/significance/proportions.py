"""Confidence intervals and a paired test that are valid for a handful of images.

An image scores from 0 to 1: the share of a row's seeds that get it right. Such scores vary no more than scores of 0 or
1 with the same mean, so they are summed and treated as counts.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc, betaincinv

from mudabench.analysis.significance.statistics import ALPHA


class PairedTest(NamedTuple):
    """A two-sided p-value, and the 95% interval of the difference."""

    p: float
    low: float
    high: float


def share_interval(count: float, total: int) -> tuple[float, float]:
    """Return the Clopper-Pearson 95% interval of a proportion. Shorter intervals cover too seldom at 20 images."""
    low = betaincinv(count, total - count + 1, ALPHA / 2) if count > 0 else 0
    high = betaincinv(count + 1, total - count, 1 - ALPHA / 2) if count < total else 1
    return float(low), float(high)


def paired_difference(differences: NDArray[np.floating]) -> PairedTest:
    """Test the difference between two rows, given the difference in their scores on each image.

    The p-value is from McNemar's exact test. The interval is for the share of images won minus the share lost, by Zou
    and Donner's MOVER method.
    """
    total = len(differences)
    wins = float(differences.clip(min=0).sum())
    losses = -float(differences.clip(max=0).sum())
    won = wins / total
    lost = losses / total
    won_low, won_high = share_interval(wins, total)
    lost_low, lost_high = share_interval(losses, total)
    # No image is both won and lost, so the two shares are negatively correlated. This is the size of that correlation.
    correlation = math.sqrt(won * lost / ((1 - won) * (1 - lost))) if won and lost else 0

    def margin(first: float, second: float) -> float:
        return math.sqrt(first**2 + second**2 + 2 * correlation * first * second)

    fewer, more = sorted((wins, losses))
    return PairedTest(
        p=min(1, 2 * float(betainc(more, fewer + 1, 0.5))) if more else 1,
        low=max(-1, won - lost - margin(won - won_low, lost_high - lost)),
        high=min(1, won - lost + margin(won_high - won, lost - lost_low)),
    )
