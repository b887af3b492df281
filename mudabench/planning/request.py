"""One request for runs, as the command line, a suite or a Python call words it."""

import csv
import io
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, InstanceOf, ValidationInfo, field_validator, model_validator

from mudabench.catalog.benchmarks import DEFAULT_DATASET, find_benchmark
from mudabench.core.errors import UsageError
from mudabench.core.names import BASELINE, CEILING, RECIPE_PREFIX, Protocol, Setting, Track
from mudabench.core.options import Options
from mudabench.data.in_memory import InMemory
from mudabench.protocols.conditions import CONDITIONS


def split_list(text: str) -> list[str]:
    """Split at commas. A name that holds a comma goes in double quotes."""
    items = []
    for row in csv.reader(io.StringIO(text), skipinitialspace=True):
        items += [item.strip() for item in row if item.strip()]
    return items


def join_list(items: Iterable[str]) -> str:
    """Join items with commas, so that `split_list` gives them back."""
    text = io.StringIO()
    csv.writer(text).writerow(items)
    return text.getvalue().removesuffix("\r\n")


def _as_list(value: Any) -> Any:
    """Return text with commas, or a single number, as a list. Leave anything else for validation."""
    if isinstance(value, str):
        return split_list(value)
    return [value] if isinstance(value, Real) else value


def plain_settings(settings: Any) -> Any:
    """Return the settings as one flat table, or refuse one that is set twice.

    TOML reads `recipe.lr = 1` as a nested table. `recipe.steps` becomes `steps`, since that can only be the recipe's.
    """
    if not isinstance(settings, Mapping):
        return settings
    pairs = []
    for key, value in settings.items():
        if key == "recipe" and isinstance(value, Mapping):
            pairs += [(f"{RECIPE_PREFIX}{name}", values) for name, values in value.items()]
        else:
            pairs.append((key, value))
    plain = {}
    for key, values in pairs:
        name = "steps" if key == f"{RECIPE_PREFIX}steps" else key
        if name in plain:
            raise UsageError(f"{name} is set twice. Keep one.")
        plain[name] = values
    return plain


Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]
Values = Annotated[tuple[Setting, ...], BeforeValidator(_as_list), Field(min_length=1)]
Seeds = Annotated[
    tuple[Annotated[int, Field(ge=0, lt=2**32)], ...], BeforeValidator(_as_list), Field(min_length=1, max_length=1000)
]


class Request(Options):
    """What to run. A list of methods, targets, seeds or a setting's values asks for a run with each."""

    protocol: Protocol
    method: Annotated[Names, Field(min_length=1)]
    dataset: str | Path | InstanceOf[InMemory] = DEFAULT_DATASET
    target: Names = ()
    sources: Names = ()
    shift: str = "none"
    label_shift: str = "none"
    unknown: str = "none"
    source_count: str = "none"
    label_noise: str = "none"
    search: int = Field(default=1, ge=1, le=1000)
    track: Track | None = None
    backbone: str | Path | None = None
    seeds: int | None = Field(default=None, ge=1, le=1000)
    seed: Seeds | None = None
    steps: int | None = None
    settings: Annotated[dict[str, Values], BeforeValidator(plain_settings)] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _with_method(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Require a method, except for the ceiling, which has the baseline by default."""
        if given.get("method") is not None:
            return given
        if given.get("protocol") != CEILING:
            raise ValueError("Name a --method: `mudabench list methods` shows them")
        return given | {"method": BASELINE}

    @field_validator("dataset")
    @classmethod
    def _stays_a_path(cls, dataset: object) -> object:
        """Spell `Path("heart")` as `./heart`. Workers and stored commands get it as text, which names a benchmark."""
        if isinstance(dataset, Path) and find_benchmark(str(dataset)):
            return f"./{dataset}"
        return dataset

    @field_validator(*CONDITIONS, mode="before")
    @classmethod
    def _spelled(cls, value: object, field: ValidationInfo) -> str:
        return CONDITIONS[str(field.field_name)].spelled(str(value))

    @model_validator(mode="after")
    def _no_contradiction(self) -> Self:
        if self.seeds is not None and self.seed is not None:
            raise ValueError("Give --seeds (how many) or --seed (which), not both")
        if self.steps is not None and "steps" in self.settings:
            raise ValueError("Give --steps or --set steps=..., not both")
        return self

    def each_seed(self) -> list[int]:
        """Return the seeds that were named, or else the first `seeds`, which is three by default."""
        return list(dict.fromkeys(self.seed)) if self.seed is not None else list(range(self.seeds or 3))
