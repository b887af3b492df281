"""The optimisers of a run: the recipe's SGD, and those that the current phase declares."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from mudabench.methods.schedule import Optimizer, Phase, Trained
from mudabench.nn import Backbone
from mudabench.nn.schedules import anneal
from mudabench.store.spec import Recipe


def parameters_of(trained: Trained) -> list[Tensor]:
    found = (p for item in trained for p in (item.parameters() if isinstance(item, nn.Module) else [item]))
    return list(dict.fromkeys(parameter for parameter in found if parameter.requires_grad))


def _setting(name: str, rule: Optimizer, recipe: Recipe) -> float:
    return float(getattr(recipe if getattr(rule, name) is None else rule, name))


class _Group:
    """Parameters that share a rule and a rate.

    torch's fused kernels are called directly, on state that exists from the start. Its optimiser classes make state
    lazily, which fused SGD gets wrong when parameters receive their first gradients at different steps.
    """

    def __init__(self, parameters: list[Tensor], rule: Optimizer, recipe: Recipe, lr_scale: float) -> None:
        self.rule, self.parameters = rule, parameters
        self.lr = lr_scale * _setting("lr", rule, recipe)
        self.momentum, self.weight_decay = _setting("momentum", rule, recipe), _setting("weight_decay", rule, recipe)
        self.state = [[torch.zeros_like(parameter) for parameter in parameters]]
        if rule.kind == "adam":
            # The fused kernel counts steps on the device. The plain one, which `meta` needs, reads them on the host.
            counts = [p.new_zeros((), device="cpu" if p.is_meta else p.device) for p in parameters]
            self.state += [[torch.zeros_like(p) for p in parameters], counts]

    def step(self, progress: float) -> None:
        """Update the parameters that have a gradient, and clear it."""
        reached = [(i, p, p.grad) for i, p in enumerate(self.parameters) if p.grad is not None]
        if not reached:
            return
        index, parameters, gradients = map(list, zip(*reached, strict=True))
        state = [[tensors[i] for i in index] for tensors in self.state]
        shared: dict[str, Any] = {
            "lr": self.lr * (anneal(progress) if self.rule.anneal else 1),
            "weight_decay": self.weight_decay,
            "fused": not parameters[0].is_meta,
            "maximize": False,
        }
        if self.rule.kind == "sgd":
            sgd(parameters, gradients, state[0], momentum=self.momentum, dampening=0, nesterov=False, **shared)
        else:
            means, squares, counts = state
            betas: dict[str, Any] = {"beta1": self.momentum, "beta2": 0.999}
            adam(parameters, gradients, means, squares, [], counts, amsgrad=False, eps=1e-8, **betas, **shared)
        for parameter in parameters:
            parameter.grad = None


class Optimizers:
    def __init__(self, method: nn.Module, recipe: Recipe) -> None:
        self._recipe = recipe
        self._in_backbone = set(parameters_of([part for part in method.modules() if isinstance(part, Backbone)]))
        self._lasting = self._groups([Optimizer(kind="sgd", trains=[method])])
        self._declared: list[_Group] = []

    def enter(self, phase: Phase) -> None:
        self._declared = self._groups(phase.optimizers)

    @torch.no_grad()
    def step(self, progress: float) -> None:
        # Declared groups go first and clear their gradients, so the recipe's SGD gets only the rest.
        for group in (*self._declared, *self._lasting):
            group.step(progress)

    def start_pass(self) -> None:
        for group in self._declared:
            if group.rule.reset_each_pass:
                torch._foreach_zero_([tensor for tensors in group.state for tensor in tensors])

    def state(self) -> list[Tensor]:
        """The live state tensors, in an order that depends only on the method and its phase."""
        return [tensor for group in (*self._lasting, *self._declared) for tensors in group.state for tensor in tensors]

    def _groups(self, rules: Iterable[Optimizer]) -> list[_Group]:
        groups = []
        for rule in rules:
            scale = _setting("backbone_lr_scale", rule, self._recipe)
            by_scale: dict[float, list[Tensor]] = {}
            for parameter in parameters_of(rule.trains):
                by_scale.setdefault(scale if parameter in self._in_backbone else 1, []).append(parameter)
            groups += [_Group(members, rule, self._recipe, lr_scale) for lr_scale, members in by_scale.items()]
        return groups


def describe(rule: Optimizer) -> str:
    """A declared optimiser, as a run's record shows it."""
    changed = {name: getattr(rule, name) for name in ("lr", "backbone_lr_scale", "momentum", "weight_decay")}
    words = [f"{name}={value:g}" for name, value in changed.items() if value is not None]
    return " ".join([rule.kind, *words, *["constant"] * (not rule.anneal), *["reset"] * rule.reset_each_pass])
