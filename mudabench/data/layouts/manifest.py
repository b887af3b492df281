"""Reads a manifest: a table with each image's path, label and domain, and perhaps its split."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.spelling import name_key, usual_spellings
from mudabench.core.text import some_of
from mudabench.data.layouts.found import PART_NAMES, Found, FoundDomain, Reading, choose_rows, image_split
from mudabench.data.layouts.paths import PathFinder
from mudabench.data.layouts.text import MOST_LIST_BYTES
from mudabench.data.layouts.tree import children, is_image
from mudabench.data.settings import SETTINGS_FILE, ColumnEntry, find_column, quoted
from mudabench.data.table_files.table_file import TABLES, read_table, text_rows
from mudabench.data.tables.cells import InputTable
from mudabench.data.tables.missing_labels import manifest_labels

_REQUIRED = ("path", "label", "domain")
_NAMES = [f"manifest{suffix}" for suffix in TABLES]
_ROLES = (*_REQUIRED, "split")
# These only fill in the example in a message. A column's role is never guessed.
_LIKELY_NAMES = {
    "path": "path|file|image|img",
    "label": "label|class|categor|target|y",
    "domain": "domain|site|location|hospital|cent|source|env|region|camera",
}


class _ManifestLine(NamedTuple):
    file: Path
    line: int
    path: str = ""
    label: str = ""
    domain: str = ""
    split: str = ""


def named_manifest(reading: Reading) -> list[Path]:
    """Return the manifest that the settings name, or else a file called manifest, as a list of at most one."""
    name = reading.settings.manifest
    if name is None:
        return [file for file in children(reading.root)[1] if file.name.casefold() in _NAMES][:1]
    if not name:
        return []
    file = reading.root / name
    if not file.is_file():
        raise MudabenchError(f"{SETTINGS_FILE} names the manifest {name}, which is not in {reading.root}.")
    return [file]


def has_paths(file: Path, reading: Reading) -> bool:
    """Return whether a file is a table with a column of paths."""
    try:
        names = read_table(file, MOST_LIST_BYTES, _REQUIRED, short_rows=True).names
    except MudabenchError:  # it may be no part of the data set
        return False
    # If the settings name the column of paths, any table that can be read counts.
    return bool(reading.settings.columns.path or {"path", "file_name"} & {name.casefold() for name in names})


def part_of(file: Path, reading: Reading) -> str:
    """Return the part that a table holds, such as train for `train.csv` or `train/metadata.csv`, or else ""."""
    name = file.relative_to(reading.root).with_suffix("").parts[0].casefold()
    return name if name in PART_NAMES else ""


def read_manifest(reading: Reading, files: Sequence[Path]) -> Found:
    """Read the images that are listed in one table, or in one table for each part."""
    rows = [row for file in files for row in _rows(file, reading) if reading.wanted(row.domain)]
    if len(files) > 1 and reading.settings.columns.split is None:
        parts = {file: part_of(file, reading) for file in files}
        rows = [row._replace(split=parts[row.file]) for row in rows]
    if not rows:
        raise MudabenchError(f"{files[0]} has no rows for this data set below its header.")
    finder = PathFinder(reading.root)
    shown = " and ".join(map(reading.name, files))
    # A folder's own spelling wins, so that retyping the manifest in other letter case renames nothing.
    spellings = usual_spellings(row.domain for row in rows)
    spellings |= {key: folder.name for key, folder in finder.top_folders.items()}

    domains: dict[str, FoundDomain] = {}
    for domain, members in group_by(rows, lambda row: spellings[name_key(row.domain)]).items():
        splits = [(row.line, row.split) for row in members]
        for part, positions in choose_rows(members[0].file, domain, splits, reading).items():
            labelled: list[tuple[Path, str]] = []
            for file, chosen in group_by((members[at] for at in positions), lambda row: row.file).items():
                paths = finder.find_all(file, domain, [(row.line, row.path) for row in chosen])
                labelled += zip(paths, (row.label for row in chosen), strict=True)
            domains.setdefault(domain, {})[part] = image_split(reading.root, labelled)
    all_splits = [split for parts in domains.values() for split in parts.values()]
    listed = {name.partition("/")[0] for split in all_splits for name in split.names}
    unlisted = [f.name for f in finder.top_folders.values() if f.name not in listed and reading.wanted(f.name)]
    reading.warnings.extend(f"{name} is not used: {shown} lists none of its images." for name in unlisted)
    return Found(reading=reading, layout=f"the manifest {shown}", domains=domains)


def _rows(file: Path, reading: Reading) -> Iterator[_ManifestLine]:
    table, positions = _table(file, reading)
    reading.warnings.extend(table.warnings)
    labels = manifest_labels(table, positions, reading.settings.columns)
    for (number, cells), label in zip(text_rows(table, positions), labels, strict=True):
        if empty := [column for column in ("path", "domain") if not cells.get(column)]:
            raise MudabenchError(f"{file}, line {number} has no {empty[0]}. Fill it in, or remove the line.")
        yield _ManifestLine(file, number, **cells | {"label": label})


def _table(file: Path, reading: Reading) -> tuple[InputTable, dict[str, int]]:
    """Read a manifest, and return it with the position of each role's column."""
    given: dict[str, ColumnEntry] = reading.settings.columns.model_dump(include=set(_ROLES), exclude_none=True)
    columns = {role: given.get(role, role) for role in _ROLES}
    required = [columns[role] for role in _REQUIRED]
    names = {entry.casefold().strip() for entry in required if isinstance(entry, str)}
    names -= {"", "first", "last"}  # These mean no column, or a position.
    table = read_table(file, MOST_LIST_BYTES, names, short_rows=True)
    # A first line that names an image is data. The table is read again if the reader guessed otherwise.
    top = table.names
    if not any(top) and len(table.lines):
        top = [column[0] for column in table.cells.texts(range(len(top))).values()]
    has_header = not any(is_image(Path(cell)) for cell in top)
    if has_header != any(table.names):
        table = read_table(file, MOST_LIST_BYTES, names, header=has_header, short_rows=True)
    keys = [name.casefold() for name in table.names]
    if "path" not in (*given, *keys) and "file_name" in keys:  # as Hugging Face calls it
        columns["path"] = "file_name"
    if unknown := [role for role in _REQUIRED if role not in given and columns[role] not in keys]:
        raise _unknown_columns(file, top, unknown, reading)
    twice = [column for column in columns.values() if column and keys.count(str(column).casefold()) > 1]
    if twice:
        raise MudabenchError(f"{file} has two columns named {twice[0]}. Rename or remove one.")
    if "split" not in (*given, *keys):
        columns["split"] = ""
    return table, {role: find_column(column, table.names, file) for role, column in columns.items() if column != ""}


def _unknown_columns(file: Path, header: list[str], roles: list[str], reading: Reading) -> MudabenchError:
    """Return the error for roles that have no column, with example settings that would name them."""
    names = [name for name in header if name]
    is_row = any(is_image(Path(name)) for name in names)
    shown = f": its columns are {some_of(names, 20)}" if names and not is_row else ""
    message = f"{file} has no header line with the columns path, label and domain{shown}. Add what is missing"
    if reading.settings.manifest is None:
        message += ', or write manifest = "" if it is no manifest'
    message += f", or say which column is which in {SETTINGS_FILE}, by name or by number, as in:"
    for role in roles:
        likely = next((name for name in names if re.match(_LIKELY_NAMES[role], name.casefold())), "NAME")
        message += f"\n  columns.{role} = {_REQUIRED.index(role) + 1 if is_row else quoted(likely)}"
    return MudabenchError(message)
