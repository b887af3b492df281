"""The trials of `--search`: which settings they draw, and from what ranges."""

import math
from collections.abc import Collection

from mudabench.core.errors import MudabenchError, UsageError
from mudabench.core.names import RECIPE_PREFIX, Setting
from mudabench.interface.base import DeepMethod, Search
from mudabench.interface.registry import Registered
from mudabench.store.spec import MethodSpec, Recipe
from mudabench.store.trials import Range, Trial
from mudabench.training.configs import default_settings, make_config

# These are DomainBed's ranges. Its rates run from a fifth of its default to 6.3 times that, and ours do so around the
# recipe's.
_RATE_FACTORS = (0.2, 6.3)
_WEIGHT_DECAY = Range(values=(1e-6, 1e-2), scale="log")


def plan_trials(
    count: int, entry: Registered, method: MethodSpec, recipe: Recipe, fixed: Collection[str]
) -> list[Trial | None]:
    """Return the trials of a search. The first is None, which stands for trial 0 with nothing drawn.

    `fixed` names the settings that `--set` gave. They are not searched, except for `lr`.
    """
    if count == 1:
        return [None]
    if "search" in default_settings(entry):
        raise UsageError(
            f"{entry.name} has a setting named search, which is how tables name a searched row. Rename it."
        )
    ranges = {name: own for name, own in declared_ranges(entry).items() if name not in fixed}
    for name, own in ranges.items():
        for value in own.values:
            try:
                make_config(entry, method.config | {name: value})
            except UsageError as error:
                raise MudabenchError(f"{entry.file}: the Search of {name} goes too far. {error}") from error
    if issubclass(entry.method, DeepMethod):
        rates = tuple(float(f"{factor * recipe.lr:.6g}") for factor in _RATE_FACTORS)
        ranges[f"{RECIPE_PREFIX}lr"] = Range(values=rates, scale="log")
        if f"{RECIPE_PREFIX}weight_decay" not in fixed:
            ranges[f"{RECIPE_PREFIX}weight_decay"] = _WEIGHT_DECAY
    return [None, *(Trial(number=number, ranges=ranges) for number in range(1, count))]


def declared_ranges(entry: Registered) -> dict[str, Range]:
    """Return the range of each setting that the method marks with `Search`."""
    defaults = default_settings(entry)
    ranges = {}
    for name, field in entry.method.Config.model_fields.items():
        for mark in field.metadata:
            if isinstance(mark, Search):
                ranges[name] = _stored(mark, defaults[name])
    return ranges


def _stored(search: Search, default: Setting) -> Range:
    """Return a `Search` as the range that runs store. A setting whose default is whole draws whole numbers."""
    if search.choices:
        return Range(values=tuple(search.choices), scale="choice")
    ends: tuple[float, float] = (float(search.low), float(search.high))
    if isinstance(default, int):
        ends = (math.ceil(search.low), math.floor(search.high))
        if ends[0] >= ends[1]:
            raise MudabenchError(
                f"{search} holds fewer than two whole numbers. For fractions, give a default such as 1.0."
            )
    return Range(values=ends, scale="log" if search.log else "linear")
