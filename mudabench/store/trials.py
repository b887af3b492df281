"""A trial of a search, and the values that it draws. The draws are part of the stored format: never change them."""

import hashlib
import json
import math
from typing import Literal, Self

from pydantic import Field, model_validator

from mudabench.core.names import Setting
from mudabench.store.formats import Stored


class Range(Stored):
    values: tuple[Setting, ...] = Field(min_length=2, description="the two ends, or all the choices")
    scale: Literal["linear", "log", "choice"]

    @model_validator(mode="after")
    def _has_ends(self) -> Self:
        if self.scale != "choice":
            low, high = map(float, self.values)
            if not (low < high and (low > 0 or self.scale == "linear")):
                raise ValueError("a range goes from low to high, and above 0 on a log scale")
        return self

    def at(self, share: float) -> Setting:
        """The value that a uniform number from 0 up to 1 stands for."""
        if self.scale == "choice":
            return self.values[int(share * len(self.values))]
        low, high = map(float, self.values)
        whole = all(isinstance(end, int) for end in self.values)
        end = high + whole  # so that rounding down can reach `high`
        value = low * (end / low) ** share if self.scale == "log" else low + (end - low) * share
        # Three digits read well, and hide how one machine's power function differs from another's.
        return math.floor(value) if whole else min(max(float(f"{value:.3g}"), low), high)


class Trial(Stored):
    """Any but trial 0, which is the plain run."""

    number: int = Field(ge=1)
    ranges: dict[str, Range] = Field(description="by setting; the recipe's have the prefix `recipe.`")

    def draw(self, seed: int) -> dict[str, Setting]:
        """Each setting has a generator of its own, so methods share their draws and a new setting moves no other."""
        return {name: own.at(_uniform(seed, self.number, name)) for name, own in sorted(self.ranges.items())}


def _uniform(*parts: object) -> float:
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:6]) / 2**48
