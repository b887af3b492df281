"""The record that training keeps as it goes: losses, predictions and pseudo-labels. It holds no target label."""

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
_SOURCE_SEPARATOR = "\0"  # separates a logged value's name from a source's name, in a key of `losses`


@dataclass(kw_only=True)
class History:
    """The counters, loss curves and snapshots of one run so far.

    A loss passes through three stages. `add_losses` keeps it on the device, `collect_losses` adds it to the sums in
    `open_losses`, and `close_loss_point` appends their means to the curves in `losses`.
    """

    steps: int = 0
    updates: int = 0
    images: int = 0
    seconds: float = 0.0
    read_target: bool = False  # whether the method has read any of the target's samples in training
    machines: set[str] = field(default_factory=set)  # the machines on which those seconds were spent
    losses: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    open_losses: dict[str, tuple[float, int]] = field(default_factory=dict)  # sum and count since the last point
    snapshots: list[Snapshot] = field(default_factory=list)
    pseudo_labels: list[tuple[int, NDArray[np.int32]]] = field(default_factory=list)
    logged: list[str] = field(default_factory=list)  # the keys of `losses` that were not minimised
    distance_rule: DistanceRule | None = None  # the rule that answered "unknown" in the last snapshot
    rule_code: dict[str, str] = field(default_factory=dict)  # the hash of each plug-in rule that scored the snapshots
    _on_device: defaultdict[tuple[str, ...], list[Tensor]] = field(default_factory=lambda: defaultdict(list))
    _recent: deque[Tensor] = field(default_factory=lambda: deque(maxlen=_RECENT_UPDATES))

    @property
    def rules(self) -> set[str]:
        """Return the rules that scored every snapshot. A rule that was added to an interrupted run is not one."""
        return set.intersection(*(set(snapshot.scores) for snapshot in self.snapshots))

    def note_target_read(self) -> None:
        self.read_target = True

    def follow_rules(self, rule_code: dict[str, str]) -> None:
        """Record the hashes of the plug-in rules, and drop the scores of any that was edited since the checkpoint."""
        for snapshot in self.snapshots:
            for rule, code in self.rule_code.items():
                if rule_code.get(rule) != code:
                    snapshot.scores.pop(rule, None)
        self.rule_code = rule_code

    def add_losses(self, names: tuple[str, ...], values: Tensor) -> None:
        """Record one update's loss terms. They stay on the device, since reading them would wait for the GPU."""
        values = values.detach()
        self._on_device[names].append(values)
        self._recent.append(values)

    def add_logged(self, values: dict[str, Tensor], sources: Sequence[str]) -> None:
        """Record values that are logged but not minimised. Each is a scalar, or has one value for each source."""
        keys: list[str] = []
        for name, value in values.items():
            if value.ndim:
                keys += [f"{name}{_SOURCE_SEPARATOR}{source}" for source in sources]
            else:
                keys.append(name)
        self.logged += [key for key in keys if key not in self.logged]
        flattened = [value.detach().float().flatten() for value in values.values()]
        self._on_device[tuple(keys)].append(torch.cat(flattened))

    def minimised_curves(self) -> dict[str, list[tuple[int, float]]]:
        return {name: points for name, points in self.losses.items() if name not in self.logged}

    def logged_curves(self) -> Iterator[tuple[str, str, list[tuple[int, float]]]]:
        """Yield each logged curve's name, its source ("" for a scalar) and its points."""
        for key, points in self.losses.items():
            if key in self.logged:
                name, _, source = key.partition(_SOURCE_SEPARATOR)
                yield name, source, points

    def running_loss(self) -> float | None:
        """Return the mean total loss of the last few updates, or None before the first."""
        if not self._recent:
            return None
        return torch.cat(list(self._recent)).float().sum().item() / len(self._recent)

    def collect_losses(self) -> None:
        """Read the recorded values from the device, and add them to the sums for the next point of each curve.

        A loss that is not finite raises `Diverged`. A logged value that is not finite, such as a mean over no images,
        is skipped.
        """
        for names, values in self._on_device.items():
            table = torch.stack(values).cpu().double()
            finite = table.isfinite()
            totals = table.where(finite, 0).sum(dim=0).tolist()
            counts = finite.sum(dim=0).tolist()
            for name, total, count in zip(names, totals, counts, strict=True):
                if count < len(values) and name not in self.logged:
                    raise Diverged(f"the {name} loss stopped being finite by step {self.steps}")
                if count:
                    earlier_total, earlier_count = self.open_losses.get(name, (0.0, 0))
                    self.open_losses[name] = (earlier_total + total, earlier_count + count)
        self._on_device.clear()

    def close_loss_point(self) -> None:
        """Add a point to each curve: its mean since the last point, to four significant digits."""
        self.collect_losses()
        for name, (total, count) in self.open_losses.items():
            self.losses.setdefault(name, []).append((self.steps, float(f"{total / count:.4g}")))
        self.open_losses.clear()
