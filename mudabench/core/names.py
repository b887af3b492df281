"""The fixed vocabularies of the command line and the stored format. Imports nothing heavy, so `--help` can use it."""

from collections.abc import Mapping
from typing import Literal, get_args

Protocol = Literal["single-best", "source-combine", "multi-source"]
Shift = Literal["none", "overlap", "disjoint"]
Track = Literal["full", "frozen"]
Precision = Literal["fp32", "bf16"]
Rule = Literal["last", "entropy", "im", "bnm", "source-val", "oracle"]
Format = Literal["html", "markdown", "latex", "csv", "json"]
Metric = Literal["accuracy", "class-mean"]
OptimizerKind = Literal["sgd", "adam", "adamw"]
LrSchedule = Literal["anneal", "cosine", "constant"]
Setting = bool | int | float | str

PROTOCOLS: tuple[Protocol, ...] = get_args(Protocol)
SHIFTS: tuple[Shift, ...] = get_args(Shift)
TRACKS: tuple[Track, ...] = get_args(Track)
PRECISIONS: tuple[Precision, ...] = get_args(Precision)
RULES: tuple[Rule, ...] = get_args(Rule)
FORMATS: tuple[Format, ...] = get_args(Format)
METRICS: tuple[Metric, ...] = get_args(Metric)

RECIPE_PREFIX = "recipe."
HUB_PREFIX = "hf-hub:"
FROZEN_BACKBONE = "resnet50.a1_in1k"  # the frozen track's default for photographs
METHOD_ALIASES = {"dann": "revgrad", "coral": "d-coral"}


def why_absent(rule: Rule) -> str:
    remedies = {
        "source-val": " It needs a source hold-out: run with --set holdout=0.1.",
        "oracle": " It needs a target with labels.",
    }
    return f"These runs do not record the selection rule {rule}.{remedies.get(rule, '')}"


def setting_text(value: Setting) -> str:
    """As `--set` takes it."""
    if isinstance(value, bool):
        return str(value).lower()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def settings_text(settings: Mapping[str, Setting], separator: str = ",") -> str:
    return separator.join(f"{key}={setting_text(value)}" for key, value in sorted(settings.items()))
