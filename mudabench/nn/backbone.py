"""The interface between a backbone and the methods that use it."""

from dataclasses import dataclass
from typing import ClassVar, cast

import torch
from torch import Tensor, nn

from mudabench.nn.heads import dense_block


@dataclass(frozen=True, kw_only=True)
class Features:
    """A backbone's output for a batch: its last feature map, and the pooled vector."""

    map: Tensor  # (samples, channels, height, width); 1×1 where the backbone has no spatial map
    pooled: Tensor  # (samples, width)

    @classmethod
    def of(cls, pooled: Tensor) -> "Features":
        """Return the output of a backbone that gives one vector for each sample, and no spatial map."""
        return cls(map=pooled[:, :, None, None], pooled=pooled)


class Backbone(nn.Module):
    """A feature extractor: calling it on a batch gives `Features`."""

    width: int  # the length of the pooled vector
    channels: int  # the number of channels in the map
    spatial: bool  # whether the map is larger than 1×1
    pretrained: bool = True  # if not, each seed starts it afresh, and methods put no bottleneck after it
    modality: ClassVar[str] = "images"  # the samples that a plug-in's backbone takes

    def bottleneck(self, width: int, *, batch_norm: bool = True) -> tuple[nn.Module, int]:
        """Return a dense layer to put after the pooled vector, and the width that comes out of it.

        A backbone that is trained from scratch needs no new layer, and gives the identity.
        """
        if not self.pretrained:
            return nn.Identity(), self.width
        layer = dense_block(self.width, width) if batch_norm else nn.Sequential(nn.Linear(self.width, width), nn.ReLU())
        return layer, width


class PretrainedBackbone(Backbone):
    """A backbone that also declares the size and the normalisation of the images that it was trained on."""

    side: int
    mean: tuple[float, ...]
    std: tuple[float, ...]


def measured(backbone: Backbone, side: int | None = None) -> PretrainedBackbone:
    """Run a backbone on one blank image, and return it with its output shapes filled in.

    This also checks that it takes images of that `side`, which is by default its own.
    """
    missing = [name for name in ("side", "mean", "std") if not hasattr(backbone, name)]
    if missing:
        raise TypeError(f"it must declare {' and '.join(missing)}")
    result = cast(PretrainedBackbone, backbone)
    result.mean = tuple(result.mean)
    result.std = tuple(result.std)
    side = side or result.side
    if len(result.mean) != 3 or len(result.std) != 3 or min(result.std) <= 0:
        raise ValueError("its mean and std must be three numbers each, and std above 0")
    measure_output(result, torch.zeros(1, 3, side, side))
    result.pretrained = True
    return result


def measure_output(backbone: Backbone, example: Tensor) -> None:
    """Run a backbone on a batch, and fill in the shapes of its output."""
    with torch.no_grad():
        features = backbone.eval()(example)
    if not isinstance(features, Features) or (features.map.ndim, features.pooled.ndim) != (4, 2):
        raise TypeError(
            "it must return Features.of(vectors), or "
            "Features(map=(samples, channels, height, width), pooled=(samples, width))"
        )
    backbone.width = features.pooled.shape[1]
    backbone.channels = features.map.shape[1]
    backbone.spatial = getattr(backbone, "spatial", features.map.shape[2:] != (1, 1))


class FlatBackbone(Backbone):
    """A network trained from scratch whose output vector also serves as a 1×1 map."""

    def __init__(self, layers: nn.Module, width: int) -> None:
        super().__init__()
        self.layers = layers
        self.width = width
        self.channels = width
        self.spatial = False
        self.pretrained = False

    def forward(self, x: Tensor) -> Features:
        return Features.of(self.layers(x))
