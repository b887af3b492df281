"""Classifier heads, and the rule that combines one head for each source into one prediction."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

# Softmax turns this logit into exactly 0. Unlike −inf, it leaves a masked-out loss finite.
_ABSENT_LOGIT = -1e4


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """The output of a method with a head for each source: the combined probabilities, and each head's own."""

    probabilities: Tensor  # (images, classes); under category shift a row need not sum to 1
    heads: Tensor  # (sources, images, classes)


def dense_block(width: int, out_width: int) -> nn.Sequential:
    """Build a linear layer with batch norm and ReLU. It has no bias, since batch norm would remove it."""
    return nn.Sequential(nn.Linear(width, out_width, bias=False), nn.BatchNorm1d(out_width), nn.ReLU())


def expect_small_inputs(network: nn.Module) -> None:
    """Start the running variances of a network's batch norms at 0, and not at 1.

    Inputs of unit length give variances near 0.0001. The 1 would outweigh those for a hundred steps, and a shorter run
    would give most samples one class.
    """
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm1d) and layer.running_var is not None:
            layer.running_var.zero_()


def class_ownership(source_classes: Sequence[Sequence[int]], num_classes: int) -> Tensor:
    """Return a boolean (sources, classes) table that says which source has which class."""
    table = []
    for classes in source_classes:
        owned = set(classes)
        table.append([label in owned for label in range(num_classes)])
    return torch.tensor(table)


def combine_heads(heads: Tensor, owns: Tensor, scores: Tensor | None = None) -> Prediction:
    """Average the heads' probabilities, each class over the sources that own it.

    This is DCTN's target operator: conf(c|x) = Σ_j S_j(x) P_j(c|x) / Σ_j S_j(x). `heads` is P, with shape (sources,
    images, classes), and `owns` has shape (sources, classes). `scores` is S, with shape (sources, images). Without it,
    all sources weigh the same.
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
        """Return the logits of one source's head."""
        return torch.where(self.owns[source], self.layers[source](features), _ABSENT_LOGIT)

    def predict(self, features: Tensor | Sequence[Tensor], scores: Tensor | None = None) -> Prediction:
        """Return the heads' combined prediction. `features` is one tensor for all heads, or one for each source."""
        inputs = [features] * len(self.layers) if isinstance(features, Tensor) else features
        heads = torch.stack([self(rows, source).float().softmax(dim=-1) for source, rows in enumerate(inputs)])
        return combine_heads(heads, self.owns, scores)
