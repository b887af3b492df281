"""A method's settings: their defaults, values for them, and their part of a run's identity."""

from collections.abc import Mapping

from pydantic import ValidationError

from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.names import Setting
from mudabench.core.options import explain
from mudabench.interface.base import MethodConfig
from mudabench.interface.registry import Registered
from mudabench.store.migrations import recorded_version
from mudabench.store.spec import MethodSpec, Recipe


def default_settings(entry: Registered) -> dict[str, Setting]:
    config = entry.method.Config
    if not (isinstance(config, type) and issubclass(config, MethodConfig)):
        raise MudabenchError(f"{entry.file}: the Config of {entry.name} must derive from MethodConfig.")
    try:
        defaults = dict(config())
    except ValidationError as error:
        raise MudabenchError(f"{entry.file}: each setting needs a valid default. {explain(error)}.") from error
    for name, value in defaults.items():
        if not isinstance(value, Setting):
            raise MudabenchError(f"{entry.file}: the setting {name} must be a bool, int, float or str.")
        if name == "steps":
            raise MudabenchError(f"{entry.file}: steps is the budget that all methods share. Choose another name.")
    return defaults


def make_config(entry: Registered, values: Mapping[str, Setting]) -> MethodConfig:
    try:
        return entry.method.Config.model_validate(values)
    except ValidationError as error:
        raise UsageError(f"{entry.name}: {explain(error)}.") from error


def method_spec(entry: Registered, values: Mapping[str, Setting], recipe: Recipe) -> MethodSpec:
    return MethodSpec(
        name=entry.name,
        version=recorded_version(entry.built_in_bases, entry.method.version, recipe.steps),
        config=make_config(entry, values).model_dump(),
        source_digest=entry.source_digest,
    )
