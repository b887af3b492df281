"""MCD, maximum classifier discrepancy."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from mudabench.interface.base import Context, DeepMethod, MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch, Phase, Update
from mudabench.nn import Backbone, dense_block, disagreement
from mudabench.nn.adversarial import adversary_width


def _head(backbone: Backbone, num_classes: int) -> nn.Module:
    hidden = adversary_width(backbone)
    layers = [dense_block(backbone.width, hidden), nn.Dropout(0.5), dense_block(hidden, hidden), nn.Dropout(0.5)]
    return nn.Sequential(*layers, nn.Linear(hidden, num_classes))


def imbalance(probabilities: Tensor) -> Tensor:
    """Return −mean_c ln(the batch's mean probability of c), which is least when all classes are predicted equally."""
    return -probabilities.mean(dim=0).clamp_min(1e-6).log().mean()


@register("mcd")
class MCD(DeepMethod):
    """Two heads learn to disagree on the target, and the features learn to make them agree."""

    title = "MCD"
    citation = "Saito et al., 2018. Maximum Classifier Discrepancy for Unsupervised Domain Adaptation"
    joint_batch_norm = True

    class Config(MethodConfig):
        weight: Annotated[float, Search(1, 100, log=True)] = Field(
            default=10.0, ge=0, description="on the heads' disagreement"
        )
        balance_weight: float = Field(default=0.01, ge=0, description="against predicting few classes on the target")
        feature_updates: int = Field(default=4, ge=1, description="updates of the features on each batch")

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.heads = nn.ModuleList(_head(self.backbone, context.num_classes) for _ in range(2))

    def phases(self) -> Sequence[Phase]:
        features_update = Update(loss=self.features_loss, trains=[self.backbone], same_batch=True)
        updates = [Update(loss=self.loss), Update(loss=self.heads_loss, trains=[self.heads], same_batch=True)]
        updates += [features_update] * self.config.feature_updates
        return [Phase(steps=self.context.steps, updates=updates)]

    def _outputs(self, batch: Batch) -> tuple[list[Tensor], list[Tensor]]:
        """Return each head's logits on the source, and each head's probabilities on the target."""
        features = self.embed(torch.cat([batch.source.x, batch.target.x]))
        source_rows = len(batch.source.x)
        logits = [head(features) for head in self.heads]
        source_logits = [each[:source_rows] for each in logits]
        target_probabilities = [each[source_rows:].softmax(dim=-1) for each in logits]
        return source_logits, target_probabilities

    def _supervised(self, batch: Batch, source: list[Tensor], target: list[Tensor]) -> dict[str, Tensor]:
        """Return both heads' cross-entropy on the source, and a penalty for predicting few classes on the target."""
        return {
            "classification": cross_entropy(source[0], batch.source.y) + cross_entropy(source[1], batch.source.y),
            "balance": self.config.balance_weight * (imbalance(target[0]) + imbalance(target[1])),
        }

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return self._supervised(batch, *self._outputs(batch))

    def heads_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Return the terms that train the heads to disagree on the target, while they fit the source."""
        source, target = self._outputs(batch)
        terms = self._supervised(batch, source, target)
        return terms | {"disc (heads)": -self.config.weight * disagreement(target[0], target[1])}

    def features_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Return the term that trains the backbone to make the heads agree."""
        _, (first, second) = self._outputs(batch)
        return {"disc": self.config.weight * disagreement(first, second)}

    def predict(self, x: Tensor) -> Tensor:
        features = self.embed(x)
        return torch.stack([head(features).float().softmax(dim=-1) for head in self.heads]).mean(dim=0)
