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
    """The mean of ½ (−ln p(in | y) + max over c ≠ y of −ln p(out | c)), for logits (images, 2, classes)."""
    surprise = -(logits.softmax(dim=1) + _FLOOR).log()
    own = surprise[:, _IN].gather(1, labels[:, None])
    hardest_other = surprise[:, _OUT].scatter(1, labels[:, None], 0.0).max(dim=1).values
    return (own.mean() + hardest_other.mean()) / 2


@in_float32
def open_entropy(logits: Tensor) -> Tensor:
    """The mean, over images and classes, of the entropy of (p(out | c), p(in | c))."""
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
        """Each output's weights go back to unit length between steps. No gradient passes through that."""
        with torch.no_grad():
            self.open_heads.weight.copy_(normalize(self.open_heads.weight, dim=1))

    def open_logits(self, features: Tensor) -> Tensor:
        return torch.unflatten(self.open_heads(features), 1, (2, -1))

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        source, target = self.embed(batch.source.x), self.embed(batch.target.x)
        return {
            "classification": cross_entropy(self.head(source), batch.source.y),
            "one against all": one_against_all_loss(self.open_logits(source), batch.source.y),
            "open entropy": self.config.weight * open_entropy(self.open_logits(target)),
        }

    def is_unknown(self, x: Tensor) -> Tensor:
        features = self.embed(x)
        logits, predicted = self.open_logits(features), self.head(features).argmax(dim=1, keepdim=True)
        return (logits[:, _OUT] > logits[:, _IN]).gather(1, predicted).squeeze(1)
