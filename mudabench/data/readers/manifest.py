"""A table with a line for each image: its path, label and domain, and perhaps its split."""

from collections.abc import Iterator
from pathlib import Path

from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.spelling import name_key, usual_spellings
from mudabench.core.text import some_of
from mudabench.data.cells import Table
from mudabench.data.readers.found import Found, FoundDomain, Reading, choose_rows, image_split
from mudabench.data.readers.paths import PathFinder
from mudabench.data.readers.table_file import read_table, text_rows
from mudabench.data.readers.text import MOST_LIST_BYTES
from mudabench.data.readers.tree import children, is_image
from mudabench.data.settings import SETTINGS_FILE, Column, find_column, quoted

_REQUIRED = ("path", "label", "domain")
_NAMES = [f"manifest.{suffix}" for suffix in ("csv", "tsv", "xlsx", "parquet")]
_ROLES = (*_REQUIRED, "split")
# Only for the example in a message. Which column is which is never guessed.
_LIKELY_NAMES = {
    "path": ("path", "file", "image", "img"),
    "label": ("label", "class", "categor", "target", "y"),
    "domain": ("domain", "site", "location", "hospital", "cent", "source", "env", "region", "camera"),
}


def named_manifest(reading: Reading) -> Path | None:
    """The one that the settings name, or that is called manifest."""
    if name := reading.settings.manifest:
        if not (file := reading.root / name).is_file():
            raise MudabenchError(f"{SETTINGS_FILE} names the manifest {name}, which is not in {reading.root}.")
        return file
    files = children(reading.root)[1] if name is None else []
    return next((file for file in files if file.name.casefold() in _NAMES), None)


def read_manifest(reading: Reading, file: Path) -> Found:
    rows = [(number, row) for number, row in _rows(file, reading) if reading.wanted(row["domain"])]
    if not rows:
        raise MudabenchError(f"{file} has no rows for this data set below its header.")
    finder = PathFinder(reading.root)
    # A folder's own spelling wins, so that retyping the manifest in other letter case renames nothing.
    spellings = usual_spellings(row["domain"] for _, row in rows)
    spellings |= {key: folder.name for key, folder in finder.top_folders.items()}

    domains: dict[str, FoundDomain] = {}
    for domain, own in group_by(rows, lambda numbered: spellings[name_key(numbered[1]["domain"])]).items():
        for part, positions in choose_rows(file, domain, [(n, row["split"]) for n, row in own], reading).items():
            members = [own[position] for position in positions]
            paths = finder.find_all(file, domain, [(number, row["path"]) for number, row in members])
            labels = [row["label"] for _, row in members]
            domains.setdefault(domain, {})[part] = image_split(reading.root, list(zip(paths, labels, strict=True)))
    listed = {name.partition("/")[0] for parts in domains.values() for p in parts.values() for name in p.names}
    unlisted = [f.name for f in finder.top_folders.values() if f.name not in listed and reading.wanted(f.name)]
    reading.warnings.extend(f"{name} is not used: {file.name} lists none of its images." for name in unlisted)
    return Found(reading=reading, layout=f"the manifest {file.name}", domains=domains)


def _rows(file: Path, reading: Reading) -> Iterator[tuple[int, dict[str, str]]]:
    table, positions = _table(file, reading)
    for number, cells in text_rows(table, positions):
        row = dict.fromkeys(_ROLES, "") | cells
        if empty := [column for column in ("path", "domain") if not row[column]]:
            raise MudabenchError(f"{file}, line {number} has no {empty[0]}. Fill it in, or remove the line.")
        yield number, row


def _table(file: Path, reading: Reading) -> tuple[Table, dict[str, int]]:
    """With each role's place."""
    given = reading.settings.columns
    columns: dict[str, Column] = {role: role if (own := getattr(given, role)) is None else own for role in _ROLES}
    names = {name.casefold().strip() for role in _REQUIRED if isinstance(name := columns[role], str)}
    names -= {"", "first", "last"}
    table = read_table(file, MOST_LIST_BYTES, names, short_rows=True)
    top = table.names
    if not any(top) and len(table.lines):
        top = [column[0] for column in table.cells.texts(range(len(top))).values()]
    if (has_header := not any(is_image(Path(cell)) for cell in top)) != any(table.names):
        table = read_table(file, MOST_LIST_BYTES, names, header=has_header, short_rows=True)
    header = table.names
    keys = [name.casefold() for name in header]
    if not names <= set(keys) and any(getattr(given, role) is None for role in _REQUIRED):
        raise _unknown_columns(file, top)
    if twice := [column for column in columns.values() if column and keys.count(str(column).casefold()) > 1]:
        raise MudabenchError(f"{file} has two columns named {twice[0]}. Rename or remove one.")
    if given.split is None and "split" not in keys:
        columns["split"] = ""
    positions = {role: find_column(column, header, file) for role, column in columns.items() if column != ""}
    return table, positions


def _unknown_columns(file: Path, header: list[str]) -> MudabenchError:
    names = [name for name in header if name]
    likely = {
        role: quoted(next((name for hint in hints for name in names if name.casefold().startswith(hint)), "NAME"))
        for role, hints in _LIKELY_NAMES.items()
    }
    found = f": its columns are {some_of(names, 20)}" * bool(names)
    if any(is_image(Path(name)) for name in names):  # that line is a row
        found, likely = "", {role: str(number) for number, role in enumerate(_REQUIRED, start=1)}
    return MudabenchError(
        f"{file} has no header line with the columns path, label and domain{found}. Write that line, or say which "
        f"column is which in {SETTINGS_FILE}, by name or by number, as in:"
        + "".join(f"\n  columns.{role} = {column}" for role, column in likely.items())
    )
