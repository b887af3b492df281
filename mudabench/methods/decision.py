from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from mudabench.interface.base import Context, DeepMethod
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch, Logged, Optimizer, Phase, Terms, TrainingData, Update
from mudabench.methods.shot import SHOT, source_phase
from mudabench.nn import Prediction, in_float32
from mudabench.nn.centroids import ROWS_AT_ONCE, Classifier, class_means, nearest_centroid, survey
from mudabench.nn.heads import class_ownership
from mudabench.nn.losses import information_loss, smoothed_cross_entropy
from mudabench.nn.schedules import round_length


def mixing_weights(trust: Tensor, owns: Tensor) -> Tensor:
    """a_jc = σ(u_j) / Σ_k σ(u_k) over the sources that own class c, and 0 for the others."""
    weights = trust.sigmoid()[:, None] * owns
    return weights / weights.sum(dim=0)


@in_float32
def mixed_labels(points: Tensor, centroids: Tensor, weights: Tensor) -> Tensor:
    """argmin_c ‖Σ_j a_jc (v_j − μ_jc)‖, for v (sources, images, width) and μ (sources, classes, width).

    The square is multiplied out, which needs no tensor of images × classes × width.
    """
    mixed = (weights[:, :, None] * centroids).sum(dim=0)
    squares = torch.einsum("jid,kid->ijk", points, points).flatten(1) @ (weights[:, None] * weights).flatten(0, 1)
    products = (weights[:, None] * (points @ mixed.T)).sum(dim=0)
    return (squares - 2 * products + mixed.square().sum(dim=1)).argmin(dim=1)


@register("decision")
class DECISION(DeepMethod):
    """Adapt a SHOT model for each source together, with no source image, and learn how far to trust each."""

    title = "DECISION"
    citation = "Ahmed et al., 2021. Unsupervised Multi-source Domain Adaptation Without Access to Source Data"
    protocols = ("multi-source",)
    multi_source = True
    Config = SHOT.Config

    owns: Tensor
    own_label: Tensor
    points: Tensor
    centroids: Tensor

    def __init__(self, config: SHOT.Config, context: Context) -> None:
        super().__init__(config, context)
        self._backbones = [self.backbone, *(context.new_backbone() for _ in context.source_classes[1:])]
        self._classifiers = [Classifier(self.backbone, len(owned)) for owned in context.source_classes]
        self.other_backbones, self.classifiers = nn.ModuleList(self._backbones[1:]), nn.ModuleList(self._classifiers)
        self.trust = nn.Parameter(2 * torch.rand(context.num_sources) - 1)

        # Each head knows only its source's classes, numbered from 0.
        self.register_buffer("owns", class_ownership(context.source_classes, context.num_classes))
        self.register_buffer("own_label", (self.owns.cumsum(dim=1) - 1).clamp_min(0))
        width = self._classifiers[0].width + 1
        self.register_buffer("points", torch.zeros(context.num_sources, context.target_size, width))
        self.register_buffer("centroids", torch.zeros(context.num_sources, context.num_classes, width))

    def phases(self) -> Sequence[Phase]:
        sources = range(self.context.num_sources)
        first = source_phase(
            self, [Update(loss=partial(self.source_loss, j), sources=[j], target=False) for j in sources]
        )
        steps, bottlenecks = self.context.steps - first.steps, [each.bottleneck for each in self._classifiers]
        second = Phase(
            steps=steps,
            updates=[Update(loss=self.target_loss, trains=[*self._backbones, *bottlenecks, self.trust], sources=[])],
            optimizers=[Optimizer(kind=None, trains=[self], restart=True)],
            before=self.find_centroids if self.config.weight else None,
            before_every=round_length(steps, self.config.rounds),
        )
        return [first, second]

    def features(self, j: int, x: Tensor) -> Tensor:
        features: Tensor = self._classifiers[j].bottleneck(self._backbones[j](x).pooled)
        return features

    def source_loss(self, j: int, batch: Batch) -> dict[str, Tensor]:
        logits = self._classifiers[j].head(self.features(j, batch.source.x))
        return {"classification": smoothed_cross_entropy(logits, self.own_label[j][batch.source.y])}

    def logits(self, x: Tensor) -> Tensor:
        """(sources, images, classes). Where a source lacks a class the entry means nothing, and must get no weight."""
        heads = [each.head(self.features(j, x))[:, self.own_label[j]] for j, each in enumerate(self._classifiers)]
        return torch.stack(heads).float()

    def find_centroids(self, data: TrainingData) -> None:
        """Each model's own view of the target. The labels follow from these and the weights, anew at each step."""
        for j, (backbone, classifier) in enumerate(zip(self._backbones, self._classifiers, strict=True)):
            points, centroids, predicted = survey(backbone, classifier, data.target_batches(), self.context.target_size)
            labels = nearest_centroid(points, centroids, torch.ones_like(predicted))
            self.points[j] = points
            self.centroids[j] = class_means(points, labels, classifier.num_classes)[self.own_label[j]]
        weights, parts = mixing_weights(self.trust, self.owns), self.points.split(ROWS_AT_ONCE, dim=1)
        data.report_pseudo_labels(torch.cat([mixed_labels(part, self.centroids, weights) for part in parts]))

    def target_loss(self, batch: Batch) -> Terms:
        weights = mixing_weights(self.trust, self.owns)
        logits = (weights[:, None] * self.logits(batch.target.x)).sum(dim=0)
        terms: dict[str, Tensor | Logged] = {"information": information_loss(logits)}
        if self.config.weight:
            labels = mixed_labels(self.points[:, batch.target.index], self.centroids, weights.detach())
            terms["pseudo-label"] = self.config.weight * cross_entropy(logits, labels)
        return terms | {"source weight": Logged(weights.mean(dim=1))}

    def predict(self, x: Tensor) -> Prediction:
        logits = self.logits(x)
        return Prediction(
            probabilities=(mixing_weights(self.trust, self.owns)[:, None] * logits).sum(dim=0).softmax(dim=-1),
            heads=torch.where(self.owns[:, None], logits, -torch.inf).softmax(dim=-1),
        )

    def embed(self, x: Tensor) -> Tensor:
        return torch.cat([self.features(j, x) for j in range(self.context.num_sources)], dim=1)
