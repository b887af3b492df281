"""MCC, minimum class confusion."""

from typing import Annotated

from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from mudabench.interface.base import MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch
from mudabench.interface.single_head import SingleHead
from mudabench.nn import entropy, in_float32


@in_float32
def class_confusion(logits: Tensor, temperature: float) -> Tensor:
    """Return how much the predictions confuse pairs of classes.

    The class correlation is C = Yᵀ diag(w) Y, with each row then scaled to sum to 1. The result is the sum of its
    off-diagonal entries, divided by the number of classes.

    Y = softmax(logits / temperature), and w_i = 1 + exp(−H(Y_i)) carries no gradient. The paper also rescales w, which
    makes no difference once the rows are scaled.
    """
    probabilities = (logits / temperature).softmax(dim=-1)
    certainty = 1 + (-entropy(logits.detach() / temperature)).exp()
    correlation = (probabilities.T * certainty) @ probabilities
    return 1 - (correlation.diagonal() / correlation.sum(dim=1).clamp_min(1e-20)).mean()


@register("mcc")
class MCC(SingleHead):
    """Minimise how much the predictions on the target confuse pairs of classes."""

    title = "MCC"
    citation = "Jin et al., 2020. Minimum Class Confusion for Versatile Domain Adaptation"
    bottleneck_width = 1024

    class Config(MethodConfig):
        weight: Annotated[float, Search(0.1, 10, log=True)] = Field(
            default=1.0, ge=0, description="on the confusion term, with no ramp"
        )
        temperature: Annotated[float, Search(1.25, 5, log=True)] = Field(
            default=2.5, gt=0, description="softens the target's predictions"
        )

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        source = self.head(self.embed(batch.source.x))
        target = self.head(self.embed(batch.target.x))
        return {
            "classification": cross_entropy(source, batch.source.y),
            "class confusion": self.config.weight * class_confusion(target, self.config.temperature),
        }
