"""The numbers of the stored formats, and the base class of what is stored.

Every format is read, and the newest is written.
"""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from mudabench.core.errors import MudabenchError

NEWEST_FORMAT = 4

FormatNumber = Annotated[int, Field(ge=1, le=NEWEST_FORMAT)]


class NewerFormat(MudabenchError):
    """A file is not damaged, but comes from a later version."""


class Stored(BaseModel):
    """An immutable, validated piece of the stored format. Only a field added after format 1 has a default."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def from_json(cls, content: bytes | str) -> Self:
        """Parse and validate JSON. Raise `NewerFormat` if it is from a later format."""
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
        """Return the JSON, leaving out each field that has its default."""
        return self.model_dump_json(exclude_defaults=True, indent=indent)


class Versioned(Stored):
    """The outermost object of a file, which states its format."""

    schema_version: FormatNumber
