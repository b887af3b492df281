"""IWDAN, and the class weights that IWCDAN shares with it."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot, softplus

from mudabench.interface.base import Context, Matrix
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch, Phase, TrainingData, Update
from mudabench.interface.single_head import SingleHead
from mudabench.methods.revgrad import RevGrad
from mudabench.nn import in_float32, ramp, reverse_gradient
from mudabench.nn.centroids import weighted_sums
from mudabench.nn.schedules import round_length


def balanced_cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor, shares: Tensor) -> Tensor:
    """Return mean_i w_y · CE_i / (K π_y), where w is `weights` and π is the source's `shares` of the K classes."""
    losses = cross_entropy(logits, labels, reduction="none")
    return (losses * weights[labels] / (len(shares) * shares[labels])).mean()


@in_float32
def weighted_domain_loss(source_logits: Tensor, target_logits: Tensor, source_weights: Tensor) -> Tensor:
    """Return −½ mean w ln D(s) − ½ mean ln(1 − D(t)), where D = sigmoid(logit)."""
    return ((source_weights * softplus(-source_logits)).mean() + softplus(target_logits).mean()) / 2


def solve_class_weights(confusion: Matrix, predicted: Matrix, shares: Matrix) -> Matrix:
    """Return the class weights w ≥ 0 that minimise ‖Cw − μ‖² subject to w·π = 1.

    C is the source's confusion matrix, μ the mean prediction on the target, and π the source's class shares. A class
    that the source lacks gets 0.

    The solver takes only bounds, so the constraint is removed as follows. The target's shares q = w⊙π sum to 1, so Cw −
    μ = Mq, where column c of M is C_c / π_c − μ. The u ≥ 0 that minimises ‖Mu‖² + (Σu − 1)² is then a multiple of the
    best q.
    """
    from scipy.optimize import lsq_linear  # slow to import, and every run imports every method

    present = shares > 0
    system = np.vstack([confusion[:, present] / shares[present] - predicted[:, None], np.ones(present.sum())])
    wanted = np.append(np.zeros(len(predicted)), 1)
    multiple = lsq_linear(system, wanted, bounds=(0, np.inf), method="bvls", tol=1e-14).x.clip(min=0)
    weights = np.zeros_like(shares)
    weights[present] = multiple / multiple.sum() / shares[present]
    return weights


class ClassWeighted(SingleHead):
    """Adversarial training in which each source class counts by its estimated share of the target."""

    # These two come from the adversarial method that is being weighted.
    discriminator: nn.Module
    condition: Callable[..., Tensor]

    shares: Tensor
    class_weights: Tensor
    confusion: Tensor
    predicted: Tensor

    def __init__(self, config: RevGrad.Config, context: Context) -> None:
        super().__init__(config, context)
        classes = context.num_classes
        self.register_buffer("shares", torch.tensor(context.source_shares[0]))
        self.register_buffer("class_weights", torch.ones(classes))
        # Over each round, these sum P·onehot(y)ᵀ on the source and P on the target, where P is the softmax.
        self.register_buffer("confusion", torch.zeros(classes, classes))
        self.register_buffer("predicted", torch.zeros(classes))

    def phases(self) -> Sequence[Phase]:
        steps = self.context.steps
        updates = [Update(loss=self.loss)]
        every = round_length(steps, self.config.rounds)
        return [Phase(steps=steps, updates=updates, before=self.reweigh, before_every=every)]

    def reweigh(self, data: TrainingData) -> None:
        """Move the weights halfway to those that best explain the last round's predictions."""
        sums = [each.cpu().numpy().astype(float) for each in (self.confusion, self.predicted, self.shares)]
        # The sums are 0 before the first step, and are not finite once the run has diverged.
        if all(0 < each.sum() < np.inf for each in sums):
            confusion, predicted, shares = (each / each.sum() for each in sums)
            solution = solve_class_weights(confusion, predicted, shares)
            self.class_weights.lerp_(self.class_weights.new_tensor(solution.tolist()), 0.5)
        self.confusion.zero_()
        self.predicted.zero_()

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        features = torch.cat([self.embed(batch.source.x), self.embed(batch.target.x)])
        logits = self.head(features)
        labels = batch.source.y
        source_rows = len(batch.source.x)
        probabilities = logits.detach().float().softmax(dim=-1)
        self.confusion.add_(weighted_sums(one_hot(labels, len(self.shares)), probabilities[:source_rows]).T)
        self.predicted.add_(probabilities[source_rows:].sum(dim=0))

        scale = self.config.weight * ramp(batch.progress)
        domain_logits = self.discriminator(reverse_gradient(self.condition(features, probabilities), scale))
        return {
            "classification": balanced_cross_entropy(logits[:source_rows], labels, self.class_weights, self.shares),
            "domain": weighted_domain_loss(
                domain_logits[:source_rows], domain_logits[source_rows:], self.class_weights[labels]
            ),
        }


@register("iwdan")
class IWDAN(ClassWeighted, RevGrad):
    """RevGrad with the source's classes weighted to match the target's estimated class shares."""

    title = "IWDAN"
    citation = (
        "Tachet des Combes et al., 2020. Domain Adaptation with Conditional Distribution Matching and Generalized "
        "Label Shift"
    )

    class Config(RevGrad.Config):
        rounds: int = Field(default=20, ge=1, description="stretches of the run, between which the weights are renewed")

    def condition(self, features: Tensor, probabilities: Tensor) -> Tensor:
        return features
