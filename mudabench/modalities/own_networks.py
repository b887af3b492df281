"""Backbones that a plug-in registers, for any modality and with or without pretrained weights.

A pretrained network for images is the one kind that is not built here, since it loads as timm's networks do.
"""

import inspect
from typing import Any

import torch
from pydantic import BaseModel, ConfigDict
from torch import Tensor

from mudabench.core.errors import MudabenchError, UsageError
from mudabench.interface.registry import RegisteredBackbone, find_backbone
from mudabench.nn.backbone import Backbone, measure_output


class OwnNetwork(BaseModel):
    """A plug-in's backbone, as a job or a saved model names it."""

    model_config = ConfigDict(frozen=True)

    name: str
    source_digest: str
    pretrained: bool

    def build(self, example: Tensor) -> Backbone:
        """Build the network, and try it on a batch of one sample.

        A pretrained network always starts alike. Any other is drawn from the run's seed.
        """
        entry = registered_as_it_was(self.name, self.source_digest)
        input_shape = tuple(example.shape[1:])
        try:
            if self.pretrained:
                network = pretrained_instance(entry)
            else:
                takes_shape = "input_shape" in inspect.signature(entry.backbone).parameters
                arguments: dict[str, Any] = {"input_shape": input_shape} if takes_shape else {}
                network = entry.backbone(**arguments)
            # `check-method` also builds it for meta tensors, which have no values to copy.
            measure_output(network, torch.ones_like(example, device="cpu") if example.is_meta else example.cpu())
        except MudabenchError:
            raise
        except Exception as error:
            raise failure(entry, f"{self.name}, on samples of shape {input_shape},", error) from error
        network.pretrained = self.pretrained
        return network.train()


def registered_as_it_was(name: str, source_digest: str | None) -> RegisteredBackbone:
    """Return a plug-in's backbone, or refuse one that is not loaded or whose code has changed."""
    entry = find_backbone(name)
    if entry is None:
        raise UsageError(f"The backbone {name} comes from a plug-in. Load it with --plugin.")
    if entry.source_digest != source_digest:
        raise MudabenchError(f"{entry.file} has changed since {name} was used. Pass it as it was, or run again.")
    return entry


def pretrained_instance(entry: RegisteredBackbone) -> Backbone:
    """Build a pretrained backbone, whose new layers must be alike in every process and for every seed."""
    if "input_shape" in inspect.signature(entry.backbone).parameters:
        raise UsageError(
            f"{entry.file}: {entry.backbone.__name__} counts as pretrained, so it is given no input_shape. "
            "To train it from scratch, write pretrained = False in its class."
        )
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return entry.backbone()


def failure(entry: RegisteredBackbone, backbone: str, error: Exception) -> MudabenchError:
    """Return the error for a plug-in's backbone that cannot be built or called."""
    return MudabenchError(f"{entry.file}: the backbone {backbone} fails: {first_line(error)}")


def first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0][:200]
