"""The call behind `check-method`."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from mudabench.checking.method_check import run_checks
from mudabench.core.names import Setting
from mudabench.interface.registry import MethodClass, find_methods
from mudabench.planning.request import plain_settings
from mudabench.planning.settings import SettingNames, method_grid
from mudabench.training.configs import make_config


def check_method(
    name: str | MethodClass,
    *,
    plugins: Iterable[str | Path] = (),
    settings: Mapping[str, Setting] | None = None,
    backbone: str | Path | None = None,
) -> pd.DataFrame:
    """Try all that a method declares on tiny problems, and return a row per check. A failed check raises.

    name: the method's name, or its class.
    plugins: files, folders or modules to load first.
    settings: values for the method's settings, or for the recipe's.
    backbone: a real network to try, in place of a tiny one.

    >>> mudabench.check_method("dan", settings={"weight": 0.1})
    """
    [entry] = find_methods([name], plugins)
    entry.log_warnings()
    given = {key: [value] for key, value in plain_settings(settings or {}).items()}
    names = SettingNames([entry])
    names.refuse_unknown(given)
    [recipe] = names.recipe_grid(given)
    [values] = method_grid(given, entry)
    return run_checks(entry, make_config(entry, values), backbone, recipe)
