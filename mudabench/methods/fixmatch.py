"""FixMatch, which trains on strongly augmented target images with confident pseudo-labels."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from mudabench.interface.base import MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch, Logged, Phase, Terms, Update
from mudabench.interface.single_head import SingleHead


def masked_cross_entropy(logits: Tensor, labels: Tensor, kept: Tensor) -> Tensor:
    """Return mean_i kept_i · CE_i. The mean is over the whole batch, so it grows as more images are kept."""
    return (cross_entropy(logits, labels, reduction="none") * kept).mean()


@register("fixmatch")
class FixMatch(SingleHead):
    """Teach a strongly augmented target image the confident prediction on its plain view."""

    title = "FixMatch"
    citation = "Sohn et al., 2020. FixMatch: Simplifying Semi-Supervised Learning with Consistency and Confidence"
    tracks = ("full",)
    bottleneck_width = 256

    class Config(MethodConfig):
        weight: Annotated[float, Search(0.1, 10, log=True)] = Field(
            default=1.0, ge=0, description="on the pseudo-labels' cross-entropy, with no ramp"
        )
        threshold: Annotated[float, Search(0.5, 0.99)] = Field(
            default=0.9, ge=0, le=1, description="a pseudo-label needs more confidence than this"
        )

    def phases(self) -> Sequence[Phase]:
        return [Phase(steps=self.context.steps, updates=[Update(loss=self.loss, strong_target=True)])]

    def loss(self, batch: Batch) -> Terms:
        with torch.no_grad():
            confidence, labels = self.predict(batch.target.x).max(dim=1)
        kept = confidence > self.config.threshold
        source_logits = self.head(self.embed(batch.source.x))
        strong_logits = self.head(self.embed(batch.target.strong))
        return {
            "classification": cross_entropy(source_logits, batch.source.y),
            "pseudo-label": self.config.weight * masked_cross_entropy(strong_logits, labels, kept),
            "share kept": Logged(kept.float().mean()),
        }
