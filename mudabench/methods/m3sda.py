"""M3SDA and M3SDA-β, which match the moments of the domains' features."""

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
    """Return ½ (‖μ_a − μ_b‖ + ‖σ²_a − σ²_b‖), averaged over all pairs of domains a and b.

    μ and σ² hold each feature's mean and variance over the batch.
    """
    moments = [torch.stack([rows.mean(dim=0), rows.var(dim=0)]) for rows in domains]
    differences = torch.stack([first - second for first, second in combinations(moments, 2)])
    # The gradient of vector_norm at 0 is 0, whereas that of a square root is not finite.
    distance: Tensor = torch.linalg.vector_norm(differences, dim=-1).mean()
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
            features_update = Update(loss=self.features_loss, trains=[self.backbone], same_batch=True)
            updates += [features_update] * _FEATURE_UPDATES
        return [Phase(steps=self.context.steps, updates=updates)]

    def _classification(self, batch: Batch, sources: Sequence[Tensor]) -> Tensor:
        loss = self.source_losses(batch, sources).mean()
        if self.config.beta:
            return loss + self.source_losses(batch, sources, self.twins).mean()
        return loss

    def _head_disagreement(self, batch: Batch) -> Tensor:
        """Return how much each source's two heads disagree on the target, averaged over the sources."""
        target = self.embed(batch.target.x)
        by_source = []
        for j in range(self.context.num_sources):
            first = self.heads(target, j).softmax(dim=-1)
            second = self.twins(target, j).softmax(dim=-1)
            by_source.append(disagreement(first, second, self.heads.owns[j]))
        return torch.stack(by_source).mean()

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        sources = self.embed_sources(batch)
        return {
            "classification": self._classification(batch, sources),
            "moments": self.config.weight * moment_distance(*sources, self.embed(batch.target.x)),
        }

    def heads_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Return the terms that train each pair of heads to disagree on the target, while they fit their source."""
        return {
            "classification": self._classification(batch, self.embed_sources(batch)),
            "disc (heads)": -self._head_disagreement(batch),
        }

    def features_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Return the term that trains the backbone to make each pair of heads agree."""
        return {"disc": self._head_disagreement(batch)}
