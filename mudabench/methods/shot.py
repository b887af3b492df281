"""SHOT, and what the source-free methods share with it."""

import math
from collections.abc import Iterable, Sequence
from typing import Annotated, NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, normalize, one_hot, pad

from mudabench.interface.base import Context, DeepMethod, MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch, Optimizer, Phase, TrainingData, Update
from mudabench.nn import Backbone, entropy, in_float32

_BOTTLENECK_WIDTH = 256
_SMOOTHING = 0.1
ROWS_AT_ONCE = 1024  # so that no table of all target images by all classes is ever made


def smoothed_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """CE against 0.9 · onehot(y) + 0.1 / K."""
    return cross_entropy(logits, labels, label_smoothing=_SMOOTHING)


@in_float32
def information_loss(logits: Tensor) -> Tensor:
    """mean_i H(P_i) − H(mean_i P_i): least when each prediction is sure, and all classes are predicted alike."""
    pooled = logits.log_softmax(dim=-1).logsumexp(dim=0)  # logits whose softmax is mean_i P_i, with no ln 0
    return entropy(logits).mean() - entropy(pooled)


class Classifier(nn.Module):
    """A bottleneck with batch norm and no ReLU, and a linear head whose rows have a direction and a length."""

    def __init__(self, backbone: Backbone, num_classes: int) -> None:
        super().__init__()
        self.bottleneck: nn.Module = nn.Identity()
        self.width, self.num_classes = backbone.width, num_classes
        if backbone.pretrained:
            self.width = _BOTTLENECK_WIDTH
            self.bottleneck = nn.Sequential(
                nn.Linear(backbone.width, self.width, bias=False), nn.BatchNorm1d(self.width)
            )
        self.directions = nn.Parameter(nn.init.xavier_normal_(torch.empty(num_classes, self.width)))
        self.lengths = nn.Parameter(self.directions.detach().norm(dim=1, keepdim=True))
        self.bias = nn.Parameter(torch.zeros(num_classes))

    def head(self, features: Tensor) -> Tensor:
        return linear(features, self.lengths * normalize(self.directions), self.bias)


class Survey(NamedTuple):
    points: Tensor  # (images, width + 1): each image's (z, 1), at unit length
    centroids: Tensor  # (classes, width + 1): Σ_i P_ic · point_i, of which only the direction matters
    predicted: Tensor  # (classes,): whether the head gives the class to any image


def survey(backbone: Backbone, classifier: Classifier, batches: Iterable[Tensor], images: int) -> Survey:
    """One pass over the target."""
    points = classifier.bias.new_empty(images, classifier.width + 1)
    centroids = points.new_zeros(classifier.num_classes, classifier.width + 1)
    predicted, start = torch.zeros_like(classifier.bias, dtype=torch.bool), 0
    for x in batches:
        features = classifier.bottleneck(backbone(x).pooled)
        probabilities, rows = classifier.head(features).float().softmax(dim=-1), points[start : start + len(x)]
        rows.copy_(normalize(pad(features.float(), (0, 1), value=1)))
        centroids += weighted_sums(probabilities, rows)
        predicted[probabilities.argmax(dim=1)] = True
        start += len(x)
    return Survey(points, centroids, predicted)


@in_float32
def weighted_sums(memberships: Tensor, rows: Tensor) -> Tensor:
    """Σ_i memberships_ic · rows_i, for each class c."""
    return memberships.to(rows.dtype).T @ rows


@in_float32
def nearest_centroid(points: Tensor, centroids: Tensor, allowed: Tensor) -> Tensor:
    """For each point, the nearest by cosine of the classes that the mask allows."""
    directions = normalize(centroids).T
    labels = points.new_empty(len(points), dtype=torch.long)
    for rows, found in zip(points.split(ROWS_AT_ONCE), labels.split(ROWS_AT_ONCE), strict=True):
        found.copy_(torch.where(allowed, rows @ directions, -torch.inf).argmax(dim=1))
    return labels


def class_means(points: Tensor, labels: Tensor, num_classes: int) -> Tensor:
    """The mean point of each class, and 0 for a class with none."""
    sums = points.new_zeros(num_classes, points.shape[1])
    for rows, classes in zip(points.split(ROWS_AT_ONCE), labels.split(ROWS_AT_ONCE), strict=True):
        sums += weighted_sums(one_hot(classes, num_classes), rows)
    return sums / labels.bincount(minlength=num_classes).clamp_min(1)[:, None]


class SourceFreeConfig(MethodConfig):
    pretraining: float = Field(default=0.5, gt=0, le=1, description="the share of the budget spent on the source")


def source_phase(method: DeepMethod, updates: Sequence[Update]) -> Phase:
    """The only phase that sees a source. It has a whole schedule of its own, as a run that made a model would."""
    steps = max(1, round(method.config.pretraining * method.context.steps))
    return Phase(steps=steps, updates=updates, optimizers=[Optimizer(kind=None, trains=[method], restart=True)])


def round_length(steps: int, rounds: int) -> int:
    """The fewest steps that make no more than so many rounds."""
    return max(1, math.ceil(steps / rounds))


class SourceFree(DeepMethod):
    """Train on the source alone, and then adapt on the target alone."""

    def __init__(self, config: SourceFreeConfig, context: Context) -> None:
        super().__init__(config, context)
        self.classifier = Classifier(self.backbone, context.num_classes)

    def phases(self) -> Sequence[Phase]:
        source = source_phase(self, [Update(loss=self.source_loss, target=False)])
        return [source, self.target_phase(source.steps, self.context.steps - source.steps)]

    def target_phase(self, start: int, steps: int) -> Phase:
        """The rest of the budget, after `start` steps on the source. Its updates draw no source."""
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
        """Two passes of nearest centroid, each among the classes that some image holds before it."""
        classes = self.context.num_classes
        points, centroids, predicted = survey(self.backbone, self.classifier, data.target_batches(), len(self.labels))
        first = nearest_centroid(points, centroids, predicted)
        held = first.bincount(minlength=classes) > 0
        self.labels.copy_(nearest_centroid(points, class_means(points, first, classes), held))
        data.report_pseudo_labels(self.labels)

    def target_loss(self, batch: Batch) -> dict[str, Tensor]:
        logits = self.logits(batch.target.x)
        terms = {"information": information_loss(logits)}
        if self.config.weight:
            terms["pseudo-label"] = self.config.weight * cross_entropy(logits, self.labels[batch.target.index])
        return terms
