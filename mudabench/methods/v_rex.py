"""V-REx, risk extrapolation by the variance of the sources' losses."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from mudabench.interface.base import MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch, Phase, Update
from mudabench.interface.single_head import SingleHead


@register("v-rex")
class VREx(SingleHead):
    """Keep the sources' losses both low and equal. No target sample touches the network in training."""

    title = "V-REx"
    citation = "Krueger et al., 2021. Out-of-Distribution Generalization via Risk Extrapolation (REx)"
    protocols = ("multi-source",)
    multi_source = True
    joint_batch_norm = True

    class Config(MethodConfig):
        weight: Annotated[float, Search(0.1, 100, log=True)] = Field(
            default=10.0, ge=0, description="λ, on the variance of the sources' losses"
        )
        delay: Annotated[float, Search(0, 0.5)] = Field(
            default=0.1, ge=0, le=1, description="the share of the steps for which λ is still 1"
        )

    def phases(self) -> Sequence[Phase]:
        return [Phase(steps=self.context.steps, updates=[Update(loss=self.loss, target=False)])]

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.head(self.embed(torch.cat([source.x for source in batch.sources])))
        by_source = logits.split([len(source.y) for source in batch.sources])
        losses = torch.stack([cross_entropy(by_source[j], source.y) for j, source in enumerate(batch.sources)])
        weight = torch.where(batch.progress > self.config.delay, self.config.weight, 1.0)
        return {"classification": losses.mean(), "variance": weight * losses.var(correction=0)}
