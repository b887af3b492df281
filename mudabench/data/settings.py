"""The settings in `dataset.toml`, which say what a data set's files leave open."""

import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StrictBool,
    StrictInt,
    ValidationError,
    field_validator,
)

from mudabench.core.errors import MudabenchError, unknown_name
from mudabench.core.spelling import look_up, name_key
from mudabench.core.text import some_of
from mudabench.core.toml_text import parse_toml
from mudabench.data.recordings.recording import LEAST_STEPS, MOST_STEPS

SETTINGS_FILE = "dataset.toml"
MOST_SETTINGS_BYTES = 2**20
ALL_COLUMNS = "*"  # as a key of `columns.missing` or `.real`
SPELLINGS_ADVICE = (
    f'In {SETTINGS_FILE}, write spellings = "distinct" if they are different classes, or spellings = "merge" if not.'
)


def _rising(ends: tuple[float, float]) -> tuple[float, float]:
    """Return a pixel range, after checking that its lower end comes first."""
    if ends[0] >= ends[1]:
        raise ValueError("black must be below white")
    return ends


PixelRange = Annotated[tuple[float, float], AfterValidator(_rising)]
ColumnEntry = str | StrictInt
Code = str | StrictInt | float
Codes = tuple[Code, ...] | dict[str, tuple[Code, ...]]
Recodes = dict[str, dict[str, Code]]  # column -> old value -> new value


class _SettingsGroup(BaseModel):
    """A group of settings. Each field's description completes the error message `NAME must be ...`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    prefix: ClassVar[str] = ""

    @field_validator("*", mode="wrap")
    @classmethod
    def _as_described(cls, value: object, validate: Callable[[object], object], info: Any) -> object:
        try:
            return validate(value)
        except ValidationError as error:
            description = cls.model_fields[info.field_name].description
            raise MudabenchError(f"{cls.prefix}{info.field_name} must be {description}.") from error


_COLUMN = 'a column\'s name in quotes, its number from 1, "first", "last", or "" for none'
_CODES = 'a list of values, such as [-9999, "n.d."], or those by column: { iq = [-9999] }'


class DeclaredCodes(BaseModel):
    """What a saved model keeps of the settings, to read new tables' cells as it read its own."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    missing: Codes = ()
    real: Codes = ()
    recode: dict[str, Recodes] = {}


class Columns(_SettingsGroup):
    """The settings under `columns`."""

    prefix = "columns."

    path: ColumnEntry | None = Field(default=None, description=_COLUMN)
    label: ColumnEntry | None = Field(default=None, description=_COLUMN)
    domain: ColumnEntry | None = Field(default=None, description=_COLUMN)
    split: ColumnEntry | None = Field(default=None, description=_COLUMN)
    id: ColumnEntry | None = Field(default=None, description=_COLUMN)
    text: ColumnEntry | None = Field(default=None, description=_COLUMN)
    ignore: tuple[ColumnEntry, ...] = Field(default=(), description='a list of columns, such as ["id", 2]')
    keep: tuple[ColumnEntry, ...] = Field(default=(), description='a list of columns, such as ["day", 2]')
    categories: tuple[ColumnEntry, ...] = Field(default=(), description='a list of columns, such as ["stage", 2]')
    missing: Codes = Field(default=(), description=_CODES)
    real: Codes = Field(default=(), description=_CODES)

    @property
    def missing_words(self) -> set[str]:
        """Return the words that `missing` declares, for whichever column."""
        lists = self.missing.values() if isinstance(self.missing, dict) else [self.missing]
        return {code for codes in lists for code in codes if isinstance(code, str)}

    def codes(self, setting: str, is_called: Callable[[str], bool]) -> tuple[Code, ...]:
        """Return the values that `missing` or `real` declares for the column that answers to `is_called`."""
        declared: Codes = getattr(self, setting)
        if isinstance(declared, tuple):
            return declared
        return tuple(
            code for name, codes in declared.items() if name == ALL_COLUMNS or is_called(name) for code in codes
        )


