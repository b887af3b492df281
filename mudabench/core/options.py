"""Validating what a user gave, and explaining an error in one line."""

import reprlib
from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from mudabench.core.errors import UsageError, unknown_name

_UNION_MEMBERS = ("bool", "int", "float", "str")  # pydantic puts the one that it tried in an error's location


class Options(BaseModel):
    """The base class of immutable sets of options that a user gives."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def parse(cls, given: Mapping[str, Any], where: str = "") -> Self:
        """Validate options, where None means that one was not given. `where` starts any error's message."""
        for name in given:
            if name not in cls.model_fields:
                raise UsageError(f"{where}{unknown_name('option', name, cls.model_fields)}")
        try:
            return cls.model_validate({name: value for name, value in given.items() if value is not None})
        except ValidationError as error:
            raise UsageError(f"{where}{explain(error)}.") from error


def explain(error: Exception) -> str:
    """Return an error's cause, with no full stop. If pydantic found several problems, only the first is given."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if not isinstance(error, ValidationError):
        return str(error) or type(error).__name__
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    place = ".".join(part for part in problem["loc"] if isinstance(part, str) and part not in _UNION_MEMBERS)
    if not place:
        return message
    if problem["type"] == "missing":
        return f"{place} is required"
    if problem["type"] == "extra_forbidden":
        return f"{place} is unknown"
    return f"Bad value {reprlib.repr(problem['input'])} for {place}: {message[0].lower()}{message[1:]}"
