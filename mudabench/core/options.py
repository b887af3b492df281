"""Validating what a user gave, and saying in one line what is wrong with it."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from mudabench.core.errors import UsageError, unknown_name


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def parse(cls, given: Mapping[str, Any], where: str = "") -> Self:
        """Validate the options that were given; None stands for one that was not."""
        for name in given:
            if name not in cls.model_fields:
                raise UsageError(f"{where}{unknown_name('option', name, cls.model_fields)}")
        try:
            return cls.model_validate({name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            raise UsageError(where + explain(error)) from error


def explain(error: ValidationError) -> str:
    """The first problem, in one line."""
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return f"{message}."
    if problem["type"] == "missing":
        return f"{problem['loc'][0]} is required."
    return f"Bad value {problem['input']!r} for {problem['loc'][0]}: {message[0].lower()}{message[1:]}."
