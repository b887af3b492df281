"""The two backbones for signals: fixed kernels in the manner of MiniRocket, and a small CNN."""

import itertools
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mudabench.nn.backbone import Backbone, FlatBackbone

_TAPS = 9
_KERNELS = 84  # the ways to choose three of nine taps
_DILATIONS = 6
_THRESHOLDS = 4  # for each kernel and dilation
_MOST_SUMMED_CHANNELS = 9
KERNEL_FEATURES = _DILATIONS * _THRESHOLDS * _KERNELS

_STEPS_AT_ONCE = 4096  # of all the signals in a batch, so that its outputs stay in the processor's cache
_STEPS_FOR_THRESHOLDS = 8192
_FEWEST_SIGNALS_FOR_THRESHOLDS = 16
# Where a signal is flat or takes few values, many outputs equal a threshold. Rounding must not decide those.
_MARGIN = 1e-3
_GOLDEN_RATIO = (1 + 5**0.5) / 2


class Kernels(NamedTuple):
    """Fixed convolutions. A feature is the share of one convolution's outputs that lie above a threshold.

    The design follows Dempster et al., 2021. MiniRocket: A Very Fast (Almost) Deterministic Transform for Time Series
    Classification.
    """

    channels: Tensor  # (dilations, kernels, channels): 1 where a kernel takes the channel into its sum
    thresholds: Tensor  # (dilations, thresholds, kernels)

    @classmethod
    def fitted_to(cls, signals: Tensor) -> Self:
        """Draw each kernel's channels from a fixed seed, and take its thresholds from its outputs on some signals."""
        count, channels, length = signals.shape
        wanted = max(_STEPS_FOR_THRESHOLDS // length, _FEWEST_SIGNALS_FOR_THRESHOLDS)
        examples = signals[np.linspace(0, count - 1, min(wanted, count)).astype(int)]
        chosen = _random_channels(channels)
        # Multiples of the golden ratio spread the quantiles evenly, however few of them one kernel has.
        shares = (np.arange(1, KERNEL_FEATURES + 1) * _GOLDEN_RATIO % 1).reshape(_DILATIONS, _KERNELS, _THRESHOLDS)
        thresholds = []
        for weights, dilation, of_dilation in zip(_weights(chosen), dilations(length), shares, strict=True):
            outputs = _convolve(examples, weights, dilation).transpose(0, 1).flatten(1)
            ordered = np.sort(outputs.numpy(), axis=1)
            ranks = (of_dilation * ordered.shape[1]).astype(int)
            thresholds.append(np.take_along_axis(ordered, ranks, axis=1).T)
        return cls(chosen, torch.from_numpy(np.array(thresholds)) + _MARGIN)

    def to(self, device: torch.device) -> Self:
        return type(self)(self.channels.to(device), self.thresholds.to(device))

    def features(self, signals: Tensor) -> Tensor:
        """Return the features of a batch of (signals, channels, length)."""
        length = signals.shape[2]
        convolutions = list(zip(_weights(self.channels), dilations(length), self.thresholds, strict=True))
        batches = []
        for batch in signals.split(max(1, _STEPS_AT_ONCE // length)):
            counts = []
            # Floats are summed about twice as fast as booleans, which torch first converts to integers.
            is_above = batch.new_empty(len(batch), _KERNELS, length)
            for weights, dilation, thresholds in convolutions:
                outputs = _convolve(batch, weights, dilation)
                counts += [torch.gt(outputs, each[:, None], out=is_above).sum(dim=2) for each in thresholds]
            batches.append(torch.cat(counts, dim=1))
        return torch.cat(batches) / length


def dilations(length: int) -> list[int]:
    """Return dilations that are evenly spaced in the logarithm, up to the one at which a kernel spans the signal."""
    largest = max(1, (length - 1) // (_TAPS - 1))
    return [round(each) for each in np.geomspace(1, largest, _DILATIONS)]


def _random_channels(channels: int) -> Tensor:
    """Draw each kernel's channels. Their number is uniform in the logarithm, so many kernels see only one."""
    random = np.random.default_rng(0)
    most = min(channels, _MOST_SUMMED_CHANNELS)
    counts = ((most + 1) ** random.random((_DILATIONS, _KERNELS, 1))).astype(int)
    ranks = random.random((_DILATIONS, _KERNELS, channels)).argsort(axis=2)
    return torch.from_numpy(ranks < counts).float()


def _weights(channels: Tensor) -> Tensor:
    """Return the weights as (dilations, kernels, channels, taps). Three taps of a kernel are 2, and six are −1."""
    triples = itertools.combinations(range(_TAPS), 3)
    taps = channels.new_tensor([[2 if tap in triple else -1 for tap in range(_TAPS)] for triple in triples])
    return channels[:, :, :, None] * taps[:, None, :]


def _convolve(signals: Tensor, weights: Tensor, dilation: int) -> Tensor:
    """Return outputs as long as the signals. The taps sum to 0, so only the zero padding shows a signal's level."""
    return functional.conv1d(signals, weights, dilation=dilation, padding=_TAPS // 2 * dilation)


def cnn_1d(channels: int) -> Backbone:
    """Build the network of Ragab et al., 2023. AdaTime: A Benchmarking Suite for Domain Adaptation on Time Series.

    Its layers take a signal as an image of one row. Only then can torch lay out the channels last, which is quicker.
    """
    layers = nn.Sequential(
        nn.Unflatten(2, (1, -1)),
        *_block(channels, 64, kernel=5),
        nn.Dropout(0.5),
        *_block(64, 128, kernel=8),
        *_block(128, 128, kernel=8),
        _MeanOverTime(),
    )
    return FlatBackbone(layers, 128)


def _block(channels: int, out_channels: int, kernel: int) -> list[nn.Module]:
    convolution = nn.Conv2d(channels, out_channels, (1, kernel), padding=(0, kernel // 2), bias=False)
    # ReLU and pooling give the same in either order, and this one halves ReLU's work.
    return [convolution, nn.BatchNorm2d(out_channels), nn.MaxPool2d((1, 2), padding=(0, 1)), nn.ReLU()]


class _MeanOverTime(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean(dim=(2, 3))
