"""The classifier of the source-free methods, and pseudo-labelling by the nearest class centroid."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize, one_hot, pad

from mudabench.nn.backbone import Backbone
from mudabench.nn.losses import in_float32

_BOTTLENECK_WIDTH = 256
ROWS_AT_ONCE = 1024  # working in blocks avoids a matrix of all target images by all classes


class Classifier(nn.Module):
    """A bottleneck with batch norm and no ReLU, followed by a weight-normalised linear head."""

    def __init__(self, backbone: Backbone, num_classes: int) -> None:
        super().__init__()
        self.bottleneck: nn.Module = nn.Identity()
        self.width = backbone.width
        self.num_classes = num_classes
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


class TargetEmbedding(NamedTuple):
    """The target's features and class centroids under one model."""

    points: Tensor  # (images, width + 1): each image's features with a 1 appended, at unit length
    centroids: Tensor  # (classes, width + 1): Σ_i P_ic · point_i, of which only the direction matters
    predicted: Tensor  # (classes,): whether the head gives the class to any image


def embed_target(backbone: Backbone, classifier: Classifier, batches: Iterable[Tensor], images: int) -> TargetEmbedding:
    """Return the target's points and their probability-weighted class centroids, from one pass over its batches."""
    points = classifier.bias.new_empty(images, classifier.width + 1)
    centroids = points.new_zeros(classifier.num_classes, classifier.width + 1)
    predicted = torch.zeros_like(classifier.bias, dtype=torch.bool)
    start = 0
    for x in batches:
        features = classifier.bottleneck(backbone(x).pooled)
        probabilities = classifier.head(features).float().softmax(dim=-1)
        rows = points[start : start + len(x)]
        rows.copy_(normalize(pad(features.float(), (0, 1), value=1)))
        centroids += weighted_sums(probabilities, rows)
        predicted[probabilities.argmax(dim=1)] = True
        start += len(x)
    return TargetEmbedding(points, centroids, predicted)


@in_float32
def weighted_sums(memberships: Tensor, rows: Tensor) -> Tensor:
    """Return Σ_i memberships_ic · rows_i for each class c."""
    return memberships.to(rows.dtype).T @ rows


@in_float32
def nearest_centroid(points: Tensor, centroids: Tensor, allowed: Tensor) -> Tensor:
    """Return the class of each point's nearest centroid by cosine, among the classes that `allowed` marks."""
    directions = normalize(centroids).T
    labels = points.new_empty(len(points), dtype=torch.long)
    for rows, nearest in zip(points.split(ROWS_AT_ONCE), labels.split(ROWS_AT_ONCE), strict=True):
        similarities = torch.where(allowed, rows @ directions, -torch.inf)
        nearest.copy_(similarities.argmax(dim=1))
    return labels


def class_means(points: Tensor, labels: Tensor, num_classes: int) -> Tensor:
    """Return the mean point of each class, or 0 for a class with no points."""
    sums = points.new_zeros(num_classes, points.shape[1])
    for rows, classes in zip(points.split(ROWS_AT_ONCE), labels.split(ROWS_AT_ONCE), strict=True):
        sums += weighted_sums(one_hot(classes, num_classes), rows)
    return sums / labels.bincount(minlength=num_classes).clamp_min(1)[:, None]
