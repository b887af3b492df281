"""Small CNNs for digits, trained from scratch."""

from collections.abc import Callable
from typing import NamedTuple

from torch import nn

from mudabench.nn.backbone import Backbone, FlatBackbone
from mudabench.nn.heads import dense_block


def _conv_block(channels: int, out_channels: int, kernel: int) -> list[nn.Module]:
    convolution = nn.Conv2d(channels, out_channels, kernel, padding=kernel // 2, bias=False)
    return [convolution, nn.BatchNorm2d(out_channels), nn.ReLU()]


def _pooled_stack(channels: tuple[int, ...], width: int) -> Backbone:
    """Build a CNN of 3×3 blocks and one dense layer. Each block halves the image, and the last must leave 4×4."""
    layers: list[nn.Module] = []
    for before, after in zip((3, *channels), channels, strict=False):
        layers += [*_conv_block(before, after, 3), nn.MaxPool2d(2)]
    return FlatBackbone(nn.Sequential(*layers, nn.Flatten(), dense_block(channels[-1] * 4 * 4, width)), width)


def _digits_five() -> Backbone:
    """Build the network that Digits-five papers have used since M3SDA."""
    layers = nn.Sequential(
        *_conv_block(3, 64, 5),
        nn.MaxPool2d(3, stride=2, padding=1),
        *_conv_block(64, 64, 5),
        nn.MaxPool2d(3, stride=2, padding=1),
        *_conv_block(64, 128, 5),
        nn.Flatten(),
        dense_block(128 * 8 * 8, 3072),
        nn.Dropout(0.5),
        dense_block(3072, 2048),
    )
    return FlatBackbone(layers, 2048)


class DigitsNetwork(NamedTuple):
    """The side in pixels of the images that a network takes, and a function that builds it."""

    side: int
    build: Callable[[], Backbone]


DIGITS_NETWORKS = {
    "cnn-mini": DigitsNetwork(16, lambda: _pooled_stack((16, 32), 128)),
    "cnn-small": DigitsNetwork(32, lambda: _pooled_stack((16, 32, 64), 256)),
    "cnn-digits5": DigitsNetwork(32, _digits_five),
}
