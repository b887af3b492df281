"""A method's settings: their defaults, values for them, and which of them a run's identity holds."""

from collections.abc import Mapping

from pydantic import ValidationError

from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.names import Setting
from mudabench.core.options import explain
from mudabench.interface.base import MethodConfig
from mudabench.interface.registry import Registered
from mudabench.interface.released import FIRST_SETTINGS
from mudabench.methods.dctn import DCTN
from mudabench.methods.dctn_schedule import ADVERSARIAL_BUDGET
from mudabench.store.spec import MethodSpec, Recipe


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
        if name in Recipe.first_fields():
            raise MudabenchError(f"{entry.file}: the recipe already has a setting named {name}. Choose another name.")
    return defaults


def make_config(entry: Registered, values: Mapping[str, Setting]) -> MethodConfig:
    try:
        return entry.method.Config.model_validate(values)
    except ValidationError as error:
        raise UsageError(f"{entry.name}: {explain(error)}") from error


def method_version(entry: Registered, recipe: Recipe) -> int:
    """The version that a run records. DCTN's second changed only long budgets, so the others keep their ids."""
    method = entry.method
    if issubclass(method, DCTN) and method.version == 2 and recipe.steps <= ADVERSARIAL_BUDGET:
        return 1
    return method.version


def method_spec(entry: Registered, values: Mapping[str, Setting], recipe: Recipe) -> MethodSpec:
    """A setting that a built-in method gained later is left out at its default, so older runs keep their ids."""
    config, defaults = make_config(entry, values).model_dump(), default_settings(entry)
    always = FIRST_SETTINGS.get(entry.name, config) if entry.source_digest is None else config
    return MethodSpec(
        name=entry.name,
        version=method_version(entry, recipe),
        config={name: value for name, value in config.items() if name in always or value != defaults[name]},
        source_digest=entry.source_digest,
    )
