"""The Deep Cocktail Network, as its authors' released code has it."""

import torch
from torch import Tensor
from torch.func import functional_call

from mudabench.interface.base import Context
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch, TrainingData, Update
from mudabench.methods.dctn.method import DCTN
from mudabench.nn import in_float32


@in_float32
def squared_domain_loss(source_scores: Tensor, target_scores: Tensor) -> Tensor:
    """Return mean D(s)² + mean (D(t) − 1)²."""
    return source_scores.square().mean() + (target_scores - 1).square().mean()


@in_float32
def squared_confusion_loss(source_scores: Tensor, target_scores: Tensor) -> Tensor:
    """Return ½ mean (D(s) − ½)² + ½ mean (D(t) − ½)²."""
    return ((source_scores - 0.5).square().mean() + (target_scores - 0.5).square().mean()) / 2


@register("dctn-released")
class ReleasedDCTN(DCTN):
    """DCTN as its released code has it: least-squares discriminators, and one weight per source, not per image."""

    title = "DCTN (released)"
    classification_scale = 0.5  # the code averages over a source batch joined with a target batch

    difficulty: Tensor

    def __init__(self, config: DCTN.Config, context: Context) -> None:
        super().__init__(config, context)
        self.register_buffer("difficulty", torch.zeros(context.num_sources))

    def start_adversarial(self, data: TrainingData) -> None:
        super().start_adversarial(data)
        self.difficulty.zero_()

    def adversarial_updates(self) -> list[Update]:
        return [Update(loss=self.adversarial_loss, trains=[self.backbone, self.discriminators])]

    def adversarial_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Return the backbone's and the discriminators' losses together.

        The released code updates the backbone, and then the discriminators on the features from before that update.
        That equals one simultaneous update.
        """
        sources = self.embed_sources(batch)
        target = self.embed(batch.target.x)
        outputs = self.discriminate([source.detach() for source in sources], target.detach())
        difficulty = torch.stack([squared_domain_loss(*pair) for pair in outputs])
        self.difficulty += difficulty.detach()

        confusion = []
        for discriminator, source in zip(self.discriminators, sources, strict=True):
            # The confusion loss must train the backbone only, so the discriminator's parameters are detached.
            fixed = {name: parameter.detach() for name, parameter in discriminator.named_parameters()}
            scores = functional_call(discriminator, fixed, (torch.cat([source, target]),))
            confusion.append(squared_confusion_loss(scores[: len(source)], scores[len(source) :]))
        return {
            "classification": self.source_losses(batch, sources).sum(),
            "confusion": self.mine(difficulty, torch.stack(confusion)),
            "discriminator": difficulty.sum(),
        }

    def refresh_scores(self, data: TrainingData) -> None:
        """Do nothing, since the sources' weights were summed during the adversarial phase."""

    def source_scores(self, features: Tensor) -> Tensor:
        return self.difficulty[:, None].expand(-1, len(features))
