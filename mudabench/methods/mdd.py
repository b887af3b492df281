"""MDD, margin disparity discrepancy. What the code calls the rival is the paper's auxiliary classifier."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from mudabench.interface.base import Context, DeepMethod, MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch
from mudabench.nn import in_float32, ramp, reverse_gradient
from mudabench.nn.adversarial import adversary_width

_BOTTLENECK_WIDTH = 1024


def _head(width: int, hidden: int, num_classes: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Dropout(0.5), nn.Linear(hidden, num_classes))


@in_float32
def agreement_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return −mean_i ln min(1, 1 − P_i(label_i) + 10⁻⁶), which is least when the labels get no probability."""
    chosen = logits.softmax(dim=-1).gather(1, labels[:, None])
    return -(1 - chosen + 1e-6).clamp_max(1).log().mean()


@register("mdd")
class MDD(DeepMethod):
    """A rival head learns to agree with the main one on the source alone, and the features learn to foil it."""

    title = "MDD"
    citation = "Zhang et al., 2019. Bridging Theory and Algorithm for Domain Adaptation"

    class Config(MethodConfig):
        weight: Annotated[float, Search(0.01, 1, log=True)] = Field(
            default=0.1, ge=0, description="where the reversed gradient's ramp ends"
        )
        margin: Annotated[float, Search(1, 6)] = Field(
            default=4.0, gt=0, description="γ, on the rival's loss on the source"
        )

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.bottleneck, width = self.backbone.bottleneck(_BOTTLENECK_WIDTH)
        self.dropout = nn.Dropout(0.5)
        self.head = _head(width, adversary_width(self.backbone), context.num_classes)
        self.rival = _head(width, adversary_width(self.backbone), context.num_classes)

    def embed(self, x: Tensor) -> Tensor:
        features: Tensor = self.bottleneck(self.backbone(x).pooled)
        return features

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        features = self.dropout(torch.cat([self.embed(batch.source.x), self.embed(batch.target.x)]))
        logits = self.head(features)
        source_rows = len(batch.source.x)
        scale = self.config.weight * ramp(batch.progress)
        rival = self.rival(reverse_gradient(features, scale))
        labels = logits.argmax(dim=1)
        return {
            "classification": cross_entropy(logits[:source_rows], batch.source.y),
            "disparity (source)": self.config.margin * cross_entropy(rival[:source_rows], labels[:source_rows]),
            "disparity (target)": agreement_loss(rival[source_rows:], labels[source_rows:]),
        }

    def predict(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.embed(x))
        return logits.float().softmax(dim=-1)
