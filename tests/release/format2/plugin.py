"""A user's plug-in that logs a value."""

import torch
from torch import nn
from torch.nn.functional import cross_entropy

from mudabench import DeepMethod, Logged, register


@register("logger")
class Logger(DeepMethod):
    def __init__(self, config, context):
        super().__init__(config, context)
        self.head = nn.Linear(self.backbone.width, context.num_classes)

    def loss(self, batch):
        logits = self.head(self.backbone(batch.source.x).pooled)
        return {"classification": cross_entropy(logits, batch.source.y), "largest": Logged(logits.max())}

    def predict(self, x):
        return torch.softmax(self.head(self.backbone(x).pooled), dim=-1)
