"""Classifier heads, and the rule that joins one head per source into one answer."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

# Softmax turns this into exactly 0, yet a masked-out loss on it stays finite, which −inf would not.
_ABSENT_LOGIT = -1e4


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """The answer of a method with a head per source."""

    probabilities: Tensor  # (images, classes); under category shift a row need not sum to 1
    heads: Tensor  # (sources, images, classes)


def dense_block(width: int, out_width: int) -> nn.Sequential:
    """Linear, batch norm, ReLU. The linear layer has no bias, since batch norm would remove it."""
    return nn.Sequential(nn.Linear(width, out_width, bias=False), nn.BatchNorm1d(out_width), nn.ReLU())


def class_ownership(source_classes: Sequence[Sequence[int]], num_classes: int) -> Tensor:
    """A boolean (sources, classes) table of which source has which class."""
    return torch.tensor([[label in owned for label in range(num_classes)] for owned in map(set, source_classes)])


def combine_heads(heads: Tensor, owns: Tensor, scores: Tensor | None = None) -> Prediction:
    """DCTN's target operator: conf(c|x) = Σ_j S_j(x) P_j(c|x) / Σ_j S_j(x), both sums over the sources that own c.

    `heads` is (sources, images, classes), `owns` (sources, classes), and `scores` (sources, images) or None for equal.
    """
    weights = owns[:, None, :].to(heads.dtype)
    if scores is not None:
        weights = weights * scores[:, :, None].clamp_min(1e-12)
    return Prediction(probabilities=(weights * heads).sum(dim=0) / weights.sum(dim=0), heads=heads)


class SourceHeads(nn.Module):
    """One linear head per source, each confined to its source's classes."""

    owns: Tensor

    def __init__(self, width: int, source_classes: Sequence[Sequence[int]], num_classes: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(width, num_classes) for _ in source_classes)
        self.register_buffer("owns", class_ownership(source_classes, num_classes))

    def forward(self, features: Tensor, source: int) -> Tensor:
        """The logits of one source's head."""
        return torch.where(self.owns[source], self.layers[source](features), _ABSENT_LOGIT)

    def predict(self, features: Tensor | Sequence[Tensor], scores: Tensor | None = None) -> Prediction:
        """Combine all heads, on shared features or on one tensor per source."""
        inputs = [features] * len(self.layers) if isinstance(features, Tensor) else features
        heads = torch.stack([self(rows, source).float().softmax(dim=-1) for source, rows in enumerate(inputs)])
        return combine_heads(heads, self.owns, scores)
