"""The default recipes. Each serves every method and task of its kind; none is tuned per task."""

import math
from collections.abc import Mapping

from pydantic import ValidationError

from mudabench.core.errors import UsageError
from mudabench.core.names import Setting
from mudabench.core.options import explain
from mudabench.store.spec import Recipe

_EVAL_POINTS = 20
_LEAST_STEPS_PER_EVAL = 20
_HOLDOUT_FOR_REWEIGHTING = 0.1

_COMMON: dict[str, Setting] = {
    "steps": 2000,
    "batch_size": 32,
    "lr": 0.01,
    "backbone_lr_scale": 1.0,
    "momentum": 0.9,
    "weight_decay": 5e-4,
    "eval_points": 1,
    "holdout": 0.0,
    "augment": False,
    "eval_view": "crop",
}
FINE_TUNING: dict[str, Setting] = {"steps": 20_000, "backbone_lr_scale": 0.1}
FROM_SCRATCH: dict[str, dict[str, Setting]] = {
    "cnn-mini": {"steps": 400, "batch_size": 64, "lr": 0.02},
    "cnn-small": {"steps": 2000, "batch_size": 64, "lr": 0.02},
    "cnn-digits5": {"steps": 12_000, "batch_size": 64, "lr": 0.05},
}


def resolve_recipe(defaults: Mapping[str, Setting], overrides: Mapping[str, Setting], kind: str) -> Recipe:
    """The common recipe, under a track's `defaults`, under the user's `overrides`."""
    normalize = "auto" if kind == "features" else "backbone"
    try:
        recipe = Recipe.model_validate({**_COMMON, "normalize": normalize, **defaults, **overrides})
    except ValidationError as error:
        raise UsageError(f"{explain(error)}.") from error
    if "eval_points" not in overrides:  # a trial of a few steps should not spend its time predicting
        points = min(_EVAL_POINTS, math.ceil(recipe.steps / _LEAST_STEPS_PER_EVAL))
        recipe = recipe.model_copy(update={"eval_points": points})
    if recipe.reweight and "holdout" not in overrides:
        recipe = recipe.model_copy(update={"holdout": _HOLDOUT_FOR_REWEIGHTING})
    _refuse_contradictions(recipe, kind)
    return recipe


def _refuse_contradictions(recipe: Recipe, kind: str) -> None:
    if recipe.reweight and not recipe.holdout:
        raise UsageError("reweight=true measures the method's mistakes on held-out sources, so holdout cannot be 0.")
    if kind == "features":
        if recipe.resize or recipe.crop or recipe.eval_view != "crop":
            raise UsageError("resize, crop and eval_view apply to images, and this data set holds features.")
    elif recipe.normalize not in ("backbone", "none"):
        raise UsageError(f"normalize={recipe.normalize} applies to feature files, and this data set holds images.")
    elif not 1 <= recipe.crop <= recipe.resize:
        raise UsageError(f"crop={recipe.crop} must lie between 1 and resize={recipe.resize}.")
