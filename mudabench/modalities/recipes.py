"""The recipe that all modalities start from. A default serves every method and task, and none is tuned per task."""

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
    "resize": 0,
    "crop": 0,
    "augment": False,
    "eval_view": "crop",
    "normalize": "backbone",
}


def resolve_recipe(defaults: Mapping[str, Setting], overrides: Mapping[str, Setting]) -> Recipe:
    """Return the common recipe, changed first by a modality's `defaults` and then by the user's `overrides`."""
    try:
        recipe = Recipe.model_validate({**_COMMON, **defaults, **overrides})
    except ValidationError as error:
        raise UsageError(f"{explain(error)}.") from error
    if "eval_points" not in overrides:
        # A trial of a few steps should not spend its time predicting.
        points = min(_EVAL_POINTS, math.ceil(recipe.steps / _LEAST_STEPS_PER_EVAL))
        recipe = recipe.model_copy(update={"eval_points": points})
    if recipe.reweight and "holdout" not in overrides:
        recipe = recipe.model_copy(update={"holdout": _HOLDOUT_FOR_REWEIGHTING})
    if recipe.reweight and not recipe.holdout:
        raise UsageError("reweight=true measures the method's mistakes on held-out sources, so holdout cannot be 0.")
    return recipe
