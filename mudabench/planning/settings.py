"""Sharing out `--set` between the recipe and the methods, and expanding its lists into grids."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from mudabench.core.errors import unknown_name
from mudabench.core.names import RECIPE_PREFIX, Setting
from mudabench.interface.registry import Registered
from mudabench.store.spec import Recipe
from mudabench.training.configs import default_settings

Settings = Mapping[str, Sequence[Setting]]


class SettingNames:
    """What each name means in one command.

    A plug-in may be older than a recipe setting of the same name. So a bare name belongs to the methods if any method
    of the command has it, and only otherwise to the recipe.
    """

    def __init__(self, methods: Iterable[Registered]) -> None:
        self._of_methods = dict.fromkeys(name for entry in methods for name in default_settings(entry))

    def refuse_unknown(self, settings: Settings) -> None:
        for name in settings:
            if name.startswith(RECIPE_PREFIX):
                if (bare := name.removeprefix(RECIPE_PREFIX)) not in Recipe.model_fields:
                    raise unknown_name("recipe setting", bare, Recipe.model_fields)
            elif name not in (known := self._of_methods | dict.fromkeys(Recipe.model_fields)):
                raise unknown_name("setting", name, known)

    def recipe_grid(self, settings: Settings) -> list[dict[str, Setting]]:
        keys = {name: name for name in Recipe.model_fields if name not in self._of_methods}
        keys |= {RECIPE_PREFIX + name: name for name in Recipe.model_fields}
        return _grid({keys[key]: values for key, values in settings.items() if key in keys})


def method_grid(settings: Settings, entry: Registered) -> list[dict[str, Setting]]:
    return _grid({name: values for name, values in settings.items() if name in entry.method.Config.model_fields})


def recipe_key(name: str) -> str:
    """The name under which `--set` reaches a recipe setting whatever the method."""
    return name if name in Recipe.first_fields() else RECIPE_PREFIX + name


def _grid(settings: Settings) -> list[dict[str, Setting]]:
    return [dict(zip(settings, values, strict=True)) for values in itertools.product(*settings.values())]
