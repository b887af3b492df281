"""The default recipes. Each serves every method and task of its kind; none is tuned per task."""

import math
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from mudabench.errors import UsageError
from mudabench.names import Setting, Track
from mudabench.protocols.request import explain
from mudabench.store.spec import Recipe

_EVAL_POINTS = 20
_LEAST_STEPS_PER_EVAL = 20

_FROZEN: dict[str, Any] = {
    "steps": 2000,
    "batch_size": 32,
    "lr": 0.01,
    "backbone_lr_scale": 1.0,
    "momentum": 0.9,
    "weight_decay": 5e-4,
    "holdout": 0.0,
    "augment": False,
    "eval_view": "crop",
    "normalize": "backbone",
}
_FINE_TUNING = {"steps": 20_000, "backbone_lr_scale": 0.1}
_FROM_SCRATCH = {
    "cnn-mini": {"steps": 400, "batch_size": 64, "lr": 0.02},
    "cnn-small": {"steps": 2000, "batch_size": 64, "lr": 0.02},
    "cnn-digits5": {"steps": 12_000, "batch_size": 64, "lr": 0.05},
}


def resolve_recipe(
    overrides: Mapping[str, Setting], *, track: Track, kind: str, backbone: str, side: int, pretrained: bool
) -> Recipe:
    """The recipe for a kind of data and a backbone that takes images of `side` pixels, with `overrides` on top."""
    photographs = pretrained and kind == "objects"  # a digit must be neither mirrored nor cropped
    settings = _FROZEN | {"crop": side, "resize": round(side * 256 / 224) if photographs else side, "eval_points": 1}
    if track == "full":
        settings |= _FINE_TUNING | {"augment": photographs} if pretrained else _FROM_SCRATCH[backbone]
    try:
        recipe = Recipe.model_validate(settings | dict(overrides))
    except ValidationError as error:
        raise UsageError(explain(error)) from error
    if "eval_points" not in overrides:  # a trial of a few steps should not spend its time predicting
        points = min(_EVAL_POINTS, math.ceil(recipe.steps / _LEAST_STEPS_PER_EVAL))
        recipe = recipe.model_copy(update={"eval_points": points})
    _refuse_contradictions(recipe, track, kind, side, pretrained)
    return recipe


def _refuse_contradictions(recipe: Recipe, track: Track, kind: str, side: int, pretrained: bool) -> None:
    if kind == "features":
        if recipe.resize or recipe.crop or recipe.eval_view != "crop":
            raise UsageError("resize, crop and eval_view apply to images, and this data set holds features.")
    elif recipe.normalize == "histogram":
        raise UsageError("normalize=histogram applies to feature files, and this data set holds images.")
    elif not 1 <= recipe.crop <= recipe.resize:
        raise UsageError(f"crop={recipe.crop} must lie between 1 and resize={recipe.resize}.")
    elif track == "full" and not pretrained and recipe.crop != side:
        raise UsageError(f"This backbone takes images of {side} pixels, not crop={recipe.crop}.")
    if recipe.augment and track == "frozen":
        raise UsageError("The frozen track sees each image once, so it cannot augment. Use --track full.")
