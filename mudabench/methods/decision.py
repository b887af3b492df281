"""DECISION, a source-free method that learns a weighted ensemble of one SHOT model for each source."""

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
from mudabench.nn.centroids import ROWS_AT_ONCE, Classifier, class_means, embed_target, nearest_centroid
from mudabench.nn.heads import class_ownership
from mudabench.nn.losses import information_loss, smoothed_cross_entropy
from mudabench.nn.schedules import round_length


def mixing_weights(trust: Tensor, owns: Tensor) -> Tensor:
    """Return each source's weight for each class, with shape (sources, classes).

    With u = `trust`, the weight is a_jc = σ(u_j) / Σ_k σ(u_k), where k runs over the sources that own class c. A source
    that lacks the class gets 0.
    """
    weights = trust.sigmoid()[:, None] * owns
    return weights / weights.sum(dim=0)


@in_float32
def mixed_labels(points: Tensor, centroids: Tensor, weights: Tensor) -> Tensor:
    """Return each image's pseudo-label: the class c with the least ‖Σ_j a_jc (v_j − μ_jc)‖.

    v is `points` (sources, images, width), μ is `centroids` (sources, classes, width), and a is `weights`. The square
    is multiplied out, so that no tensor of images × classes × width is needed.
    """
    mixed_centroids = (weights[:, :, None] * centroids).sum(dim=0)
    point_products = torch.einsum("jid,kid->ijk", points, points).flatten(1)
    weight_products = (weights[:, None] * weights).flatten(0, 1)
    point_squares = point_products @ weight_products
    cross_terms = (weights[:, None] * (points @ mixed_centroids.T)).sum(dim=0)
    squared_distances = point_squares - 2 * cross_terms + mixed_centroids.square().sum(dim=1)
    return squared_distances.argmin(dim=1)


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
        self.other_backbones = nn.ModuleList(self._backbones[1:])
        self.classifiers = nn.ModuleList(self._classifiers)
        self.trust = nn.Parameter(2 * torch.rand(context.num_sources) - 1)

        # Each head knows only its source's classes, numbered from 0. `own_label[j][c]` is head j's number for class c.
        self.register_buffer("owns", class_ownership(context.source_classes, context.num_classes))
        self.register_buffer("own_label", (self.owns.cumsum(dim=1) - 1).clamp_min(0))
        width = self._classifiers[0].width + 1
        self.register_buffer("points", torch.zeros(context.num_sources, context.target_size, width))
        self.register_buffer("centroids", torch.zeros(context.num_sources, context.num_classes, width))

    def phases(self) -> Sequence[Phase]:
        sources = range(self.context.num_sources)
        source_updates = [Update(loss=partial(self.source_loss, j), sources=[j], target=False) for j in sources]
        first = source_phase(self, source_updates)
        steps = self.context.steps - first.steps
        bottlenecks = [classifier.bottleneck for classifier in self._classifiers]
        second = Phase(
            steps=steps,
            updates=[Update(loss=self.target_loss, trains=[*self._backbones, *bottlenecks, self.trust], sources=[])],
            optimizers=[Optimizer(kind=None, trains=[self], restart=True)],
            before=self.find_centroids if self.config.weight else None,
            before_every=round_length(steps, self.config.rounds),
        )
        return [first, second]

    def features(self, j: int, x: Tensor) -> Tensor:
        """Return the bottleneck features of source `j`'s model."""
        features: Tensor = self._classifiers[j].bottleneck(self._backbones[j](x).pooled)
        return features

    def source_loss(self, j: int, batch: Batch) -> dict[str, Tensor]:
        logits = self._classifiers[j].head(self.features(j, batch.source.x))
        return {"classification": smoothed_cross_entropy(logits, self.own_label[j][batch.source.y])}

    def logits(self, x: Tensor) -> Tensor:
        """Return every model's logits, with shape (sources, images, classes).

        Where a source lacks a class the entry means nothing, so the caller must give it no weight.
        """
        heads = []
        for j, classifier in enumerate(self._classifiers):
            own_logits = classifier.head(self.features(j, x))
            heads.append(own_logits[:, self.own_label[j]])
        return torch.stack(heads).float()

    def find_centroids(self, data: TrainingData) -> None:
        """Store each model's target features and class centroids.

        The pseudo-labels are not stored. Each step computes them from these and the current mixing weights.
        """
        for j, (backbone, classifier) in enumerate(zip(self._backbones, self._classifiers, strict=True)):
            batches = data.target_batches()
            points, centroids, predicted = embed_target(backbone, classifier, batches, self.context.target_size)
            labels = nearest_centroid(points, centroids, torch.ones_like(predicted))
            self.points[j] = points
            self.centroids[j] = class_means(points, labels, classifier.num_classes)[self.own_label[j]]
        weights = mixing_weights(self.trust, self.owns)
        parts = self.points.split(ROWS_AT_ONCE, dim=1)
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
        weights = mixing_weights(self.trust, self.owns)
        return Prediction(
            probabilities=(weights[:, None] * logits).sum(dim=0).softmax(dim=-1),
            heads=torch.where(self.owns[:, None], logits, -torch.inf).softmax(dim=-1),
        )

    def embed(self, x: Tensor) -> Tensor:
        return torch.cat([self.features(j, x) for j in range(self.context.num_sources)], dim=1)
