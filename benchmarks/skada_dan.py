"""skada's DAN on the frozen track's network, batch and optimiser.

python -m benchmarks.skada_dan FEATURES [--five-kernels]
"""

import json
import sys
import time

import numpy as np
import torch
from skada.deep import DAN
from torch import Tensor, nn

from benchmarks.generated import CLASSES, SIZES


class Network(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(nn.Linear(2048, 256, bias=False), nn.BatchNorm1d(256), nn.ReLU())
        self.head = nn.Linear(256, CLASSES)

    def forward(self, x: Tensor, sample_weight: Tensor | None = None) -> Tensor:
        logits: Tensor = self.head(self.features(x))
        return logits


class CountingSGD(torch.optim.SGD):
    steps = 0

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        CountingSGD.steps += 1
        super().step(closure)


if __name__ == "__main__":
    domains = {name: np.load(f"{sys.argv[1]}/{name}.npz") for name in SIZES}
    x, y = (np.concatenate([domain[key] for domain in domains.values()]) for key in "xy")
    sample_domain = np.repeat([-1 if name == "webcam" else 1 for name in SIZES], list(SIZES.values()))
    model = DAN(
        Network(),
        layer_name="features",
        sigmas=[25.0, 50.0, 100.0, 200.0, 400.0] if "--five-kernels" in sys.argv else None,  # its default is 33
        batch_size=32,
        max_epochs=1,
        train_split=None,
        verbose=0,
        optimizer=CountingSGD,
        lr=0.01,
        optimizer__momentum=0.9,
        optimizer__weight_decay=5e-4,
    )
    model.fit(x, y, sample_domain=sample_domain)  # warms up
    CountingSGD.steps, started = 0, time.perf_counter()
    model.set_params(max_epochs=19).fit(x, y, sample_domain=sample_domain)
    print(json.dumps({"ms a step": 1000 * (time.perf_counter() - started) / CountingSGD.steps}))
