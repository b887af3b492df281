"""MFSAN with the training details of its authors' code."""

from collections.abc import Sequence
from dataclasses import replace

from pydantic import Field
from torch import Tensor, nn

from mudabench.interface.base import Context
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch, Optimizer, Phase
from mudabench.methods.mfsan import MFSAN


@register("mfsan-released")
class ReleasedMFSAN(MFSAN):
    """MFSAN as its authors' code of 2018 trains it, with the momentum forgotten after each round of sources."""

    title = "MFSAN (released)"
    orders_sources = True  # the first source's gradient is applied again, as momentum, in the second's step

    class Config(MFSAN.Config):
        reset_momentum: bool = Field(default=True, description="forget momentum each iteration, as the 2018 code did")

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        for layer in self.necks.modules():
            if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
                nn.init.uniform_(layer.weight)  # the default of torch 0.4.1

    def phases(self) -> Sequence[Phase]:
        """Return MFSAN's schedule, with one rate for a whole iteration, which is a step on each source."""
        [phase] = super().phases()
        optimizer = Optimizer(
            kind="sgd", trains=[self], reset_each_pass=self.config.reset_momentum, lr_every=self.context.num_sources
        )
        return [replace(phase, optimizers=[optimizer])]

    def source_loss(self, j: int, batch: Batch) -> dict[str, Tensor]:
        """Return MFSAN's loss, with the ramp where it stands at the end of the iteration."""
        steps_to_end = self.context.num_sources - 1 - j
        progress = batch.progress + steps_to_end / self.context.steps
        return super().source_loss(j, replace(batch, progress=progress))
