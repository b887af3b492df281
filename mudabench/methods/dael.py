"""DAEL, an ensemble with one classifier head, or expert, for each source."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from mudabench.interface.base import MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch, Logged, Phase, Terms, Update
from mudabench.methods.source_only import HeadPerSource


def collaboration_loss(expert: Tensor, peers: Tensor, shared: Tensor, labels: Tensor) -> Tensor:
    """Return mean_i ‖the peers' mean P_i − the expert's P_i‖², with no gradient to the expert.

    The peers are the other experts, and `peers` has shape (peers, images, classes). `shared` (peers, classes) says
    which of the expert's classes each peer has. A class is averaged over the peers that have it. A class that no peer
    has adds nothing to the loss, and nor do its images.
    """
    owners = shared.sum(dim=0)
    differences = (peers.sum(dim=0) / owners.clamp_min(1) - expert.detach()) * (owners > 0)
    return (differences.square().sum(dim=1) * (owners[labels] > 0)).mean()


def ensemble_cross_entropy(logits: Tensor, owns: Tensor, labels: Tensor, kept: Tensor) -> Tensor:
    """Return the cross-entropy of the experts' mean prediction, with 0 for the images that are not `kept`.

    `logits` has shape (experts, images, classes). Each class is averaged over the experts that own it.
    """
    ensemble = logits.log_softmax(dim=-1).logsumexp(dim=0) - owns.sum(dim=0).to(logits.dtype).log()
    return -(ensemble.gather(1, labels[:, None])[:, 0] * kept).mean()


@register("dael")
class DAEL(HeadPerSource):
    """An expert for each source teaches the others, and the most confident expert teaches all on the target."""

    title = "DAEL"
    citation = "Zhou et al., 2021. Domain Adaptive Ensemble Learning"
    protocols = ("multi-source",)
    tracks = ("full",)

    class Config(MethodConfig):
        weight: Annotated[float, Search(0.05, 5, log=True)] = Field(
            default=0.5, ge=0, description="on the pseudo-labels' cross-entropy, with no ramp"
        )
        threshold: Annotated[float, Search(0.5, 0.99)] = Field(
            default=0.95, ge=0, le=1, description="the least confidence of a pseudo-label"
        )

    def phases(self) -> Sequence[Phase]:
        update = Update(loss=self.ensemble_loss, strong_sources=self.context.num_sources > 1, strong_target=True)
        return [Phase(steps=self.context.steps, updates=[update])]

    def experts(self, x: Tensor) -> Tensor:
        """Return every expert's logits, with shape (experts, images, classes)."""
        features = self.embed(x)
        return torch.stack([self.heads(features, j) for j in range(self.context.num_sources)]).float()

    def ensemble_loss(self, batch: Batch) -> Terms:
        # The passes are in the released code's order, which decides batch norm's running statistics.
        with torch.no_grad():
            probabilities = self.experts(batch.target.x).softmax(dim=-1)
            confidence, labels = probabilities.amax(dim=0).max(dim=1)
        kept = confidence >= self.config.threshold
        expert_logits = [self.heads(features, j).float() for j, features in enumerate(self.embed_sources(batch))]
        supervised = [cross_entropy(expert_logits[j], source.y) for j, source in enumerate(batch.sources)]
        terms: dict[str, Tensor | Logged] = {"classification": torch.stack(supervised).mean()}
        if len(expert_logits) > 1:
            collaboration = [self._collaboration(j, logits, batch) for j, logits in enumerate(expert_logits)]
            terms["collaboration"] = torch.stack(collaboration).mean()
        pseudo = ensemble_cross_entropy(self.experts(batch.target.strong), self.heads.owns, labels, kept)
        return terms | {"pseudo-label": self.config.weight * pseudo, "share kept": Logged(kept.float().mean())}

    def _collaboration(self, j: int, logits: Tensor, batch: Batch) -> Tensor:
        """Return the loss that teaches the other experts what expert `j` predicts for its own source."""

        def without_expert(rows: Tensor) -> Tensor:
            return torch.cat([rows[:j], rows[j + 1 :]])

        source = batch.sources[j]
        owns = self.heads.owns
        peers = without_expert(self.experts(source.strong)).softmax(dim=-1)
        shared = without_expert(owns) & owns[j]
        return collaboration_loss(logits.softmax(dim=-1), peers, shared, source.y)
