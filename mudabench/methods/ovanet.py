"""OVANet, which uses one-against-all heads to recognise samples of unknown classes."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from mudabench.interface.base import Context, MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch, Phase, Update
from mudabench.interface.single_head import SingleHead
from mudabench.nn import in_float32

_OUT, _IN = 0, 1  # a one-against-all head's two outputs
_FLOOR = 1e-8  # added inside each logarithm, as in the authors' code


@in_float32
def one_against_all_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Return the mean of ½ (−ln p(in | y) + max over c ≠ y of −ln p(out | c)).

    `logits` has shape (images, 2, classes). p(in | c) is the probability that an image is of class c, by c's own head.
    """
    losses = -(logits.softmax(dim=1) + _FLOOR).log()
    own = losses[:, _IN].gather(1, labels[:, None])
    hardest_other = losses[:, _OUT].scatter(1, labels[:, None], 0.0).max(dim=1).values
    return (own.mean() + hardest_other.mean()) / 2


@in_float32
def open_entropy(logits: Tensor) -> Tensor:
    """Return the mean, over images and classes, of the entropy of (p(out | c), p(in | c))."""
    probabilities = logits.softmax(dim=1)
    return -(probabilities * (probabilities + _FLOOR).log()).sum(dim=1).mean()


@register("ovanet")
class OVANet(SingleHead):
    """Give each class a head that tells it from its nearest rival, and call unknown what that head rejects."""

    title = "OVANet"
    citation = "Saito and Saenko, 2021. OVANet: One-vs-All Network for Universal Domain Adaptation"

    class Config(MethodConfig):
        weight: Annotated[float, Search(0.01, 1, log=True)] = Field(
            default=0.1, ge=0, description="on the target's open entropy, with no ramp"
        )

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.head = nn.Linear(self.width, context.num_classes, bias=False)
        self.open_heads = nn.Linear(self.width, 2 * context.num_classes, bias=False)
        self.rescale_open_heads()

    def phases(self) -> Sequence[Phase]:
        return [Phase(steps=self.context.steps, updates=[Update(loss=self.loss)], after_step=self.rescale_open_heads)]

    def rescale_open_heads(self) -> None:
        """Scale each output's weights back to unit length. This runs between steps, with no gradient."""
        with torch.no_grad():
            self.open_heads.weight.copy_(normalize(self.open_heads.weight, dim=1))

    def open_logits(self, features: Tensor) -> Tensor:
        """Return the logits of the one-against-all heads, with shape (images, 2, classes)."""
        return torch.unflatten(self.open_heads(features), 1, (2, -1))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        source = self.embed(batch.source.x)
        target = self.embed(batch.target.x)
        return {
            "classification": cross_entropy(self.head(source), batch.source.y),
            "one against all": one_against_all_loss(self.open_logits(source), batch.source.y),
            "open entropy": self.config.weight * open_entropy(self.open_logits(target)),
        }

    def is_unknown(self, x: Tensor) -> Tensor:
        features = self.embed(x)
        logits = self.open_logits(features)
        predicted = self.head(features).argmax(dim=1, keepdim=True)
        rejected = logits[:, _OUT] > logits[:, _IN]
        return rejected.gather(1, predicted).squeeze(1)
