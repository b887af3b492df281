"""CDAN, whose domain discriminator is conditioned on the predicted classes."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy, softplus

from mudabench.interface.base import Context
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch
from mudabench.interface.single_head import SingleHead
from mudabench.methods.revgrad import RevGrad
from mudabench.nn import entropy, ramp, reverse_gradient
from mudabench.nn.adversarial import discriminator_for

_LARGEST_OUTER_PRODUCT = 4096
_RANDOM_WIDTH = 1024


@register("cdan")
class CDAN(SingleHead):
    """RevGrad whose discriminator sees the features multiplied by the predicted classes."""

    title = "CDAN"
    citation = "Long et al., 2018. Conditional Adversarial Domain Adaptation"
    bottleneck_width = 256

    class Config(RevGrad.Config):
        entropy: bool = Field(default=False, description="CDAN+E: confident images count for more")

    feature_projection: Tensor
    class_projection: Tensor

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        product_width = self.width * context.num_classes
        self.randomised = product_width > _LARGEST_OUTER_PRODUCT
        if self.randomised:
            self.register_buffer("feature_projection", torch.randn(self.width, _RANDOM_WIDTH))
            self.register_buffer("class_projection", torch.randn(context.num_classes, _RANDOM_WIDTH))
        self.discriminator = discriminator_for(self.backbone, _RANDOM_WIDTH if self.randomised else product_width)

    def condition(self, features: Tensor, probabilities: Tensor) -> Tensor:
        """Return the discriminator's input: the outer product of features and probabilities.

        If that would be too wide, return a random projection that keeps its inner products in expectation.
        """
        if self.randomised:
            scale: float = _RANDOM_WIDTH**-0.5
            return (features @ self.feature_projection) * (probabilities @ self.class_projection) * scale
        return (features[:, :, None] * probabilities[:, None, :]).flatten(1)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        features = torch.cat([self.embed(batch.source.x), self.embed(batch.target.x)])
        logits = self.head(features)
        source_rows = len(batch.source.x)
        conditioned = self.condition(features, logits.detach().softmax(dim=-1))
        scale = self.config.weight * ramp(batch.progress)
        domain_logits = self.discriminator(reverse_gradient(conditioned, scale)).float()
        # This is each image's binary cross-entropy, with the source as the positive class.
        losses = softplus(torch.cat([-domain_logits[:source_rows], domain_logits[source_rows:]]))
        if self.config.entropy:
            certainty = 1 + (-entropy(logits.detach())).exp()
            losses = losses * certainty / certainty.mean()
        return {
            "classification": cross_entropy(logits[:source_rows], batch.source.y),
            "domain": (losses[:source_rows].mean() + losses[source_rows:].mean()) / 2,
        }
