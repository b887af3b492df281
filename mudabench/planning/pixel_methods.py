"""Giving a method that works on pixels its images, whatever backbone the rest of the command has."""

from collections.abc import Sequence

from mudabench.data.dataset import Dataset
from mudabench.inputs.backbones import PIXELS, BackboneChoice, resolve_backbone
from mudabench.interface.pixel_method import PixelMethod
from mudabench.interface.registry import Registered


def pixel_backbone(entry: Registered, dataset: Dataset) -> BackboneChoice | None:
    """None for a method that takes the command's backbone."""
    if not issubclass(entry.method, PixelMethod):
        return None
    if dataset.kind == "objects":
        return BackboneChoice(name=PIXELS, side=entry.method.photograph_side)
    return resolve_backbone(PIXELS, dataset.name)


def lacking_pixels(entries: Sequence[Registered], dataset: Dataset) -> list[Registered]:
    return [entry for entry in entries if dataset.kind == "features" and issubclass(entry.method, PixelMethod)]
