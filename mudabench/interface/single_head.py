"""The network that most single-source methods share."""

from typing import ClassVar

from torch import Tensor, nn

from mudabench.interface.base import Context, DeepMethod, MethodConfig


class SingleHead(DeepMethod):
    """A backbone, an optional bottleneck and one linear head."""

    bottleneck_width: ClassVar[int | None] = None
    bottleneck_batch_norm: ClassVar[bool] = True

    def __init__(self, config: MethodConfig, context: Context) -> None:
        super().__init__(config, context)
        self.bottleneck: nn.Module = nn.Identity()
        self.width = self.backbone.width
        if self.bottleneck_width:
            self.bottleneck, self.width = self.backbone.bottleneck(
                self.bottleneck_width, batch_norm=self.bottleneck_batch_norm
            )
        self.head = nn.Linear(self.width, context.num_classes)

    def embed(self, x: Tensor) -> Tensor:
        features: Tensor = self.bottleneck(self.backbone(x).pooled)
        return features

    def predict(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.embed(x))
        return logits.float().softmax(dim=-1)
