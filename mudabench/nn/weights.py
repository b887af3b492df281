"""Holding a user's weights to the network that they are loaded into."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from torch import nn
from torch.nn.modules.module import register_module_module_registration_hook

from mudabench.core.text import counted, some_of


class Misfitting(Exception):
    """Weights are not those of this network."""


@dataclass
class Misfit:
    missing: list[str] = field(default_factory=list)
    unexpected: list[str] = field(default_factory=list)

    def refuse(self, network: nn.Module, classifiers: Sequence[str], origin: str) -> None:
        """Further tensors are let pass only outside the network's parts, as a decoder for pre-training is."""
        heads = {name.partition(".")[0] for name in classifiers}
        parts = {key.partition(".")[0] for key in network.state_dict()}
        extra = [key for key in self.unexpected if key.partition(".")[0] not in heads]
        if self.missing:
            instead = f"; it has {some_of(extra, 3)}" if extra else ""
            raise Misfitting(
                f"it lacks {len(self.missing):,} of the network's {len(network.state_dict()):,} tensors: "
                f"{some_of(self.missing, 3)}{instead}"
            )
        if inside := [key for key in extra if key.partition(".")[0] in parts]:
            raise Misfitting(
                f"it is of a larger network, with {counted(len(inside), 'more tensor')}: {some_of(inside, 3)}"
            )
        if extra:
            logging.getLogger(__name__).warning("Warning: of %s, these are not used: %s.", origin, some_of(extra, 3))


@contextmanager
def watching_loads() -> Iterator[Misfit]:
    """Learn what `load_state_dict` passes over in a network that is both built and loaded within the block.

    timm loads loosely once the classifier is dropped, and only logs the rest. It also converts older layouts of
    weights on the way, so the file's own keys do not tell what fits.
    """
    misfit, watched = Misfit(), set()

    def take(_module: nn.Module, keys: Any) -> None:
        misfit.missing += keys.missing_keys
        misfit.unexpected += keys.unexpected_keys
        keys.missing_keys.clear()
        keys.unexpected_keys.clear()

    with ExitStack() as hooks:

        def watch(parent: nn.Module, _name: str, _child: nn.Module) -> None:
            if parent not in watched:
                watched.add(parent)
                hooks.enter_context(parent.register_load_state_dict_post_hook(take))

        hooks.enter_context(register_module_module_registration_hook(watch))
        yield misfit
