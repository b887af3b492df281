"""MDAN, adversarial adaptation with one domain classifier for each source."""

from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from mudabench.interface.base import Context, MethodConfig, Search
from mudabench.interface.registry import register
from mudabench.interface.schedule import Batch
from mudabench.interface.single_head import SingleHead
from mudabench.nn import binary_loss, reverse_gradient


@register("mdan")
class MDAN(SingleHead):
    """One classifier and a domain head per source, trained for the source that does worst."""

    title = "MDAN"
    citation = "Zhao et al., 2018. Adversarial Multiple Source Domain Adaptation"
    protocols = ("multi-source",)
    multi_source = True

    class Config(MethodConfig):
        weight: Annotated[float, Search(0.001, 0.1, log=True)] = Field(
            default=0.01, ge=0, description="μ, on the domain losses"
        )
        gamma: Annotated[float, Search(1, 100, log=True)] = Field(
            default=10.0, gt=0, description="the sharpness of the soft maximum"
        )
        form: Literal["soft", "hard"] = Field(default="soft", description="a soft or a true maximum over sources")

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.domain_heads = nn.ModuleList(nn.Linear(self.width, 1) for _ in context.source_classes)

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        sources = [self.embed(source.x) for source in batch.sources]
        target = reverse_gradient(self.embed(batch.target.x))
        class_losses = [cross_entropy(self.head(sources[j]), source.y) for j, source in enumerate(batch.sources)]
        classification = torch.stack(class_losses)
        domain_losses = []
        for j, domain_head in enumerate(self.domain_heads):
            domain_losses.append(binary_loss(domain_head(reverse_gradient(sources[j])), domain_head(target)))
        domain = self.config.weight * torch.stack(domain_losses)
        if self.config.form == "hard":
            return {"classification": classification.max(), "domain": domain.min()}
        gamma = self.config.gamma
        soft_maximum = (gamma * (classification + domain)).logsumexp(dim=0) / gamma
        return {"worst source": soft_maximum}
