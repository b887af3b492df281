"""Schedules over the progress p of a run, which goes from 0 to 1."""

import math

import torch
from torch import Tensor


def ramp(progress: Tensor) -> Tensor:
    """Return an adaptation term's weight, which rises from 0 to 1: 2 / (1 + exp(−10p)) − 1, or tanh(5p)."""
    return torch.tanh(5 * progress)


def anneal(progress: float) -> float:
    """Return the factor on the learning rate, which falls from 1 to 0.166: (1 + 10p)^−0.75."""
    return float((1 + 10 * progress) ** -0.75)


def round_length(steps: int, rounds: int) -> int:
    """Return the shortest length of a round that divides `steps` into at most `rounds` rounds."""
    return max(1, math.ceil(steps / rounds))
