"""The fixed names of the command line and the stored format. This imports nothing heavy, so `--help` can use it."""

from collections.abc import Mapping, Sequence
from typing import Literal, get_args

Protocol = Literal["single-best", "source-combine", "multi-source", "ceiling"]
Track = Literal["full", "frozen"]
Precision = Literal["fp32", "bf16"]
RuleName = str  # see protocols/rules.py
Format = Literal["html", "markdown", "latex", "csv", "json"]
MetricName = str  # see protocols/metrics.py
OptimizerKind = Literal["sgd", "adam", "adamw"]
LrSchedule = Literal["anneal", "cosine", "constant"]
Setting = bool | int | float | str

CEILING: Protocol = "ceiling"  # it learns from the target's own labels, as from one pooled source
EVERY_PROTOCOL: tuple[Protocol, ...] = get_args(Protocol)
PROTOCOLS = tuple(name for name in EVERY_PROTOCOL if name != CEILING)  # those that a method may declare
TRACKS: tuple[Track, ...] = get_args(Track)
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
FORMATS: tuple[Format, ...] = get_args(Format)

TRAINS_BACKBONE: dict[Track, bool] = {"full": True, "frozen": False}  # This is all that a track decides.

_MOST_SOURCES_NAMED = 4  # in a task's name
_MOST_CHARACTERS_NAMED = 50  # of all the domains in a task's name
RECIPE_PREFIX = "recipe."
HUB_PREFIX = "hf-hub:"
FROZEN_BACKBONE = "resnet50.a1_in1k"  # the frozen track's default for photographs
PIXELS = "pixels"  # The backbone, on the frozen track, under which the image itself is the feature vector.
NO_BACKBONE = "none"  # The backbone of a run on features.
BASELINE = "source-only"
CONTROLS = (BASELINE, "bn-only")
METHOD_ALIASES = {"dann": "revgrad", "coral": "d-coral"}


def setting_text(value: Setting) -> str:
    """Return a setting's value as `--set` takes it."""
    if isinstance(value, bool):
        return str(value).lower()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def settings_text(settings: Mapping[str, Setting], separator: str = ",") -> str:
    """Return settings as KEY=VALUE pairs, sorted by key."""
    return separator.join(f"{key}={setting_text(value)}" for key, value in sorted(settings.items()))


def row_name(protocol: str, method: str, variant: str) -> str:
    """Return the name of a table's row as `compare` takes it."""
    return f"{protocol}/{method}:{variant}" if variant else f"{protocol}/{method}"


def are_called_rest(sources: Sequence[str], abbreviations: Mapping[str, str]) -> bool:
    """Return whether a task's name has `rest` for its sources: they are many, or all the others and long to list."""
    are_all_others = 1 < len(sources) == len(abbreviations) - 1
    are_long = sum(map(len, abbreviations.values())) > _MOST_CHARACTERS_NAMED
    return len(sources) > _MOST_SOURCES_NAMED or (are_all_others and are_long)


def task_name(sources: Sequence[str], target: str, abbreviations: Mapping[str, str]) -> str:
    """Return a task's name, such as `A,D→W`, or `rest→` and the target's whole name."""
    if are_called_rest(sources, abbreviations):
        return f"rest→{target}"
    shorts = [abbreviations.get(name, name) for name in sources]
    return f"{','.join(shorts)}→{abbreviations.get(target, target)}"


def is_typed_as(value: Setting, typed: str) -> bool:
    """Return whether a text spells this value, as `0.50` spells 0.5 and `True` spells true."""
    try:
        return value == float(typed)
    except ValueError:
        return setting_text(value).casefold() == typed.casefold()
