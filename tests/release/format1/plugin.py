"""A user's plug-in for release 1. It takes names that later releases may want for themselves."""

import numpy as np
import torch
from scipy.special import softmax
from torch import nn
from torch.nn.functional import cross_entropy

from mudabench import Batch, DeepMethod, MethodConfig, Optimizer, Phase, ShallowMethod, Update, register
from mudabench.nn import entropy, ramp


@register("shot")
class Shot(DeepMethod):
    title = "SHOT"
    strong = "a word, and no request for a view"
    search = None

    class Config(MethodConfig):
        warmup: int = 2
        optimizer: str = "adam"
        clip: float = 0.5

    def __init__(self, config, context):
        super().__init__(config, context)
        self.head = nn.Linear(self.backbone.width, context.num_classes)
        self.log = []

    def after_step(self, logits):
        return logits.clamp(-10 * self.config.clip, 10 * self.config.clip)

    def logits(self, x):
        return self.after_step(self.head(self.backbone(x).pooled))

    def supervised(self, batch):
        return {"classification": cross_entropy(self.logits(batch.source.x), batch.source.y)}

    def loss(self, batch):
        sources = Batch(sources=batch.sources, target_batch=None, progress=batch.progress)
        uncertainty = entropy(self.logits(batch.target.x)).mean()
        return self.supervised(sources) | {"entropy": ramp(batch.progress) * uncertainty}

    def phases(self):
        own = [Optimizer(kind=self.config.optimizer, trains=[self.head], lr=0.01)]
        return [
            Phase(steps=self.config.warmup, updates=[Update(loss=self.supervised, target=False)], optimizers=own),
            Phase(steps=self.context.steps - self.config.warmup, updates=[Update(loss=self.loss)]),
        ]

    def predict(self, x):
        return torch.softmax(self.logits(x), dim=-1)


@register("graph-ridge")
class Centres(ShallowMethod):
    def fit(self, sources, target):
        x, y = sources[0].x, sources[0].y
        self.centres = np.stack([x[y == label].mean(axis=0) for label in range(self.context.num_classes)])

    def predict(self, x):
        return softmax(x @ self.centres.T, axis=1)
