"""The optimisers of a run: the recipe's, and those that the current phase declares."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from mudabench.core.names import LrSchedule
from mudabench.interface.schedule import Optimizer, Phase, Trained
from mudabench.nn import Backbone
from mudabench.nn.schedules import anneal
from mudabench.store.spec import Recipe

_DECAYS: dict[LrSchedule, Callable[[float], float]] = {
    "anneal": anneal,
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "constant": lambda progress: 1,
}
_SETTINGS = ("lr", "backbone_lr_scale", "momentum", "weight_decay", "lr_schedule", "warmup", "clip_norm")


def parameters_of(trained: Trained) -> list[Tensor]:
    """Return the parameters of some modules and tensors, each once.

    Frozen parameters are included, since a hook may unfreeze them.
    """
    parameters: list[Tensor] = []
    for item in trained:
        if isinstance(item, nn.Module):
            parameters.extend(item.parameters())
        else:
            parameters.append(item)
    return list(dict.fromkeys(parameters))


def _overrides(rule: Optimizer) -> dict[str, Any]:
    """Return the recipe's settings that a declared optimiser replaces, with their new values."""
    values = {name: getattr(rule, name) for name in _SETTINGS}
    return {name: value for name, value in values.items() if value is not None}


class _ParameterGroup:
    """Parameters that share an optimiser and a learning rate.

    torch's fused kernels are called directly, on state that exists from the start. Its optimiser classes make state
    lazily, which fused SGD gets wrong when parameters receive their first gradients at different steps.
    """

    def __init__(self, parameters: list[Tensor], kind: str, settings: Recipe, lr_scale: float) -> None:
        self.kind = kind
        self.parameters = parameters
        self.settings = settings
        self.lr = lr_scale * settings.lr
        # SGD keeps a momentum for each parameter. Adam keeps a mean, a mean square and a count of steps.
        self.state = [[torch.zeros_like(parameter) for parameter in parameters]]
        if kind != "sgd":
            # The fused kernel counts steps on the device. The plain one, which `meta` needs, reads them on the host.
            counts = [p.new_zeros((), device="cpu" if p.is_meta else p.device) for p in parameters]
            self.state += [[torch.zeros_like(p) for p in parameters], counts]

    def step(self, lr_factor: float) -> None:
        """Update the parameters that have a gradient, and clear it."""
        reached = [(i, p, p.grad) for i, p in enumerate(self.parameters) if p.grad is not None]
        if not reached:
            return
        index, parameters, gradients = map(list, zip(*reached, strict=True))
        state = [[tensors[i] for i in index] for tensors in self.state]
        momentum = float(self.settings.momentum)
        shared: dict[str, Any] = {
            "lr": self.lr * lr_factor,
            "weight_decay": float(self.settings.weight_decay),
            "fused": not parameters[0].is_meta,
            "maximize": False,
        }
        if self.kind == "sgd":
            sgd(parameters, gradients, state[0], momentum=momentum, dampening=0, nesterov=False, **shared)
        else:
            means, squares, counts = state
            shared |= {"beta1": momentum, "beta2": 0.999, "decoupled_weight_decay": self.kind == "adamw"}
            adam(parameters, gradients, means, squares, [], counts, amsgrad=False, eps=1e-8, **shared)
        for parameter in parameters:
            parameter.grad = None


class _RunningOptimizer:
    """The state and the learning-rate schedule of one `Optimizer`, which is active for `steps` of `total`."""

    def __init__(self, rule: Optimizer, recipe: Recipe, in_backbone: set[Tensor], steps: range, total: int) -> None:
        settings = recipe.model_copy(update=_overrides(rule))
        self.rule = rule
        self._steps = steps
        self._settings = settings
        self._decay = _DECAYS[settings.lr_schedule if rule.anneal else "constant"]
        self._decaying = steps if rule.restart else range(total)
        # A warm-up below 1 is a share of the steps.
        self._warmup = settings.warmup * len(steps) if settings.warmup < 1 else settings.warmup
        by_scale: dict[float, list[Tensor]] = {}
        for parameter in parameters_of(rule.trains):
            scale = settings.backbone_lr_scale if parameter in in_backbone else 1
            by_scale.setdefault(rule.lr_scale * scale, []).append(parameter)
        kind = rule.kind or recipe.optimizer
        self.groups = [_ParameterGroup(members, kind, settings, scale) for scale, members in by_scale.items()]

    def step(self, step: int) -> None:
        """Clip the gradients and update the parameters, at the learning rate for this step of the run."""
        if self._settings.clip_norm:
            reached = [p for group in self.groups for p in group.parameters if p.grad is not None]
            if reached:
                nn.utils.clip_grad_norm_(reached, self._settings.clip_norm)
        # The decay moves on only once in every `lr_every` steps.
        rate_step = step - (step - self._steps.start) % self.rule.lr_every
        factor = self._decay((rate_step - self._decaying.start) / len(self._decaying))
        taken = step - self._steps.start + 1
        if taken < self._warmup:
            factor *= taken / self._warmup
        for group in self.groups:
            group.step(factor)

    def state(self) -> list[Tensor]:
        return [tensor for group in self.groups for tensors in group.state for tensor in tensors]


class Optimizers:
    """All of a run's optimisers. The recipe's lasts for the whole run, and a phase's own last for that phase."""

    def __init__(self, method: nn.Module, recipe: Recipe, total_steps: int) -> None:
        self._recipe = recipe
        self._total = total_steps
        self._in_backbone = set(parameters_of([part for part in method.modules() if isinstance(part, Backbone)]))
        self._of_recipe = self._start(Optimizer(kind=recipe.optimizer, trains=[method]), range(total_steps))
        self._of_phase: list[_RunningOptimizer] = []

    def enter(self, phase: Phase, first_step: int) -> None:
        """Replace the last phase's optimisers with new ones for this phase."""
        steps = range(first_step, first_step + phase.steps)
        self._of_phase = [self._start(rule, steps) for rule in phase.optimizers]

    @torch.no_grad()
    def step(self, step: int) -> None:
        # The phase's optimisers go first and clear their gradients, so the recipe's updates only the rest.
        for optimizer in (*self._of_phase, self._of_recipe):
            optimizer.step(step)

    def start_pass(self) -> None:
        """Clear the state of the optimisers that ask for that at the start of each pass through a phase's updates."""
        for optimizer in self._of_phase:
            if optimizer.rule.reset_each_pass and (state := optimizer.state()):
                torch._foreach_zero_(state)

    def state(self) -> list[Tensor]:
        """Return the live state tensors, in an order that depends only on the method and its phase."""
        return [tensor for optimizer in (self._of_recipe, *self._of_phase) for tensor in optimizer.state()]

    def _start(self, rule: Optimizer, steps: range) -> _RunningOptimizer:
        return _RunningOptimizer(rule, self._recipe, self._in_backbone, steps, self._total)


def describe(rule: Optimizer, recipe: Recipe) -> str:
    """Return the words by which a run's record shows a declared optimiser, such as `sgd lr=0.1 restart`."""
    words: list[str] = [rule.kind or recipe.optimizer]
    for name, value in _overrides(rule).items():
        words.append(f"{name}={value}" if isinstance(value, str) else f"{name}={value:g}")
    if rule.lr_scale != 1:
        words.append(f"lr_scale={rule.lr_scale:g}")
    flags = {"constant": not rule.anneal, "restart": rule.restart, "reset": rule.reset_each_pass}
    words += [flag for flag, is_on in flags.items() if is_on]
    return " ".join(words)