class DatasetSettings(_SettingsGroup):
    """Everything that `dataset.toml` can say."""

    arrays: str | None = Field(default=None, description='a modality in quotes, such as "features"')
    pixel_range: PixelRange | dict[str, PixelRange] | None = Field(
        default=None, description="black and white, such as [0, 4095], or those by domain: { north = [0, 4095] }"
    )
    channels: Literal["first", "last"] | dict[str, Literal["first", "last"]] | None = Field(
        default=None, description='"first" or "last", or those by domain: { north = "last" }'
    )
    length: StrictInt | None = Field(
        default=None, ge=LEAST_STEPS, le=MOST_STEPS, description=f"a whole number from {LEAST_STEPS} to {MOST_STEPS}"
    )
    first_label: StrictInt | dict[str, StrictInt] | None = Field(
        default=None, description="a whole number, or those by domain: { north = 1 }"
    )
    first_index: Literal[0, 1] | dict[str, Literal[0, 1]] | None = Field(
        default=None, description="0 or 1, or those by domain: { north = 1 }"
    )
    relabel: dict[str, dict[str, str | StrictInt]] = Field(
        default_factory=dict, description="new labels by domain and old label: { north = { 10 = 0 } }"
    )
    recode: dict[str, Recodes] = Field(
        default_factory=dict, description="new values by domain, column and old value: { north = { sex = { 2 = 0 } } }"
    )
    spellings: Literal["merge", "distinct"] | None = Field(default=None, description='"merge" or "distinct"')
    subfolders: Literal["merge"] | None = Field(default=None, description='"merge"')
    manifest: str | None = Field(default=None, description='a file\'s name in quotes, or "" for none')
    lists: str | None = Field(default=None, description='a path such as "splits/{domain}_{part}.txt", or "" for none')
    header: StrictBool | None = Field(default=None, description="true or false")
    columns: Columns = Field(default=Columns(), description="a table, with lines such as columns.label = 3")

    def class_key(self, label: str) -> str:
        """Return the key by which labels are compared. Labels with one key are one class."""
        return unicodedata.normalize("NFC", label) if self.spellings == "distinct" else name_key(label)

    def refuse_unknown_domains(self, domains: Iterable[str]) -> None:
        known = {name_key(name): name for name in domains}
        for setting, value in self:
            if not isinstance(value, dict):
                continue
            for name in value:
                if name_key(name) not in known:
                    raise MudabenchError(f"{SETTINGS_FILE}, {setting}: {unknown_name('domain', name, known.values())}")


def for_domain(setting: object, domain: str) -> Any:
    """Return a domain's value of a setting that is given either once for all domains or by domain."""
    return look_up(setting, domain) if isinstance(setting, Mapping) else setting


def quoted(text: str) -> str:
    """Return the text as a TOML string."""
    return json.dumps(text, ensure_ascii=False)


def by_domain(setting: str, domains: Iterable[str], value: object) -> str:
    """Return the line of settings that gives these domains a value, for a message to show."""
    keys = (name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else quoted(name) for name in domains)
    return f"{setting} = {{ {', '.join(f'{key} = {value}' for key in keys)} }}"


def names_column(entry: ColumnEntry, names: Sequence[str], at: int) -> bool:
    """Return whether a setting means the column at a position. A name wins over a place, and exact case over any."""
    if isinstance(entry, int):
        return entry in (at + 1, at - len(names))
    entry = entry.strip()
    if entry == names[at]:
        return bool(entry)
    key = entry.casefold()
    if key == names[at].casefold():
        return entry not in names
    place = {"first": "1", "last": str(len(names))}.get(key, key)
    return place == str(at + 1) and key not in map(str.casefold, names)


def find_column(column: ColumnEntry, names: list[str], file: Path) -> int:
    """Return the position that a setting means among a table's columns."""
    at = next((at for at in range(len(names)) if names_column(column, names, at)), None)
    if at is None:
        shown = f": {some_of(names, 12)}" if any(names) else ""
        raise MudabenchError(
            f"{SETTINGS_FILE} names the column {column!r}, but {file} has {len(names)} columns{shown}."
        )
    return at


def parse_settings(given: Mapping[str, object]) -> DatasetSettings:
    _refuse_unknown_names(given, DatasetSettings)
    return DatasetSettings.model_validate(given)


def read_settings(folder: Path) -> DatasetSettings | None:
    """Read a folder's `dataset.toml`, if it has one."""
    file = folder / SETTINGS_FILE
    if not file.is_file():
        return None
    if file.stat().st_size > MOST_SETTINGS_BYTES:
        raise MudabenchError(f"{file} is larger than {MOST_SETTINGS_BYTES // 2**20} MB, the limit for settings.")
    try:
        return parse_settings(parse_toml(file.read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError as error:
        raise MudabenchError(f"{file} is not text in UTF-8. Save it again with that encoding.") from error
    except MudabenchError as error:
        raise MudabenchError(f"{file}: {error}") from error
    except ValueError as error:
        raise MudabenchError(f'{file} is not TOML: {error}. Write lines such as arrays = "features".') from error


def _refuse_unknown_names(given: Mapping[str, object], section: type[_SettingsGroup]) -> None:
    for name, value in given.items():
        if name in section.model_fields:
            if name == "columns" and isinstance(value, Mapping):
                _refuse_unknown_names(value, Columns)
        elif name in DatasetSettings.model_fields:
            raise MudabenchError(f"{name} stands under [columns]. Move it above that line.")
        elif name in Columns.model_fields:
            raise MudabenchError(f"{name} names a column, so write columns.{name}.")
        else:
            raise unknown_name("setting", section.prefix + name, (section.prefix + key for key in section.model_fields))
