from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from mudabench.interface.base import Context, MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch
from mudabench.interface.single_head import SingleHead
from mudabench.nn import Backbone, binary_loss, domain_discriminator, ramp, reverse_gradient


def adversary_width(backbone: Backbone) -> int:
    """The usual 1,024 hidden units suit a pretrained backbone, which learns at a tenth of their rate.

    Against a small network that learns at the full rate they make the game oscillate, so there the two are as wide.
    """
    return 1024 if backbone.pretrained else backbone.width


def discriminator_for(backbone: Backbone, width: int) -> torch.nn.Module:
    return domain_discriminator(width, adversary_width(backbone))


def reversed_domain_loss(discriminator: torch.nn.Module, source: Tensor, target: Tensor, scale: Tensor) -> Tensor:
    """The discriminator's mean loss on the two domains. `scale` weighs only the reversed gradient."""
    logits = discriminator(reverse_gradient(torch.cat([source, target]), scale))
    return binary_loss(logits[: len(source)], logits[len(source) :]) / 2


@register("revgrad")
class RevGrad(SingleHead):
    """Learn features that a domain discriminator cannot tell apart, by reversing its gradient."""

    title = "RevGrad"
    citation = "Ganin and Lempitsky, 2015. Unsupervised Domain Adaptation by Backpropagation"
    bottleneck_width = 256

    class Config(MethodConfig):
        weight: Annotated[float, Search(0.01, 100, log=True)] = Field(
            default=1.0, ge=0, description="where the reversed gradient's ramp ends"
        )

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.discriminator = discriminator_for(self.backbone, self.width)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        source, target = self.embed(batch.source.x), self.embed(batch.target.x)
        scale = self.config.weight * ramp(batch.progress)
        return {
            "classification": cross_entropy(self.head(source), batch.source.y),
            "domain": reversed_domain_loss(self.discriminator, source, target, scale),
        }
