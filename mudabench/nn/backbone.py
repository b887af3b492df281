"""What every backbone offers a method."""

from dataclasses import dataclass

from torch import Tensor, nn

from mudabench.nn.heads import dense_block


@dataclass(frozen=True, kw_only=True)
class Features:
    map: Tensor  # (images, channels, height, width); 1×1 where the backbone has no spatial map
    pooled: Tensor  # (images, width)


class Backbone(nn.Module):
    """A feature extractor: calling it on a batch gives `Features`."""

    width: int  # of the pooled vector
    channels: int  # of the map
    spatial: bool  # whether the map is larger than 1×1
    pretrained: bool  # if not, it ends in a newly made dense layer

    def bottleneck(self, width: int, *, batch_norm: bool = True) -> tuple[nn.Module, int]:
        """Return a dense layer to put after the pooled vector, and the width that comes out of it.

        A backbone that already ends in a new dense layer needs no second one, and gives the identity.
        """
        if not self.pretrained:
            return nn.Identity(), self.width
        layer = dense_block(self.width, width) if batch_norm else nn.Sequential(nn.Linear(self.width, width), nn.ReLU())
        return layer, width


class FlatBackbone(Backbone):
    """A network trained from scratch whose output vector also serves as a 1×1 map."""

    def __init__(self, layers: nn.Module, width: int) -> None:
        super().__init__()
        self.layers = layers
        self.width = self.channels = width
        self.spatial = self.pretrained = False

    def forward(self, x: Tensor) -> Features:
        pooled = self.layers(x)
        return Features(map=pooled[:, :, None, None], pooled=pooled)
