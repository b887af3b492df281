"""The source-only baseline, and the two baselines that adapt only batch norm."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from mudabench.interface.base import Context, DeepMethod, MethodConfig
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch, Phase, TrainingData, Update
from mudabench.nn import Prediction, SourceHeads, reestimate_batch_norm


class HeadPerSource(DeepMethod):
    """A shared backbone with one linear head for each source."""

    multi_source = True

    def __init__(self, config: MethodConfig, context: Context) -> None:
        super().__init__(config, context)
        self.heads = SourceHeads(self.backbone.width, context.source_classes, context.num_classes)

    def embed_sources(self, batch: Batch) -> list[Tensor]:
        """Return each source's features. Each has its own forward pass, so that batch norm uses its own statistics."""
        return [self.embed(source.x) for source in batch.sources]

    def source_losses(self, batch: Batch, features: Sequence[Tensor], heads: SourceHeads | None = None) -> Tensor:
        """Return each source's cross-entropy under its own head."""
        heads = self.heads if heads is None else heads
        return torch.stack([cross_entropy(heads(features[j], j), source.y) for j, source in enumerate(batch.sources)])

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return {"classification": self.source_losses(batch, self.embed_sources(batch)).sum()}

    def predict(self, x: Tensor) -> Prediction:
        return self.heads.predict(self.embed(x))


@register("source-only")
class SourceOnly(HeadPerSource):
    """Cross-entropy on the sources. No target image touches the network in training."""

    title = "Source only"

    def phases(self) -> Sequence[Phase]:
        return [Phase(steps=self.context.steps, updates=[Update(loss=self.loss, target=False)])]


@register("bn-only")
class BatchNormOnly(HeadPerSource):
    """The control: target batches pass through the network, and so into batch norm, with no loss on them."""

    title = "BN only"

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        terms = super().loss(batch)
        with torch.no_grad():
            self.backbone(batch.target.x)
        return terms


@register("adabn")
class AdaBN(SourceOnly):
    """Source-only training, with batch norm's statistics re-estimated on the target."""

    title = "AdaBN"
    citation = "Li et al., 2016. Revisiting Batch Normalization for Practical Domain Adaptation"

    def before_prediction(self, data: TrainingData) -> None:
        reestimate_batch_norm(self.backbone, data.target_batches())
