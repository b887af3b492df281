"""How a deep method says what to train, on what, and when. The trainer carries it out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn


@dataclass(frozen=True, kw_only=True)
class SourceBatch:
    x: Tensor
    y: Tensor


@dataclass(frozen=True, kw_only=True)
class TargetBatch:
    x: Tensor
    index: Tensor  # each image's position in `TrainingData.target_batches`, for looking up per-image state


@dataclass(frozen=True, kw_only=True)
class Batch:
    """What an update asked for."""

    sources: tuple[SourceBatch, ...]
    target_batch: TargetBatch | None
    progress: Tensor  # from 0 to 1 over the run; a tensor, so that it still changes in a compiled step

    @property
    def source(self) -> SourceBatch:
        if len(self.sources) != 1:
            raise ValueError(f"this update draws {len(self.sources)} source batches; use batch.sources")
        return self.sources[0]

    @property
    def target(self) -> TargetBatch:
        if self.target_batch is None:
            raise ValueError("this update was declared with target=False, so it has no target batch")
        return self.target_batch


@dataclass(frozen=True, kw_only=True)
class TrainingData:
    """Whole domains, unaugmented and in a fixed order, for hooks. Hooks run in eval mode with no gradients."""

    target_batches: Callable[[], Iterator[Tensor]]
    source_batches: Callable[[int], Iterator[Tensor]]
    report_pseudo_labels: Callable[[Tensor], None]  # a class per target image, or −1; scored after training


Trained = Sequence[nn.Module | nn.Parameter]


@dataclass(frozen=True, kw_only=True)
class Update:
    """One backward pass on the sum of a loss's named terms, and one optimiser step."""

    loss: Callable[[Batch], dict[str, Tensor]]
    trains: Trained | None = None  # None: every parameter that the loss reaches
    sources: Sequence[int] | None = None  # which sources to draw from; None: all
    target: bool = True
    same_batch: bool = False  # take the batch of the update before, and draw nothing


@dataclass(frozen=True, kw_only=True)
class Optimizer:
    """Replaces the recipe's SGD on some parameters for one phase, starting afresh. None means the recipe's value."""

    kind: Literal["sgd", "adam"]
    trains: Trained
    lr: float | None = None
    backbone_lr_scale: float | None = None
    momentum: float | None = None  # Adam's first beta
    weight_decay: float | None = None
    anneal: bool = True
    reset_each_pass: bool = False  # forget the momentum whenever the phase's updates start over


@dataclass(frozen=True, kw_only=True)
class Phase:
    """A stretch of training. One with no steps is skipped, hook and all."""

    steps: int
    updates: Sequence[Update]
    updates_per_step: int | None = None  # None: all of them; otherwise that many, in turn
    optimizers: Sequence[Optimizer] = ()
    before: Callable[[TrainingData], None] | None = None
