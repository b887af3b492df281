"""The building blocks of methods: losses, heads and schedules."""

from mudabench.nn.adversarial import binary_loss, domain_discriminator, reverse_gradient
from mudabench.nn.backbone import Backbone, Features
from mudabench.nn.batch_norm import reestimate_batch_norm
from mudabench.nn.heads import Prediction, SourceHeads, combine_heads, dense_block
from mudabench.nn.losses import coral, disagreement, entropy, in_float32, mmd, mmd_from_gram
from mudabench.nn.schedules import ramp

__all__ = [
    "Backbone",
    "Features",
    "Prediction",
    "SourceHeads",
    "binary_loss",
    "combine_heads",
    "coral",
    "dense_block",
    "disagreement",
    "domain_discriminator",
    "entropy",
    "in_float32",
    "mmd",
    "mmd_from_gram",
    "ramp",
    "reestimate_batch_norm",
    "reverse_gradient",
]
