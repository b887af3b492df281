"""DRCN, which learns to classify the source and to reconstruct the target with one encoder."""

import math
from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, mse_loss

from mudabench.interface.base import Context, MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch, Phase, Update
from mudabench.interface.single_head import SingleHead


def image_decoder(width: int, side: int) -> nn.Module:
    """Build a decoder from features to an image of `side` pixels.

    A dense layer makes a map with a quarter of that side. Two rounds of upsampling and convolution follow.
    """
    return nn.Sequential(
        nn.Linear(width, 32 * (side // 4) ** 2),
        nn.ReLU(),
        nn.Unflatten(1, (32, side // 4, side // 4)),
        nn.Upsample(scale_factor=2),
        nn.Conv2d(32, 16, 3, padding=1),
        nn.ReLU(),
        nn.Upsample(scale_factor=2),
        nn.Conv2d(16, 3, 3, padding=1),
        nn.Hardtanh(),
    )


@register("drcn")
class DRCN(SingleHead):
    """Share the classifier's encoder with a denoising autoencoder of the target.

    With a CNN for digits it reconstructs the image. With a pretrained backbone it reconstructs the features.
    """

    title = "DRCN"
    citation = "Ghifary et al., 2016. Deep Reconstruction-Classification Networks for Unsupervised Domain Adaptation"
    bottleneck_width = 256

    class Config(MethodConfig):
        weight: Annotated[float, Search(0.1, 10, log=True)] = Field(
            default=1.0, ge=0, description="on the reconstruction loss"
        )
        noise: float = Field(default=0.5, ge=0, lt=1, description="the chance that an input value is zeroed")

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        if self.backbone.pretrained or context.has_tokens:
            self.decoder: nn.Module = nn.Linear(self.width, self.backbone.width)
        elif len(context.input_shape) == 1:
            self.decoder = nn.Linear(self.width, context.input_shape[0])
        elif len(context.input_shape) == 3 and context.input_shape[-1] % 4 == 0:
            self.decoder = image_decoder(self.width, context.input_shape[-1])
        else:
            dense = nn.Linear(self.width, math.prod(context.input_shape))
            self.decoder = nn.Sequential(dense, nn.Unflatten(1, context.input_shape))

    def phases(self) -> Sequence[Phase]:
        updates = [Update(loss=self.reconstruction_loss, sources=[]), Update(loss=self.loss, target=False)]
        return [Phase(steps=self.context.steps, updates=updates)]

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return {"classification": cross_entropy(self.head(self.embed(batch.source.x)), batch.source.y)}

    def reconstruction_loss(self, batch: Batch) -> dict[str, Tensor]:
        if self.context.has_tokens and not self.backbone.pretrained:
            return self.token_loss(batch.target.x)
        clean = batch.target.x
        encode = self.embed
        if self.backbone.pretrained:
            with torch.no_grad():
                clean = self.backbone(clean).pooled
            encode = self.bottleneck
        noisy = clean * (torch.rand_like(clean) >= self.config.noise)
        reconstructed = self.decoder(encode(noisy))
        return {"reconstruction": self.config.weight * mse_loss(reconstructed, clean)}

    def token_loss(self, tokens: Tensor) -> dict[str, Tensor]:
        """Reconstruct a whole text's features from some of its tokens, since token numbers have no distances."""
        with torch.no_grad():
            clean = self.backbone(tokens).pooled
        kept = tokens * (torch.rand_like(tokens, dtype=torch.float32) >= self.config.noise)
        return {"reconstruction": self.config.weight * mse_loss(self.decoder(self.embed(kept)), clean)}
