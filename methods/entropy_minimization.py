"""A worked plug-in. Try it: mudabench run --plugin methods/ --protocol source-combine --method min-entropy"""

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from mudabench import Batch, Context, DeepMethod, MethodConfig, register
from mudabench.nn import entropy, ramp


@register("min-entropy")
class EntropyMinimization(DeepMethod):
    """Make the predictions on the target confident, which moves the class boundaries out of its clusters."""

    title = "MinEnt"
    citation = "Grandvalet and Bengio, 2004. Semi-supervised Learning by Entropy Minimization"

    class Config(MethodConfig):
        weight: float = 0.1

    def __init__(self, config: Config, context: Context) -> None:
        super().__init__(config, context)
        self.head = nn.Linear(self.backbone.width, context.num_classes)

    def logits(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.backbone(x).pooled)
        return logits

    def loss(self, batch: Batch) -> dict[str, Tensor]:
        return {
            "classification": cross_entropy(self.logits(batch.source.x), batch.source.y),
            "entropy": self.config.weight * ramp(batch.progress) * entropy(self.logits(batch.target.x)).mean(),
        }

    def predict(self, x: Tensor) -> Tensor:
        return self.logits(x).softmax(dim=-1)
