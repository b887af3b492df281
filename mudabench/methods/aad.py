"""AaD, a source-free method that clusters the target by its nearest neighbours."""

from functools import partial
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from mudabench.interface.base import Context, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch, Optimizer, Phase, TrainingData, Update
from mudabench.methods.shot import SourceFree, SourceFreeConfig
from mudabench.nn import in_float32


def attraction(probabilities: Tensor, neighbors: Tensor) -> Tensor:
    """Return −mean_i Σ_n P_i·Q_in, where Q (images, neighbours, classes) is the neighbours' probabilities."""
    return -(probabilities * neighbors.sum(dim=1)).sum(dim=1).mean()


def dispersion(probabilities: Tensor) -> Tensor:
    """Return mean_i Σ_{b≠i} P_i·P_b over the batch, with gradients through both factors."""
    return (probabilities * (probabilities.sum(dim=0) - probabilities)).sum(dim=1).mean()


@in_float32
def nearest_rows(bank: Tensor, index: Tensor, count: int) -> Tensor:
    """Return the positions of the `count` rows nearest by cosine to each row of `bank[index]`, leaving out itself.

    The rows of `bank` must have unit length.
    """
    similarities = bank[index] @ bank.T
    similarities.scatter_(1, index[:, None], -torch.inf)
    return similarities.topk(count, dim=1).indices


@register("aad")
class AaD(SourceFree):
    """With no source image, make each prediction like its neighbours' and unlike the rest of its batch."""

    title = "AaD"
    citation = "Yang et al., 2022. Attracting and Dispersing: A Simple Approach for Source-free Domain Adaptation"

    class Config(SourceFreeConfig):
        neighbors: Annotated[int, Search(2, 5)] = Field(
            default=3, ge=1, description="how many nearest target images attract each one"
        )
        beta: Annotated[float, Search(0, 5)] = Field(
            default=1.0, ge=0, description="how fast the dispersion's weight falls; 0 keeps it at 1"
        )

    feature_bank: Tensor
    probability_bank: Tensor

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.register_buffer("feature_bank", torch.zeros(context.target_size, self.classifier.width))
        self.register_buffer("probability_bank", torch.zeros(context.target_size, context.num_classes))

    def target_phase(self, start: int, steps: int) -> Phase:
        return Phase(
            steps=steps,
            updates=[Update(loss=partial(self.target_loss, start), sources=[])],
            # The released code adapts at a tenth of the usual rate. The late part of the run's schedule is low
            # too, so it is not restarted.
            optimizers=[Optimizer(kind=None, trains=[self])],
            before=self.fill_banks,
        )

    def fill_banks(self, data: TrainingData) -> None:
        """Store the features and probabilities of every target image, before adaptation starts."""
        start = 0
        for x in data.target_batches():
            self.predict_and_store(x, torch.arange(start, start + len(x), device=x.device))
            start += len(x)

    def predict_and_store(self, x: Tensor, index: Tensor) -> Tensor:
        """Return the probabilities of some target images, and overwrite their rows in the banks."""
        features = self.embed(x)
        probabilities = self.classifier.head(features).float().softmax(dim=-1)
        self.feature_bank.index_copy_(0, index, normalize(features.detach().float()))
        self.probability_bank.index_copy_(0, index, probabilities.detach())
        return probabilities

    def target_loss(self, start: int, batch: Batch) -> dict[str, Tensor]:
        """Return the attraction and dispersion terms. `start` is the number of steps that were spent on the source."""
        context = self.context
        index = batch.target.index
        probabilities = self.predict_and_store(batch.target.x, index)
        neighbor_count = min(self.config.neighbors, context.target_size - 1)
        near = nearest_rows(self.feature_bank, index, neighbor_count)
        steps_taken = (batch.progress * context.steps - 1 - start).clamp_min(0)
        decay = (1 + 10 * steps_taken / (context.steps - start)) ** -self.config.beta
        return {
            "attraction": attraction(probabilities, self.probability_bank[near]),
            "dispersion": decay * dispersion(probabilities),
        }
