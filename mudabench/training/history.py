"""What training emits as it goes: losses, predictions and pseudo-labels. It holds no target label."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mudabench.training.contract import Diverged
from mudabench.training.evaluation import Snapshot


@dataclass(kw_only=True)
class History:
    steps: int = 0
    updates: int = 0
    images: int = 0
    seconds: float = 0.0
    losses: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    open_losses: dict[str, tuple[float, int]] = field(default_factory=dict)  # sum and count since the last point
    snapshots: list[Snapshot] = field(default_factory=list)
    pseudo_labels: list[tuple[int, NDArray[np.int32]]] = field(default_factory=list)
    _on_device: defaultdict[tuple[str, ...], list[Tensor]] = field(default_factory=lambda: defaultdict(list))

    def add_losses(self, names: tuple[str, ...], values: Tensor) -> None:
        """Keep the values where they are: reading them now would make each step wait for the GPU."""
        self._on_device[names].append(values.detach())

    def collect_losses(self) -> None:
        for names, values in self._on_device.items():
            for name, total in zip(names, torch.stack(values).cpu().double().sum(dim=0).tolist(), strict=True):
                if not math.isfinite(total):
                    raise Diverged(f"the {name} loss stopped being finite by step {self.steps}")
                before, count = self.open_losses.get(name, (0.0, 0))
                self.open_losses[name] = (before + total, count + len(values))
        self._on_device.clear()

    def close_loss_point(self) -> None:
        self.collect_losses()
        for name, (total, count) in self.open_losses.items():
            self.losses.setdefault(str(name), []).append((self.steps, float(f"{total / count:.4g}")))
        self.open_losses.clear()
