"""DAN, D-CORAL and DDC, which differ in how they measure the discrepancy between the domains' features."""

from typing import Annotated

from pydantic import Field
from torch import Tensor
from torch.nn.functional import cross_entropy

from mudabench.interface.base import MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch
from mudabench.interface.single_head import SingleHead
from mudabench.nn import coral, in_float32, mmd, ramp


@register("dan")
class DAN(SingleHead):
    """Match the domains' features by multi-kernel MMD."""

    title = "DAN"
    citation = "Long et al., 2015. Learning Transferable Features with Deep Adaptation Networks"
    term = "mmd"  # the name under which the discrepancy is logged

    class Config(MethodConfig):
        weight: Annotated[float, Search(0.1, 10, log=True)] = Field(
            default=1.0, ge=0, description="where the alignment term's ramp ends"
        )

    def discrepancy(self, source: Tensor, target: Tensor) -> Tensor:
        return mmd(source, target)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        source = self.embed(batch.source.x)
        target = self.embed(batch.target.x)
        return {
            "classification": cross_entropy(self.head(source), batch.source.y),
            self.term: self.config.weight * ramp(batch.progress) * self.discrepancy(source, target),
        }


@register("d-coral")
class DeepCORAL(DAN):
    """Match the covariances of the domains' features."""

    title = "D-CORAL"
    citation = "Sun and Saenko, 2016. Deep CORAL: Correlation Alignment for Deep Domain Adaptation"
    term = "coral"

    def discrepancy(self, source: Tensor, target: Tensor) -> Tensor:
        return coral(source, target)


@in_float32
def linear_mmd(source: Tensor, target: Tensor) -> Tensor:
    """Return ‖mean S − mean T‖², which is the squared MMD with a linear kernel."""
    return (source.mean(dim=0) - target.mean(dim=0)).square().sum()


@register("ddc")
class DDC(DAN):
    """Match the means of the domains' features in a bottleneck."""

    title = "DDC"
    citation = "Tzeng et al., 2014. Deep Domain Confusion: Maximizing for Domain Invariance"
    bottleneck_width = 256
    bottleneck_batch_norm = False  # batch norm would remove each domain's mean just before the means are compared

    class Config(DAN.Config):
        weight: Annotated[float, Search(0.025, 2.5, log=True)] = Field(
            default=0.25, ge=0, description="where the alignment term's ramp ends"
        )

    def discrepancy(self, source: Tensor, target: Tensor) -> Tensor:
        return linear_mmd(source, target)
