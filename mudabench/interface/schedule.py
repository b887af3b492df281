"""How a deep method says what to train, on what, and when. The trainer carries it out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from torch import Tensor, nn

from mudabench.core.names import LrSchedule, OptimizerKind


@dataclass(frozen=True, kw_only=True)
class _Views:
    x: Tensor
    strong_view: Tensor | None = None

    @property
    def strong(self) -> Tensor:
        """Return the same images as `x`, strongly augmented."""
        if self.strong_view is None:
            raise ValueError(
                "this update has no strong view; declare it with strong_sources=True or strong_target=True"
            )
        return self.strong_view


@dataclass(frozen=True, kw_only=True)
class SourceBatch(_Views):
    y: Tensor


@dataclass(frozen=True, kw_only=True)
class TargetBatch(_Views):
    index: Tensor  # each image's position in `TrainingData.target_batches`, for looking up per-image state


@dataclass(frozen=True, kw_only=True)
class Batch:
    """The samples that the trainer drew for one update."""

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
    """What a hook gets: whole domains, unaugmented and in a fixed order. Hooks run in eval mode with no gradients."""

    target_batches: Callable[[], Iterator[Tensor]]
    source_batches: Callable[[int], Iterator[Tensor]]
    report_pseudo_labels: Callable[[Tensor], None]  # a class per target image, or −1; scored after training


@dataclass(frozen=True)
class Logged:
    """A value among a loss's terms that is only recorded, and not minimised.

    value: a scalar, or a vector with a value for each of the context's sources, which is stored by their names.

    >>> {"classification": loss, "trust": Logged(self.trust.softmax(dim=0))}
    """

    value: Tensor


Terms = Mapping[str, Tensor | Logged]
Trained = Sequence[nn.Module | nn.Parameter]


@dataclass(frozen=True, kw_only=True)
class Update:
    """One backward pass on the sum of a loss's named terms, and one optimiser step."""

    loss: Callable[[Batch], Terms]
    trains: Trained | None = None  # None: every parameter that the loss reaches
    sources: Sequence[int] | None = None  # which sources to draw from; None: all
    target: bool = True
    same_batch: bool = False  # take the batch of the update before, and draw nothing
    strong_sources: bool = False  # also draw `strong` views, which only the full track has
    strong_target: bool = False


@dataclass(frozen=True, kw_only=True)
class Optimizer:
    """A fresh optimiser that replaces the recipe's on some parameters for one phase.

    A field that is None takes the recipe's value.
    """

    kind: OptimizerKind | None
    trains: Trained
    lr: float | None = None
    lr_scale: float = 1  # multiplies the rate, whether that is `lr` or the recipe's
    backbone_lr_scale: float | None = None
    momentum: float | None = None  # Adam's first beta
    weight_decay: float | None = None
    anneal: bool = True  # False keeps the rate constant, whatever the schedule
    reset_each_pass: bool = False  # forget the momentum whenever the phase's updates start over
    lr_schedule: LrSchedule | None = None
    lr_every: int = 1  # the schedule moves on only after this many steps
    restart: bool = False  # the schedule runs over this phase, and not over the whole run
    warmup: float | None = None  # from the phase's start
    clip_norm: float | None = None


@dataclass(frozen=True, kw_only=True)
class Phase:
    """A stretch of training. A phase with no steps is skipped, and so is its hook."""

    steps: int
    updates: Sequence[Update]
    updates_per_step: int | None = None  # None: all of them; otherwise that many, in turn
    optimizers: Sequence[Optimizer] = ()
    before: Callable[[TrainingData], None] | None = None
    before_every: int | None = None  # run `before` again after each stretch of this many steps
    after_step: Callable[[], None] | None = None  # runs with no gradients, and like a loss reads no tensor's value
