"""The pieces of domain-adversarial training."""

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from mudabench.nn.backbone import Backbone
from mudabench.nn.heads import dense_block
from mudabench.nn.losses import in_float32


def reverse_gradient(x: Tensor, scale: Tensor | float = 1.0) -> Tensor:
    """Return `x`, but multiply the gradient that flows back through it by −scale."""
    constant = x.detach()
    return constant + scale * (constant - x)  # the bracket is exactly zero, so only its gradient remains


@in_float32
def binary_loss(source_logits: Tensor, target_logits: Tensor) -> Tensor:
    """Return −mean ln D(s) − mean ln(1 − D(t)), where D = sigmoid(logit) is the probability of "source"."""
    return softplus(-source_logits).mean() + softplus(target_logits).mean()


def domain_discriminator(width: int, hidden: int = 1024) -> nn.Module:
    """Build a network with two hidden layers that gives one domain logit for each row.

    Give it both domains in one batch. On separate batches, its batch norm removes the difference that it must find.
    """
    return nn.Sequential(dense_block(width, hidden), dense_block(hidden, hidden), nn.Linear(hidden, 1), nn.Flatten(0))


def adversary_width(backbone: Backbone) -> int:
    """Return the number of hidden units for a discriminator or head that is trained against this backbone.

    The usual 1,024 suit a pretrained backbone, which learns at a tenth of their rate. Against a small network that
    learns at the full rate, so many units make training oscillate. The adversary is then as wide as the backbone.
    """
    return 1024 if backbone.pretrained else backbone.width


def discriminator_for(backbone: Backbone, width: int) -> nn.Module:
    """Build a domain discriminator for inputs of `width`, with hidden layers that suit the backbone."""
    return domain_discriminator(width, adversary_width(backbone))


def reversed_domain_loss(discriminator: nn.Module, source: Tensor, target: Tensor, scale: Tensor) -> Tensor:
    """Return the discriminator's mean loss on the two domains, behind a gradient reversal.

    `scale` multiplies only the reversed gradient that reaches the features, and not the loss.
    """
    logits = discriminator(reverse_gradient(torch.cat([source, target]), scale))
    return binary_loss(logits[: len(source)], logits[len(source) :]) / 2
