"""Schedules over the progress p of a run, which goes from 0 to 1."""

import math

import torch
from torch import Tensor


def ramp(progress: Tensor) -> Tensor:
    """2 / (1 + exp(−10p)) − 1, which is tanh(5p): an adaptation term's weight, rising from 0 to 1."""
    return torch.tanh(5 * progress)


def anneal(progress: float) -> float:
    """(1 + 10p)^−0.75: the factor on the learning rate, falling from 1 to 0.166."""
    return float((1 + 10 * progress) ** -0.75)


def round_length(steps: int, rounds: int) -> int:
    """The fewest steps that make no more than so many rounds."""
    return max(1, math.ceil(steps / rounds))
