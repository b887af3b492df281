"""MFSAN and its two ablations.

Each source has a neck, which is a small network after the shared backbone, and a head after that. `disc` is the paper's
name for the heads' disagreement on the target.
"""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from mudabench.interface.base import Context, DeepMethod, MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch, Optimizer, Phase, Update
from mudabench.nn import Backbone, Prediction, SourceHeads, coral, dense_block, disagreement, mmd, ramp
from mudabench.nn.adversarial import discriminator_for, reversed_domain_loss

NECK_WIDTH = 256


def neck(backbone: Backbone) -> nn.Module:
    """Build one source's neck: 1×1, 3×3 and 1×1 convolutions, and then global pooling.

    If the backbone has no spatial map, each convolution becomes a dense layer.
    """
    inputs = (backbone.channels, NECK_WIDTH, NECK_WIDTH)
    if not backbone.spatial:
        return nn.Sequential(nn.Flatten(), *(dense_block(width, NECK_WIDTH) for width in inputs))
    layers: list[nn.Module] = []
    for channels, kernel in zip(inputs, (1, 3, 1), strict=True):
        convolution = nn.Conv2d(channels, NECK_WIDTH, kernel, padding=kernel // 2, bias=False)
        layers += [convolution, nn.BatchNorm2d(NECK_WIDTH), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())


@register("mfsan")
class MFSAN(DeepMethod):
    """Align each source with the target in a feature space of its own, and make the sources' heads agree."""

    title = "MFSAN"
    citation = (
        "Zhu, Zhuang and Wang, 2019. Aligning Domain-Specific Distribution and Classifier for Cross-Domain "
        "Classification from Multiple Sources"
    )
    protocols = ("multi-source",)
    multi_source = True
    sources_take_turns = True
    aligns_features: ClassVar[bool] = True
    aligns_heads: ClassVar[bool] = True

    class Config(MethodConfig):
        weight: Annotated[float, Search(0.01, 2, log=True)] = Field(
            default=1.0, ge=0, description="where the ramp of both adaptation terms ends"
        )
        alignment: Literal["mmd", "coral", "adversarial"] = Field(default="mmd", description="how features align")
        disc_norm: Literal["l1", "l2"] = Field(default="l1", description="absolute or squared differences")
        disc_on: Literal["probabilities", "features"] = Field(
            default="probabilities", description="'features' is what the released three-source code compares"
        )
        reset_momentum: bool = Field(default=False, description="forget momentum each iteration, as the 2018 code did")

    config: Config

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.necks = nn.ModuleList(neck(self.backbone) for _ in context.source_classes)
        self.heads = SourceHeads(NECK_WIDTH, context.source_classes, context.num_classes)
        if self.aligns_features and config.alignment == "adversarial":
            self.discriminators = nn.ModuleList(
                discriminator_for(self.backbone, NECK_WIDTH) for _ in context.source_classes
            )

    def phases(self) -> Sequence[Phase]:
        updates = [Update(loss=partial(self.source_loss, j), sources=[j]) for j in range(self.context.num_sources)]
        optimizers = []
        if self.config.reset_momentum:
            optimizers.append(Optimizer(kind="sgd", trains=[self], reset_each_pass=True))
        return [Phase(steps=self.context.steps, updates=updates, updates_per_step=1, optimizers=optimizers)]

    def source_loss(self, j: int, batch: Batch) -> dict[str, Tensor]:
        """Return the terms of a step on source `j`.

        They sum to CE_j + weight · ramp · (alignment_j + the mean over other sources k of disc(P_j, P_k)).
        """
        # The passes are in the released code's order, which decides batch norm's running statistics.
        source_map = self.backbone(batch.source.x).map
        target_map = self.backbone(batch.target.x).map
        targets = [neck(target_map) for neck in self.necks]
        source = self.necks[j](source_map)

        weight = self.config.weight * ramp(batch.progress)
        terms = {"classification": cross_entropy(self.heads(source, j), batch.source.y)}
        if self.aligns_features:
            terms[self.config.alignment] = self._alignment(j, source, targets[j], weight)
        if self.aligns_heads and len(targets) > 1:
            terms["disc"] = weight * self._disc(j, targets)
        return terms

    def _alignment(self, j: int, source: Tensor, target: Tensor, weight: Tensor) -> Tensor:
        """Return the loss that aligns source `j` with the target, in the features of that source's neck."""
        if self.config.alignment == "adversarial":
            return reversed_domain_loss(self.discriminators[j], source, target, weight)
        discrepancy = mmd if self.config.alignment == "mmd" else coral
        return weight * discrepancy(source, target)

    def _disc(self, j: int, targets: list[Tensor]) -> Tensor:
        """Return the mean disagreement on the target between head `j` and each other head."""
        on_features = self.config.disc_on == "features"
        outputs = []
        for k, features in enumerate(targets):
            compared = features if on_features else self.heads(features, k)
            outputs.append(compared.softmax(dim=-1))

        power = 1 if self.config.disc_norm == "l1" else 2
        disagreements = []
        for k, other in enumerate(outputs):
            if k != j:
                shared_classes = None if on_features else self.heads.owns[j] & self.heads.owns[k]
                disagreements.append(disagreement(outputs[j], other, shared_classes, power=power))
        return torch.stack(disagreements).mean()

    def _neck_features(self, x: Tensor) -> list[Tensor]:
        shared = self.backbone(x).map
        return [neck(shared) for neck in self.necks]

    def predict(self, x: Tensor) -> Prediction:
        return self.heads.predict(self._neck_features(x))

    def embed(self, x: Tensor) -> Tensor:
        return torch.cat(self._neck_features(x), dim=1)


@register("mfsan-mmd")
class MFSANWithoutDisc(MFSAN):
    """MFSAN with feature alignment alone."""

    title = "MFSAN_mmd"
    aligns_heads = False


@register("mfsan-disc")
class MFSANWithoutMMD(MFSAN):
    """MFSAN with the disc loss alone."""

    title = "MFSAN_disc"
    aligns_features = False
