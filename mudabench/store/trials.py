"""A trial of a search, and the values that it draws. The draws are part of the stored format: never change them."""

import hashlib
import json
import math
from typing import Literal, Self

from pydantic import Field, model_validator

from mudabench.core.names import Setting
from mudabench.store.formats import Stored


class Range(Stored):
    """The values that a search may draw for one setting."""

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
        """Turn a uniform number from 0 up to 1 into a value of this range."""
        if self.scale == "choice":
            return self.values[int(share * len(self.values))]
        low, high = map(float, self.values)
        whole = all(isinstance(end, int) for end in self.values)
        end = high + 1 if whole else high  # Rounding down can then reach `high`.
        value = low * (end / low) ** share if self.scale == "log" else low + (end - low) * share
        if whole:
            return math.floor(value)
        # Three digits read well, and hide how one machine's power function differs from another's.
        rounded = float(f"{value:.3g}")
        return min(max(rounded, low), high)


class Trial(Stored):
    """One trial of a search. Trial 0 is the plain run, and has no such record."""

    number: int = Field(ge=1)
    ranges: dict[str, Range] = Field(description="by setting; the recipe's have the prefix `recipe.`")

    def draw(self, seed: int) -> dict[str, Setting]:
        """Return the trial's settings for a seed.

        Each setting has its own random number. So methods share their draws, and adding a setting changes no other.
        """
        return {name: own.at(_uniform(seed, self.number, name)) for name, own in sorted(self.ranges.items())}


def _uniform(*parts: object) -> float:
    """Return a number from 0 up to 1 that depends only on the arguments."""
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:6]) / 2**48
