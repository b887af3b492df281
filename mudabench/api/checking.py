"""The call behind `check-method`."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from mudabench.checking.method_check import run_checks
from mudabench.core.names import RECIPE_PREFIX, Setting
from mudabench.interface.plugins import load_plugins
from mudabench.interface.registry import find_method
from mudabench.planning.request import plain_settings
from mudabench.store.spec import Recipe
from mudabench.training.configs import default_settings, make_config


def check_method(
    name: str,
    *,
    plugins: Iterable[str | Path] = (),
    settings: Mapping[str, Setting] | None = None,
    backbone: str | Path | None = None,
) -> pd.DataFrame:
    """Try all that a method declares on tiny problems, and return a row per check. A failed check raises.

    plugins: files, folders or modules to load first.
    settings: values for the method's settings, or for the recipe's.
    backbone: a real network to try, in place of a tiny one.

    >>> mudabench.check_method("dan", settings={"weight": 0.1})
    """
    load_plugins(plugins)
    entry = find_method(name)
    defaults = default_settings(entry)
    entry.log_warnings()
    given = plain_settings(settings or {})
    of_recipe = [key for key in given if key.removeprefix(RECIPE_PREFIX) in Recipe.model_fields]
    recipe = {key.removeprefix(RECIPE_PREFIX): given.pop(key) for key in of_recipe if key not in defaults}
    return run_checks(entry, make_config(entry, given), backbone, recipe)
