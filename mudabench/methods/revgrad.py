"""RevGrad, also known as DANN."""

from typing import Annotated

from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from mudabench.interface.base import Context, MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch
from mudabench.interface.single_head import SingleHead
from mudabench.nn import ramp
from mudabench.nn.adversarial import discriminator_for, reversed_domain_loss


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
        source = self.embed(batch.source.x)
        target = self.embed(batch.target.x)
        scale = self.config.weight * ramp(batch.progress)
        return {
            "classification": cross_entropy(self.head(source), batch.source.y),
            "domain": reversed_domain_loss(self.discriminator, source, target, scale),
        }
