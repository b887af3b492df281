"""RTN, the residual transfer network."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from mudabench.interface.base import Context, MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch
from mudabench.interface.single_head import SingleHead
from mudabench.nn import entropy, in_float32, mmd_from_gram, ramp


@in_float32
def fused_mmd(features: Tensor, logits: Tensor, source_rows: int) -> Tensor:
    """Return the MMD of the outer products z⊗g of features z and logits g. The source's rows come first.

    The outer products are never formed, since ⟨z⊗g, z′⊗g′⟩ = (z·z′)(g·g′).
    """
    return mmd_from_gram((features @ features.T) * (logits @ logits.T), source_rows)


@register("rtn")
class RTN(SingleHead):
    """Match features fused with logits, and let the source's classifier be the target's plus a residual."""

    title = "RTN"
    citation = "Long et al., 2016. Unsupervised Domain Adaptation with Residual Transfer Networks"
    bottleneck_width = 128
    bottleneck_batch_norm = False

    class Config(MethodConfig):
        weight: Annotated[float, Search(0.1, 10, log=True)] = Field(
            default=1.0, ge=0, description="where the MMD term's ramp ends"
        )
        entropy_weight: Annotated[float, Search(0.01, 1, log=True)] = Field(
            default=0.1, ge=0, description="where the entropy term's ramp ends"
        )

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        first = nn.Linear(context.num_classes, context.num_classes)
        second = nn.Linear(context.num_classes, context.num_classes)
        for layer in (first, second):
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.zeros_(layer.bias)
        self.residual = nn.Sequential(first, nn.ReLU(), second)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        features = torch.cat([self.embed(batch.source.x), self.embed(batch.target.x)])
        logits = self.head(features)
        source_rows = len(batch.source.x)
        source = logits[:source_rows]
        target = logits[source_rows:]
        return {
            "classification": cross_entropy(source + self.residual(source), batch.source.y),
            "mmd": self.config.weight * ramp(batch.progress) * fused_mmd(features, logits, source_rows),
            "entropy": self.config.entropy_weight * ramp(batch.progress) * entropy(target).mean(),
        }
