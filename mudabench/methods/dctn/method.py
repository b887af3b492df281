"""The Deep Cocktail Network, as its paper describes it."""

import math
from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus

from mudabench.interface.base import Context, MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch, Optimizer, Phase, TrainingData, Update
from mudabench.methods.dctn.schedule import (
    PAPER_ADAM_LR,
    PAPER_PRETRAINING,
    paper_rounds,
    rounds_within,
)
from mudabench.methods.source_only import HeadPerSource
from mudabench.nn import Prediction, binary_loss, in_float32, reestimate_batch_norm

NO_LABEL = -1


@in_float32
def confusion_loss(source_logits: Tensor, target_logits: Tensor) -> Tensor:
    """Return mean ℓ(s) + mean ℓ(t), with ℓ = −½ ln D − ½ ln(1 − D), which is least at D = ½."""
    return (binary_loss(source_logits, target_logits) + binary_loss(-source_logits, -target_logits)) / 2


def _discriminator(width: int) -> nn.Module:
    layers = [nn.Linear(width, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Dropout(0.5), nn.Linear(256, 1)]
    return nn.Sequential(*layers, nn.Flatten(0))


@register("dctn")
class DCTN(HeadPerSource):
    """Deep Cocktail Network: confuse a discriminator per source, weigh the heads by it, and pseudo-label."""

    title = "DCTN"
    citation = "Xu et al., 2018. Deep Cocktail Network: Multi-source Unsupervised Domain Adaptation with Category Shift"
    version = 2
    protocols = ("multi-source",)
    classification_scale: ClassVar[float] = 1.0

    class Config(MethodConfig):
        threshold: Annotated[float, Search(0.5, 0.99)] = Field(
            default=0.9, ge=0, le=1, description="the least confidence of a pseudo-label"
        )
        rounds: int = Field(default=8, ge=1, description="rounds of pseudo-labelling")
        pretraining: float = Field(default=0.3, ge=0, le=1, description="the share of the budget before the rounds")
        # Under category shift, a discriminator that learns faster drags the whole target onto its source's classes.
        discriminator_lr: Annotated[float, Search(1e-5, 3e-4, log=True)] = Field(
            default=1e-4, gt=0, description="Adam's rate on the discriminators"
        )
        mining: Literal["argmax", "argmin", "none"] = Field(
            default="argmax", description="confuse the discriminator with the largest or least loss, or all alike"
        )
        adversarial: bool = Field(default=True, description="false is the pseudo-label-only ablation")
        pseudo_labels: bool = Field(default=True, description="false is the adversarial-only ablation")
        schedule: Literal["budget", "paper"] = Field(
            default="budget", description="'paper' takes the released code's steps and optimisers, whatever the budget"
        )

    config: Config
    labels: Tensor
    alpha: Tensor
    discriminators_trained: Tensor

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.discriminators = nn.ModuleList(_discriminator(self.backbone.width) for _ in context.source_classes)
        self.register_buffer("labels", torch.full((context.target_size,), NO_LABEL))
        self.register_buffer("alpha", torch.full((context.num_sources,), math.log(2)))  # its value at D = ½
        self.register_buffer("discriminators_trained", torch.tensor(False))

    def phases(self) -> Sequence[Phase]:
        """Return the pre-training, followed by alternating phases of classification and adversarial training."""
        config = self.config
        context = self.context
        supervised = [Update(loss=self.loss, target=False)]
        if config.schedule == "paper":
            phases = [
                Phase(
                    steps=steps,
                    updates=supervised,
                    optimizers=[Optimizer(kind="sgd", trains=[self], lr=lr, anneal=False)],
                )
                for steps, lr in PAPER_PRETRAINING
            ]
            parts = paper_rounds(context.target_size, context.batch_size, config.rounds, config.adversarial)
            adam = self._adam(self, PAPER_ADAM_LR)
        else:
            phases = [Phase(steps=round(config.pretraining * context.steps), updates=supervised)]
            parts = rounds_within(context.steps - phases[0].steps, config.rounds, config.adversarial, context.steps)
            adam = self._adam(self.discriminators, config.discriminator_lr)

        classification = [Update(loss=self.classification_loss)] if config.pseudo_labels else supervised
        activities = {
            "classification": (classification, self.start_round),
            "adversarial": (self.adversarial_updates(), self.start_adversarial),
        }
        for activity, steps in parts:
            updates, hook = activities[activity]
            phases.append(Phase(steps=steps, updates=updates, optimizers=[adam], before=hook))
        return phases

    @staticmethod
    def _adam(trained: nn.Module, lr: float) -> Optimizer:
        return Optimizer(
            kind="adam", trains=[trained], lr=lr, backbone_lr_scale=1, momentum=0.9, weight_decay=0, anneal=False
        )

    def start_round(self, data: TrainingData) -> None:
        """Update the sources' scores, and pseudo-label the target images that are predicted confidently."""
        self.refresh_scores(data)
        if self.config.pseudo_labels:
            self.before_prediction(data)
            start = 0
            for x in data.target_batches():  # a large target's probabilities would not fit at once
                confidence, labels = self.predict(x).probabilities.max(dim=1)
                self.labels[start : start + len(x)] = torch.where(confidence >= self.config.threshold, labels, NO_LABEL)
                start += len(x)
            data.report_pseudo_labels(self.labels)

    def classification_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Return each head's loss on its source, and on the pseudo-labelled target images of its classes.

        The batch comes from the whole target and the loss is masked. A batch of confident images alone would be skewed
        towards some classes, and would skew batch norm with it.
        """
        supervised = self.loss(batch)["classification"]
        target = self.embed(batch.target.x)
        labels = self.labels[batch.target.index]
        kept = labels != NO_LABEL
        labels = labels.clamp_min(0)
        pseudo = []
        for j in range(self.context.num_sources):
            counted = kept & self.heads.owns[j][labels]
            losses = cross_entropy(self.heads(target, j), labels, reduction="none")
            pseudo.append((losses * counted).sum() / counted.sum().clamp_min(1))
        scale = self.classification_scale
        return {"classification": scale * supervised, "pseudo-label": scale * torch.stack(pseudo).sum()}

    def start_adversarial(self, data: TrainingData) -> None:
        self.discriminators_trained.fill_(True)

    def adversarial_updates(self) -> list[Update]:
        return [
            Update(loss=self.discriminator_loss, trains=[self.discriminators]),
            Update(loss=self.extractor_loss, trains=[self.backbone], same_batch=True),
        ]

    def discriminator_loss(self, batch: Batch) -> dict[str, Tensor]:
        with torch.no_grad():
            sources = self.embed_sources(batch)
            target = self.embed(batch.target.x)
        losses = [binary_loss(*pair) for pair in self.discriminate(sources, target)]
        return {"discriminator": torch.stack(losses).sum()}

    def extractor_loss(self, batch: Batch) -> dict[str, Tensor]:
        """Return the backbone's losses, for classifying the sources and for confusing a discriminator."""
        sources = self.embed_sources(batch)
        outputs = self.discriminate(sources, self.embed(batch.target.x))
        difficulty = torch.stack([binary_loss(*pair) for pair in outputs])
        return {
            "classification": self.source_losses(batch, sources).sum(),
            "confusion": self.mine(difficulty, torch.stack([confusion_loss(*pair) for pair in outputs])),
        }

    def discriminate(self, sources: Sequence[Tensor], target: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return each discriminator's output on its source and on the target."""
        pairs = zip(self.discriminators, sources, strict=True)
        return [(discriminator(source), discriminator(target)) for discriminator, source in pairs]

    def mine(self, difficulty: Tensor, confusion: Tensor) -> Tensor:
        """Return the confusion loss of the source that `difficulty` singles out. This is hard domain batch mining."""
        if self.config.mining == "none":
            return confusion.mean()
        ranking = difficulty if self.config.mining == "argmax" else -difficulty
        return confusion.gather(0, ranking.argmax(dim=0, keepdim=True)).sum()  # plain indexing would wait for the GPU

    def refresh_scores(self, data: TrainingData) -> None:
        """Set α_j to the mean over source j of −ln D_j, under the batch-norm statistics that D_j was trained with."""
        if not self.discriminators_trained:
            return
        for j, discriminator in enumerate(self.discriminators):
            reestimate_batch_norm(self.backbone, data.source_batches(j))
            logits = torch.cat([discriminator(self.embed(x)) for x in data.source_batches(j)])
            self.alpha[j] = softplus(-logits.float()).mean()

    def source_scores(self, features: Tensor) -> Tensor:
        """Return the perplexity S_j(x) = −ln(1 − D_j(x)) + α_j, of shape (sources, images)."""
        logits = torch.stack([discriminator(features) for discriminator in self.discriminators])
        return softplus(logits.float()) + self.alpha[:, None]

    def before_prediction(self, data: TrainingData) -> None:
        reestimate_batch_norm(self.backbone, data.target_batches())

    def predict(self, x: Tensor) -> Prediction:
        features = self.embed(x)
        # Until the discriminators have been trained, all sources count alike.
        weights = torch.where(self.discriminators_trained, self.source_scores(features), 1.0)
        return self.heads.predict(features, weights)
