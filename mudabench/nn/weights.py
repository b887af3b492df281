"""Checks that a user's weights fit the network that they are loaded into."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from torch import nn
from torch.nn.modules.module import register_module_module_registration_hook

from mudabench.core.text import counted, some_of


class WrongWeights(Exception):
    """The weights are not those of this network."""


@dataclass
class KeyMismatch:
    """The keys that a network has and a file of weights lacks, and those that only the file has."""

    missing: list[str] = field(default_factory=list)
    unexpected: list[str] = field(default_factory=list)

    def check(self, network: nn.Module, classifiers: Sequence[str], origin: str) -> None:
        """Raise `WrongWeights` if tensors are missing, or if extra ones belong to a part of the network.

        Other extra tensors, such as those of a decoder for pre-training, get a warning that names `origin`. Those of
        the `classifiers` are ignored.
        """
        heads = {name.partition(".")[0] for name in classifiers}
        parts = {key.partition(".")[0] for key in network.state_dict()}
        extra = [key for key in self.unexpected if key.partition(".")[0] not in heads]
        if self.missing:
            instead = f"; it has {some_of(extra, 3)}" if extra else ""
            raise WrongWeights(
                f"it lacks {len(self.missing):,} of the network's {len(network.state_dict()):,} tensors: "
                f"{some_of(self.missing, 3)}{instead}"
            )
        inside = [key for key in extra if key.partition(".")[0] in parts]
        if inside:
            raise WrongWeights(
                f"it is of a larger network, with {counted(len(inside), 'more tensor')}: {some_of(inside, 3)}"
            )
        if extra:
            logging.getLogger(__name__).warning("Warning: of %s, these are not used: %s.", origin, some_of(extra, 3))


@contextmanager
def recording_key_mismatch() -> Iterator[KeyMismatch]:
    """Record the keys that `load_state_dict` skips, in a network that is both built and loaded within the block.

    Once the classifier is dropped, timm loads weights without checking them strictly, and only logs what did not fit.
    It also converts older layouts of weights as it loads, so the file's own keys do not show what fits.
    """
    mismatch = KeyMismatch()
    watched = set()

    def record(_module: nn.Module, keys: Any) -> None:
        mismatch.missing += keys.missing_keys
        mismatch.unexpected += keys.unexpected_keys
        keys.missing_keys.clear()
        keys.unexpected_keys.clear()

    with ExitStack() as hooks:

        def watch(parent: nn.Module, _name: str, _child: nn.Module) -> None:
            if parent not in watched:
                watched.add(parent)
                hooks.enter_context(parent.register_load_state_dict_post_hook(record))

        hooks.enter_context(register_module_module_registration_hook(watch))
        yield mismatch
