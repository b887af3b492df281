"""CoDATS, adversarial adaptation with one discriminator over all the domains."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from mudabench.interface.base import Context, MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch, Optimizer, Phase, Update
from mudabench.interface.single_head import SingleHead
from mudabench.nn import dense_block, ramp, reverse_gradient
from mudabench.nn.adversarial import adversary_width


@register("codats")
class CoDATS(SingleHead):
    """Learn features from which one discriminator cannot tell which source, or the target, a sample comes from."""

    title = "CoDATS"
    citation = (
        "Wilson et al., 2020. Multi-Source Deep Domain Adaptation with Weak Supervision for Time-Series Sensor Data"
    )
    multi_source = True
    joint_batch_norm = True

    class Config(MethodConfig):
        weight: Annotated[float, Search(0.01, 100, log=True)] = Field(
            default=1.0, ge=0, description="where the reversed gradient's ramp ends"
        )

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        hidden = adversary_width(self.backbone)
        self.discriminator = nn.Sequential(
            dense_block(self.width, hidden), dense_block(hidden, hidden), nn.Linear(hidden, 1 + context.num_sources)
        )

    def phases(self) -> Sequence[Phase]:
        # The released code gives the discriminator's gradient to two equal optimisers, which doubles its step.
        twice = Optimizer(kind=None, trains=[self.discriminator], lr_scale=2)
        return [Phase(steps=self.context.steps, updates=[Update(loss=self.loss)], optimizers=[twice])]

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        inputs = [batch.target.x, *(source.x for source in batch.sources)]  # the target is domain 0
        features = self.embed(torch.cat(inputs))
        classes = torch.cat([source.y for source in batch.sources])
        domains = torch.cat([classes.new_full((len(x),), domain) for domain, x in enumerate(inputs)])
        reversed_features = reverse_gradient(features, self.config.weight * ramp(batch.progress))
        return {
            "classification": cross_entropy(self.head(features[len(batch.target.x) :]), classes),
            "domain": cross_entropy(self.discriminator(reversed_features), domains),
        }
