"""Format versions. Each file is written in the oldest format that can hold it."""

import functools
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mudabench.errors import MudabenchError

NEWEST_FORMAT = 2

FormatNumber = Annotated[int, Field(ge=1, le=NEWEST_FORMAT)]


class NewerFormat(MudabenchError):
    """A file is not damaged, but comes from a later release."""


@dataclass(frozen=True)
class Since:
    """Marks what a later format added: a field, whose default must be the old behaviour, or only some `values`."""

    format: int
    values: tuple[object, ...] = ()


class Stored(BaseModel):
    """An immutable, validated piece of the stored format. Only a field added after format 1 has a default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    @functools.cache
    def first_fields(cls) -> frozenset[str]:
        """Those of format 1."""
        return frozenset(name for name, field in cls.model_fields.items() if field.is_required())

    @classmethod
    def from_json(cls, content: bytes | str) -> Self:
        try:
            return cls.model_validate_json(content)
        except ValidationError as error:
            for problem in error.errors():
                if problem["loc"] in (("schema_version",), ("format",)) and problem["type"] == "less_than_equal":
                    raise NewerFormat(
                        f"it has format {problem['input']}, which is newer than this mudabench's {NEWEST_FORMAT}; "
                        "upgrade mudabench"
                    ) from error
            raise

    def to_json(self, indent: int | None = None) -> str:
        """Without the added fields that are not in use, which an older reader would refuse."""
        return self.model_dump_json(exclude_defaults=True, indent=indent)

    def least_format(self) -> int:
        needed = [1]
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            marks = (mark for mark in field.metadata if isinstance(mark, Since))
            needed += [m.format for m in marks if (value in m.values if m.values else value != field.default)]
            parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else [value]
            needed += [part.least_format() for part in parts if isinstance(part, Stored)]
        return max(needed)


class Versioned(Stored):
    """The top of a file."""

    schema_version: FormatNumber

    def stamped(self, *companions: Stored | None) -> Self:
        """With the format that it needs, together with files that have no number of their own."""
        needed = max(part.least_format() for part in (self, *companions) if part is not None)
        return self.model_copy(update={"schema_version": max(needed, self.schema_version)})
