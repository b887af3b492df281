"""The head of the source-free methods, and labelling the target by the nearest class centroid in its features."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, normalize, one_hot, pad

from mudabench.nn.backbone import Backbone
from mudabench.nn.losses import in_float32

_BOTTLENECK_WIDTH = 256
ROWS_AT_ONCE = 1024  # so that no table of all target images by all classes is ever made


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
    for rows, nearest in zip(points.split(ROWS_AT_ONCE), labels.split(ROWS_AT_ONCE), strict=True):
        nearest.copy_(torch.where(allowed, rows @ directions, -torch.inf).argmax(dim=1))
    return labels


def class_means(points: Tensor, labels: Tensor, num_classes: int) -> Tensor:
    """The mean point of each class, and 0 for a class with none."""
    sums = points.new_zeros(num_classes, points.shape[1])
    for rows, classes in zip(points.split(ROWS_AT_ONCE), labels.split(ROWS_AT_ONCE), strict=True):
        sums += weighted_sums(one_hot(classes, num_classes), rows)
    return sums / labels.bincount(minlength=num_classes).clamp_min(1)[:, None]
