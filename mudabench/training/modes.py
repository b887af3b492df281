"""Train and eval mode around hooks and predictions. What a method keeps in eval mode, such as a teacher, stays so."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from torch import nn


def resume_training(method: nn.Module, training: set[nn.Module]) -> None:
    """Through `train`, which a method may override."""
    method.train()
    for module in method.modules():
        module.training = module.training and module in training


@contextmanager
def in_eval_mode(method: nn.Module) -> Iterator[None]:
    """Afterwards each module has its earlier mode, unless the block asked for another.

    A frozen module whose `eval()` the block calls is a teacher, and stays in eval mode. On others the call is a habit.
    """
    training = {module for module in method.modules() if module.training}
    method.eval()
    for module in method.modules():
        vars(module)["eval"] = partial(_eval_once, module)
    try:
        yield
    finally:
        called_eval = [module for module in method.modules() if vars(module).pop("eval", None) is None]
    training |= {module for module in method.modules() if module.training}
    for module in called_eval:
        parameters = list(module.parameters())
        if parameters and not module.training and not any(parameter.requires_grad for parameter in parameters):
            training -= set(module.modules())
    resume_training(method, training)


def _eval_once(module: nn.Module) -> nn.Module:
    """Every module is in eval mode already, so only the absence of this stand-in can show that it was called."""
    del vars(module)["eval"]
    return module.eval()
