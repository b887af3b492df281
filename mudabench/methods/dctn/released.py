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
    """mean D(s)² + mean (D(t) − 1)²"""
    return source_scores.square().mean() + (target_scores - 1).square().mean()


@in_float32
def squared_confusion_loss(source_scores: Tensor, target_scores: Tensor) -> Tensor:
    """½ mean (D(s) − ½)² + ½ mean (D(t) − ½)²"""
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
        """The code steps F, then D on the features from before that step. That equals one simultaneous update."""
        sources, target = self.embed_sources(batch), self.embed(batch.target.x)
        verdicts = self.judge([source.detach() for source in sources], target.detach())
        difficulty = torch.stack([squared_domain_loss(*pair) for pair in verdicts])
        self.difficulty += difficulty.detach()

        confusion = []
        for judge, source in zip(self.discriminators, sources, strict=True):
            fixed = {name: parameter.detach() for name, parameter in judge.named_parameters()}
            scores = functional_call(judge, fixed, (torch.cat([source, target]),))
            confusion.append(squared_confusion_loss(scores[: len(source)], scores[len(source) :]))
        return {
            "classification": self.source_losses(batch, sources).sum(),
            "confusion": self.mine(difficulty, torch.stack(confusion)),
            "discriminator": difficulty.sum(),
        }

    def refresh_scores(self, data: TrainingData) -> None:
        """Nothing to do: the weights were summed during the adversarial phase."""

    def source_scores(self, features: Tensor) -> Tensor:
        return self.difficulty[:, None].expand(-1, len(features))
