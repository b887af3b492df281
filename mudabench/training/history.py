"""What training emits as it goes: losses, predictions and pseudo-labels. It holds no target label."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from mudabench.training.contract import Diverged
from mudabench.training.evaluation import Snapshot
from mudabench.training.unknown import DistanceRule

_RECENT_UPDATES = 20
_OF_SOURCE = "\0"  # in a key of `losses`, between a logged vector's name and a source's


@dataclass(kw_only=True)
class History:
    steps: int = 0
    updates: int = 0
    images: int = 0
    seconds: float = 0.0
    machines: set[str] = field(default_factory=set)  # on which those seconds were spent
    losses: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    open_losses: dict[str, tuple[float, int]] = field(default_factory=dict)  # sum and count since the last point
    snapshots: list[Snapshot] = field(default_factory=list)
    pseudo_labels: list[tuple[int, NDArray[np.int32]]] = field(default_factory=list)
    logged: list[str] = field(default_factory=list)  # those of `losses` that were not minimised
    distance_rule: DistanceRule | None = None  # that answered "unknown" in the last snapshot
    rule_code: dict[str, str] = field(default_factory=dict)  # the hash of each plug-in rule that scored the snapshots
    _on_device: defaultdict[tuple[str, ...], list[Tensor]] = field(default_factory=lambda: defaultdict(list))
    _recent: deque[Tensor] = field(default_factory=lambda: deque(maxlen=_RECENT_UPDATES))

    @property
    def rules(self) -> set[str]:
        """Those that have seen every snapshot, as one that was added to an interrupted run has not."""
        return set.intersection(*(set(snapshot.scores) for snapshot in self.snapshots))

    def follow_rules(self, rule_code: dict[str, str]) -> None:
        """Forget the scores of a rule that was edited while the run lay interrupted."""
        for snapshot in self.snapshots:
            for rule, code in self.rule_code.items():
                if rule_code.get(rule) != code:
                    snapshot.scores.pop(rule, None)
        self.rule_code = rule_code

    def add_losses(self, names: tuple[str, ...], values: Tensor) -> None:
        """Keep the values where they are: reading them now would make each step wait for the GPU."""
        self._on_device[names].append(values := values.detach())
        self._recent.append(values)

    def add_logged(self, values: dict[str, Tensor], sources: Sequence[str]) -> None:
        """Each is a scalar, or has a value for each source."""
        keys: list[str] = []
        for name, value in values.items():
            keys += [f"{name}{_OF_SOURCE}{source}" for source in sources] if value.ndim else [name]
        self.logged += [key for key in keys if key not in self.logged]
        self._on_device[tuple(keys)].append(torch.cat([value.detach().float().flatten() for value in values.values()]))

    def minimised_curves(self) -> dict[str, list[tuple[int, float]]]:
        return {name: points for name, points in self.losses.items() if name not in self.logged}

    def logged_curves(self) -> Iterator[tuple[str, str, list[tuple[int, float]]]]:
        """Each one's name, its source (none for a scalar) and its points."""
        for key, points in self.losses.items():
            if key in self.logged:
                name, _, source = key.partition(_OF_SOURCE)
                yield name, source, points

    def running_loss(self) -> float | None:
        """The mean over the last few updates of what they minimised."""
        return torch.cat(list(self._recent)).float().sum().item() / len(self._recent) if self._recent else None

    def collect_losses(self) -> None:
        """A logged value that is not finite, such as a mean over no image, is passed over."""
        for names, values in self._on_device.items():
            table = torch.stack(values).cpu().double()
            finite = table.isfinite()
            totals, counts = table.where(finite, 0).sum(dim=0).tolist(), finite.sum(dim=0).tolist()
            for name, total, count in zip(names, totals, counts, strict=True):
                if count < len(values) and name not in self.logged:
                    raise Diverged(f"the {name} loss stopped being finite by step {self.steps}")
                if count:
                    earlier_total, earlier_count = self.open_losses.get(name, (0.0, 0))
                    self.open_losses[name] = (earlier_total + total, earlier_count + count)
        self._on_device.clear()

    def close_loss_point(self) -> None:
        self.collect_losses()
        for name, (total, count) in self.open_losses.items():
            self.losses.setdefault(name, []).append((self.steps, float(f"{total / count:.4g}")))
        self.open_losses.clear()
