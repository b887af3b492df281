from collections.abc import Sequence
from itertools import combinations
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from mudabench.interface.base import Context, MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch, Phase, Update
from mudabench.methods.source_only import HeadPerSource
from mudabench.nn import SourceHeads, disagreement, in_float32

_FEATURE_UPDATES = 4


@in_float32
def moment_distance(*domains: Tensor) -> Tensor:
    """½ (the mean over pairs of domains of ‖μ_a − μ_b‖, plus the same for the per-feature variances)."""
    moments = [torch.stack([rows.mean(dim=0), rows.var(dim=0)]) for rows in domains]
    gaps = torch.stack([first - second for first, second in combinations(moments, 2)])
    distance: Tensor = torch.linalg.vector_norm(gaps, dim=-1).mean()  # whose gradient at 0 is 0, unlike sqrt's
    return distance


@register("m3sda")
class M3SDA(HeadPerSource):
    """Match the first two moments of the features between every pair of domains."""

    title = "M3SDA"
    citation = "Peng et al., 2019. Moment Matching for Multi-Source Domain Adaptation"
    protocols = ("multi-source",)

    class Config(MethodConfig):
        weight: Annotated[float, Search(0.05, 5, log=True)] = Field(
            default=0.5, ge=0, description="on the moment distance, with no ramp"
        )
        beta: bool = Field(default=False, description="M3SDA-β: a second head per source, trained as in MCD")

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        if config.beta:
            self.twins = SourceHeads(self.backbone.width, context.source_classes, context.num_classes)

    def phases(self) -> Sequence[Phase]:
        updates = [Update(loss=self.loss)]
        if self.config.beta:
            updates.append(Update(loss=self.heads_loss, trains=[self.heads, self.twins], same_batch=True))
            updates += [Update(loss=self.features_loss, trains=[self.backbone], same_batch=True)] * _FEATURE_UPDATES
        return [Phase(steps=self.context.steps, updates=updates)]

    def _classification(self, batch: Batch, sources: Sequence[Tensor]) -> Tensor:
        loss = self.source_losses(batch, sources).mean()
        return loss + self.source_losses(batch, sources, self.twins).mean() if self.config.beta else loss

    def _disc(self, batch: Batch) -> Tensor:
        target = self.embed(batch.target.x)
        gaps = [
            disagreement(
                self.heads(target, j).softmax(dim=-1), self.twins(target, j).softmax(dim=-1), self.heads.owns[j]
            )
            for j in range(self.context.num_sources)
        ]
        return torch.stack(gaps).mean()

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        sources = self.embed_sources(batch)
        return {
            "classification": self._classification(batch, sources),
            "moments": self.config.weight * moment_distance(*sources, self.embed(batch.target.x)),
        }

    def heads_loss(self, batch: Batch) -> dict[str, Tensor]:
        return {
            "classification": self._classification(batch, self.embed_sources(batch)),
            "disc (heads)": -self._disc(batch),
        }

    def features_loss(self, batch: Batch) -> dict[str, Tensor]:
        return {"disc": self._disc(batch)}
