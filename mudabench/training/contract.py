"""Checks what a method returns, so that a mistake in it gives a clear error and not a wrong result."""

from collections.abc import Mapping, Sequence
from typing import get_args

import numpy as np
import torch
from torch import Tensor, nn

from mudabench.core.errors import MudabenchError
from mudabench.core.names import LrSchedule, OptimizerKind
from mudabench.interface.base import Context
from mudabench.interface.schedule import Logged, Optimizer, Phase, Update
from mudabench.nn import Prediction


class BrokenMethod(MudabenchError):
    """A method does not keep to the interface. The message says what to change."""


class Diverged(Exception):
    """A loss or a prediction stopped being finite."""


def _shape_of(value: object) -> str:
    return f"shape {tuple(value.shape)}" if isinstance(value, Tensor | np.ndarray) else f"a {type(value).__name__}"


def checked_phases(phases: Sequence[Phase], context: Context) -> list[Phase]:
    """Return the phases that have steps, or raise `BrokenMethod` if the schedule cannot be run."""
    if not isinstance(phases, Sequence) or not all(isinstance(phase, Phase) for phase in phases):
        raise BrokenMethod("phases() must return a list of Phase objects")
    for phase in phases:
        if not isinstance(phase.steps, int) or phase.steps < 0 or not phase.updates:
            raise BrokenMethod("each Phase needs a whole, non-negative number of steps and at least one Update")
        per_step = phase.updates_per_step or len(phase.updates)
        if len(phase.updates) % per_step:
            raise BrokenMethod("updates_per_step must divide the number of a phase's updates")
        if any(update.same_batch for update in phase.updates[::per_step]):
            raise BrokenMethod("the first Update of a step has no batch to reuse; remove its same_batch=True")
        if any(not 0 <= j < context.num_sources for update in phase.updates for j in update.sources or ()):
            raise BrokenMethod(f"an Update names a source that this run lacks; it has {context.num_sources}")
        if any(update.same_batch and (update.strong_sources or update.strong_target) for update in phase.updates):
            raise BrokenMethod(
                "an Update with same_batch=True draws nothing; ask for strong views in the one before it"
            )
        has_features = len(context.input_shape) == 1 and not context.has_tokens
        if has_features and any(u.strong_sources or u.strong_target for u in phase.updates):
            raise BrokenMethod("features have no strong view; list only the full track in the class's `tracks`")
        if phase.before_every is not None and not (isinstance(phase.before_every, int) and phase.before_every > 0):
            raise BrokenMethod("before_every must be a whole number of steps, from 1")
        for optimizer in phase.optimizers:
            _check_optimizer(optimizer)
        parts: list[Update | Optimizer] = [*phase.updates, *phase.optimizers]
        if any(isinstance(part.trains, nn.Module | Tensor) for part in parts):
            raise BrokenMethod("trains takes a list, as in trains=[self.head]")
    if not any(phase.steps for phase in phases):
        raise BrokenMethod("phases() has no steps; share out context.steps among the phases")
    return [phase for phase in phases if phase.steps]


def _check_optimizer(optimizer: Optimizer) -> None:
    if optimizer.kind not in (None, *get_args(OptimizerKind)):
        raise BrokenMethod('an Optimizer\'s kind must be "sgd" or "adam", or "adamw"')
    if optimizer.lr_schedule not in (None, *get_args(LrSchedule)):
        raise BrokenMethod(f"an Optimizer's lr_schedule must be one of {', '.join(get_args(LrSchedule))}")
    if min(optimizer.warmup or 0, optimizer.clip_norm or 0, optimizer.lr_scale) < 0:
        raise BrokenMethod("an Optimizer's lr_scale, warmup and clip_norm cannot be negative")
    if optimizer.lr_every < 1:
        raise BrokenMethod("an Optimizer's lr_every must be 1 or more")


def checked_terms(terms: object, context: Context) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Check what a loss returned, and split it into the terms to minimise and the values that are only logged."""
    if not isinstance(terms, Mapping) or not terms:
        raise BrokenMethod(f'a loss must return named terms, as in {{"classification": ...}}, not {_shape_of(terms)}')
    minimised: dict[str, Tensor] = {}
    logged: dict[str, Tensor] = {}
    for name, term in terms.items():
        if isinstance(term, Logged):
            logged[str(name)] = checked_logged(name, term, context)
        elif isinstance(term, Tensor) and not term.ndim:
            minimised[str(name)] = term
        else:
            raise BrokenMethod(f"the loss term {name!r} must be a scalar tensor, not {_shape_of(term)}; take its mean")
    if not any(term.requires_grad for term in minimised.values()):
        raise BrokenMethod("no loss term depends on a parameter; look for a stray detach() or no_grad()")
    return minimised, logged


def checked_logged(name: str, term: Logged, context: Context) -> Tensor:
    """Return a logged value's tensor, after checking that it is a scalar or has one value for each source."""
    if not isinstance(term.value, Tensor) or term.value.shape not in ((), (context.num_sources,)):
        raise BrokenMethod(
            f"the logged value {name!r} must be a scalar tensor, or have shape {(context.num_sources,)} "
            f"for a value for each source, not {_shape_of(term.value)}"
        )
    return term.value


def checked_prediction(prediction: object, images: int, context: Context) -> Tensor:
    """Check the shape of what `predict` returned, and return it as one tensor (1 + heads, images, classes).

    The method's own probabilities come first. Each head's follow, if it has several heads.
    """
    answer = prediction.probabilities if isinstance(prediction, Prediction) else prediction
    if isinstance(answer, np.ndarray):
        answer = torch.tensor(answer)
    expected = (images, context.num_classes)
    if not isinstance(answer, Tensor) or answer.shape != expected:
        raise BrokenMethod(f"predict must return shape {expected}, which is (images, classes), not {_shape_of(answer)}")
    if not isinstance(prediction, Prediction) or context.num_sources == 1:
        return answer.float()[None]
    if prediction.heads.shape != (context.num_sources, *expected):
        raise BrokenMethod(
            f"Prediction.heads must have shape {(context.num_sources, *expected)}, "
            f"which is (sources, images, classes), not {_shape_of(prediction.heads)}"
        )
    return torch.cat([answer[None], prediction.heads]).float()


def check_probabilities(probabilities: Tensor, context: Context) -> None:
    """Raise an error unless the rows are probabilities. Under category shift they need not sum to 1."""
    if not probabilities.isfinite().all():
        raise Diverged("the predictions are not finite")
    if probabilities.min() < 0 or probabilities.max() > 1.01 or probabilities.sum(dim=-1).min() == 0:
        raise BrokenMethod("predict must return probabilities between 0 and 1; apply softmax to the logits")
    shifted = any(len(owned) < context.num_classes for owned in context.source_classes)
    if not shifted and (probabilities.sum(dim=-1) - 1).abs().max() > 0.05:
        raise BrokenMethod("each row that predict returns must sum to 1; apply softmax over the classes")
