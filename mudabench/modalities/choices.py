"""Choosing a run's track, backbone and recipe from its modality, and making its inputs."""

from collections.abc import Callable, Mapping

import torch

from mudabench.core.errors import UsageError
from mudabench.core.names import PIXELS, TRACKS, TRAINS_BACKBONE, Setting, Track
from mudabench.data.dataset import Dataset
from mudabench.data.modality_lookup import modality_of_backbone
from mudabench.interface.pixel_method import PixelMethod
from mudabench.interface.registry import Registered
from mudabench.modalities.backbones import BackboneChoice
from mudabench.modalities.features.modality import FeatureModality
from mudabench.modalities.images.inputs import resolve_backbone
from mudabench.modalities.images.modality import ImageModality
from mudabench.modalities.inputs import Inputs
from mudabench.modalities.modality import Modality
from mudabench.modalities.recipes import resolve_recipe
from mudabench.nn.backbone import Backbone
from mudabench.store.spec import Recipe


def default_track(modality: Modality) -> Track:
    """Return the first track that the modality can run on."""
    return next(track for track in TRACKS if modality.can_train_backbone or not TRAINS_BACKBONE[track])


def choose_backbone(modality: Modality, track: Track, option: object, dataset: str) -> BackboneChoice:
    """Return the backbone that `option` names, or the default if `--backbone` was not given."""
    trains_backbone = TRAINS_BACKBONE[track]
    name = option or modality.default_backbone(dataset, trains_backbone=trains_backbone)
    inputs_class = modality.inputs_class(trains_backbone=trains_backbone)
    return inputs_class.choose_backbone(str(name), dataset, trains_backbone=trains_backbone)


def choose_recipe(
    modality: Modality, track: Track, overrides: Mapping[str, Setting], backbone: BackboneChoice
) -> Recipe:
    """Return the modality's default recipe with the user's settings in place, or refuse those settings."""
    trains_backbone = TRAINS_BACKBONE[track]
    defaults = modality.default_recipe(backbone, trains_backbone=trains_backbone)
    recipe = resolve_recipe(defaults, overrides)
    modality.check_recipe(recipe, backbone, trains_backbone=trains_backbone)
    if recipe.augment and not trains_backbone:
        raise UsageError("The frozen track sees each image once, so it cannot augment. Use --track full.")
    return recipe


def make_inputs(
    track: Track,
    recipe: Recipe,
    backbone: BackboneChoice,
    device: torch.device,
    network: Callable[[int], Backbone] | None = None,
) -> Inputs:
    """Return a run's inputs. A saved model gives its own `network`, in place of the published weights."""
    trains_backbone = TRAINS_BACKBONE[track]
    inputs_class = modality_of_backbone(backbone.name).inputs_class(trains_backbone=trains_backbone)
    return inputs_class(
        recipe=recipe,
        backbone=backbone,
        trains_backbone=trains_backbone,
        device=device,
        network=network or backbone.load,
    )


def toy_inputs(track: Track, overrides: Mapping[str, Setting], device: torch.device, option: object = None) -> Inputs:
    """Return inputs for trying a method on noise. They are the track's smallest, unless `option` names a backbone."""
    modality: Modality
    if option:
        modality = ImageModality()
    elif TRAINS_BACKBONE[track]:
        modality = ImageModality(are_digits=True)
    else:
        modality = FeatureModality()
    backbone = choose_backbone(modality, track, option, "digits-mini")
    recipe = choose_recipe(modality, track, overrides, backbone)
    return make_inputs(track, recipe, backbone, device)


def lacks_pixels(entry: Registered, dataset: Dataset) -> bool:
    """Return whether the method works on pixels and the data set has none."""
    return issubclass(entry.method, PixelMethod) and not isinstance(dataset.modality, ImageModality)


def pixel_backbone(entry: Registered, dataset: Dataset) -> BackboneChoice | None:
    """Return the backbone of a method that works on pixels, or None for a method that takes the command's backbone."""
    if not issubclass(entry.method, PixelMethod):
        return None
    if dataset.modality == ImageModality(are_digits=True):
        return resolve_backbone(PIXELS, dataset.name)
    return BackboneChoice(name=PIXELS, side=entry.method.photograph_side)
