"""Sharing out `--set` between the recipe and the methods, and expanding its lists into grids."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from mudabench.core.errors import UsageError, unknown_name
from mudabench.core.names import RECIPE_PREFIX, Setting
from mudabench.interface.registry import Registered
from mudabench.store.spec import Recipe
from mudabench.training.configs import default_settings

SettingValues = Mapping[str, Sequence[Setting]]


class SettingNames:
    """The names that `--set` accepts in one command.

    A bare name belongs to the methods if any method of the command has it, and otherwise to the recipe.
    """

    def __init__(self, methods: Iterable[Registered]) -> None:
        self._of_methods = dict.fromkeys(name for entry in methods for name in default_settings(entry))

    def refuse_unknown(self, settings: SettingValues) -> None:
        known = self._of_methods | dict.fromkeys(Recipe.model_fields)
        for name in settings:
            if name.startswith(RECIPE_PREFIX):
                bare = name.removeprefix(RECIPE_PREFIX)
                if bare not in Recipe.model_fields:
                    raise unknown_name("recipe setting", bare, Recipe.model_fields)
            elif name not in known:
                raise unknown_name("setting", name, known)

    def recipe_grid(self, settings: SettingValues) -> list[dict[str, Setting]]:
        """Return every combination of the values that were given for the recipe's settings."""
        of_recipe = {}
        for key, values in settings.items():
            if key in self._of_methods:
                continue
            name = key.removeprefix(RECIPE_PREFIX)
            if name in of_recipe:
                raise UsageError(f"{name} is set twice, with and without '{RECIPE_PREFIX}'. Use one spelling.")
            of_recipe[name] = values
        return _grid(of_recipe)

    def recipe_key(self, name: str) -> str:
        """Return the name under which `--set` reaches a setting of the recipe."""
        return RECIPE_PREFIX + name if name in self._of_methods else name


def method_grid(settings: SettingValues, entry: Registered) -> list[dict[str, Setting]]:
    """Return every combination of the values that were given for this method's settings."""
    return _grid({name: values for name, values in settings.items() if name in entry.method.Config.model_fields})


def _grid(settings: SettingValues) -> list[dict[str, Setting]]:
    return [dict(zip(settings, values, strict=True)) for values in itertools.product(*settings.values())]
