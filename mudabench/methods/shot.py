"""SHOT, and what the source-free methods share with it."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from mudabench.interface.base import Context, DeepMethod, MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch, Optimizer, Phase, TrainingData, Update
from mudabench.nn.centroids import Classifier, class_means, embed_target, nearest_centroid
from mudabench.nn.losses import information_loss, smoothed_cross_entropy
from mudabench.nn.schedules import round_length


class SourceFreeConfig(MethodConfig):
    pretraining: float = Field(default=0.5, gt=0, le=1, description="the share of the budget spent on the source")


def source_phase(method: DeepMethod, updates: Sequence[Update]) -> Phase:
    """Return the first phase of a source-free method, which is the only one that sees a source.

    It runs through a whole learning-rate schedule, as a separate run that trained a source model would.
    """
    steps = max(1, round(method.config.pretraining * method.context.steps))
    return Phase(steps=steps, updates=updates, optimizers=[Optimizer(kind=None, trains=[method], restart=True)])


class SourceFree(DeepMethod):
    """The base class of methods that train on the source alone, and then adapt on the target alone."""

    def __init__(self, config: SourceFreeConfig, context: Context) -> None:
        super().__init__(config, context)
        self.classifier = Classifier(self.backbone, context.num_classes)

    def phases(self) -> Sequence[Phase]:
        source = source_phase(self, [Update(loss=self.source_loss, target=False)])
        return [source, self.target_phase(source.steps, self.context.steps - source.steps)]

    def target_phase(self, start: int, steps: int) -> Phase:
        """Return the phase of `steps` steps that follows `start` steps on the source. It must draw no source batch."""
        raise NotImplementedError

    def source_loss(self, batch: Batch) -> dict[str, Tensor]:
        return {"classification": smoothed_cross_entropy(self.logits(batch.source.x), batch.source.y)}

    def embed(self, x: Tensor) -> Tensor:
        features: Tensor = self.classifier.bottleneck(self.backbone(x).pooled)
        return features

    def logits(self, x: Tensor) -> Tensor:
        return self.classifier.head(self.embed(x))

    def predict(self, x: Tensor) -> Tensor:
        return self.logits(x).float().softmax(dim=-1)


@register("shot")
class SHOT(SourceFree):
    """Fix the source's head, and fit the features to it with no source image, by information and pseudo-labels."""

    title = "SHOT"
    citation = (
        "Liang, Hu and Feng, 2020. Do We Really Need to Access the Source Data? Source Hypothesis Transfer for "
        "Unsupervised Domain Adaptation"
    )

    class Config(SourceFreeConfig):
        weight: Annotated[float, Search(0.03, 3, log=True)] = Field(
            default=0.3, ge=0, description="on the pseudo-labels' cross-entropy; 0 is SHOT-IM"
        )
        rounds: int = Field(default=15, ge=1, description="the most times that the target is labelled")

    labels: Tensor

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.register_buffer("labels", torch.zeros(context.target_size, dtype=torch.long))

    def target_phase(self, start: int, steps: int) -> Phase:
        return Phase(
            steps=steps,
            updates=[Update(loss=self.target_loss, trains=[self.backbone, self.classifier.bottleneck], sources=[])],
            optimizers=[Optimizer(kind=None, trains=[self], restart=True)],
            before=self.relabel if self.config.weight else None,
            before_every=round_length(steps, self.config.rounds),
        )

    def relabel(self, data: TrainingData) -> None:
        """Give each target image the class of its nearest centroid, then rebuild the centroids and do so again.

        Each pass chooses only among the classes that some image had before that pass.
        """
        classes = self.context.num_classes
        points, centroids, predicted = embed_target(
            self.backbone, self.classifier, data.target_batches(), len(self.labels)
        )
        first_labels = nearest_centroid(points, centroids, predicted)
        in_use = first_labels.bincount(minlength=classes) > 0
        centroids = class_means(points, first_labels, classes)
        self.labels.copy_(nearest_centroid(points, centroids, in_use))
        data.report_pseudo_labels(self.labels)

    def target_loss(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.logits(batch.target.x)
        terms = {"information": information_loss(logits)}
        if self.config.weight:
            terms["pseudo-label"] = self.config.weight * cross_entropy(logits, self.labels[batch.target.index])
        return terms
