"""Switches a method between train and eval mode around hooks and predictions.

A module that the method keeps in eval mode, such as a teacher, stays in eval mode.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from torch import nn


def resume_training(method: nn.Module, training: set[nn.Module]) -> None:
    """Put the modules in `training` back into train mode, and leave the others in eval mode.

    This calls `method.train()`, so a method that overrides it can keep further modules in eval mode.
    """
    method.train()
    for module in method.modules():
        module.training = module.training and module in training


@contextmanager
def in_eval_mode(method: nn.Module) -> Iterator[None]:
    """Put a method into eval mode for the block, and then give each module its earlier mode again.

    There are two exceptions. A module that the block puts into train mode stays so. A frozen module whose `eval()` the
    block calls is taken to be a teacher, and stays in eval mode. Calling `eval()` on a module that is not frozen has no
    lasting effect, since that is often done out of habit.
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
        is_frozen = bool(parameters) and not any(parameter.requires_grad for parameter in parameters)
        if is_frozen and not module.training:
            training -= set(module.modules())
    resume_training(method, training)


def _eval_once(module: nn.Module) -> nn.Module:
    """Call a module's real `eval`, and remove this wrapper from the module.

    Every module is in eval mode already, so the missing wrapper is the only sign that `eval()` was called.
    """
    del vars(module)["eval"]
    return module.eval()
