"""Sharing out `--set` between the recipe and the methods, and expanding its lists into a grid."""

import itertools
from collections.abc import Mapping, Sequence

from pydantic import ValidationError

from mudabench.errors import MudabenchError, UsageError, unknown_name
from mudabench.methods.base import MethodConfig
from mudabench.methods.registry import Registered
from mudabench.names import Setting
from mudabench.protocols.request import explain
from mudabench.store.spec import Recipe

Settings = Mapping[str, Sequence[Setting]]


def refuse_unknown(settings: Settings, methods: Sequence[Registered]) -> None:
    known = [*(name for entry in methods for name in default_settings(entry)), *Recipe.model_fields]
    for name in settings:
        if name not in known:
            raise unknown_name("setting", name, dict.fromkeys(known))


def grid(settings: Settings, names: Mapping[str, object]) -> list[dict[str, Setting]]:
    """Every combination of the values of those settings that are among `names`."""
    own = {name: values for name, values in settings.items() if name in names}
    return [dict(zip(own, values, strict=True)) for values in itertools.product(*own.values())]


def default_settings(entry: Registered) -> dict[str, Setting]:
    config = entry.method.Config
    if not (isinstance(config, type) and issubclass(config, MethodConfig)):
        raise MudabenchError(f"{entry.file}: the Config of {entry.name} must derive from MethodConfig.")
    try:
        defaults = config().model_dump()
    except ValidationError as error:
        raise MudabenchError(f"{entry.file}: each setting needs a valid default. {explain(error)}") from error
    for name, value in defaults.items():
        if not isinstance(value, Setting):
            raise MudabenchError(f"{entry.file}: the setting {name} must be a bool, int, float or str.")
        if name in Recipe.model_fields:
            raise MudabenchError(f"{entry.file}: the recipe already has a setting named {name}. Choose another name.")
    return defaults


def make_config(entry: Registered, values: Mapping[str, Setting]) -> MethodConfig:
    try:
        return entry.method.Config.model_validate(values)
    except ValidationError as error:
        raise UsageError(f"{entry.name}: {explain(error)}") from error
