"""`manifest.csv`, with the columns path, label and domain, and perhaps split."""

import csv
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from mudabench.data.readers.found import Found, Part, image_split, read_text
from mudabench.data.readers.paths import PathFinder
from mudabench.data.readers.tree import children
from mudabench.errors import MudabenchError
from mudabench.spelling import name_key, usual_spellings

_REQUIRED = ("path", "label", "domain")
_PARTS: dict[str, Part] = {"": "train", "train": "train", "test": "test"}
_MOST_TITLE_LINES = 50


def read_manifest(root: Path, wanted: Callable[[str], bool]) -> Found | None:
    """None if there is no manifest."""
    file = next((file for file in children(root)[1] if file.name.casefold() == "manifest.csv"), None)
    if file is None:
        return None
    rows = [(number, row) for number, row in _rows(file) if wanted(row["domain"])]
    if not rows:
        raise MudabenchError(f"{file} has no rows for this data set below its header.")
    finder = PathFinder(root)
    # A folder's own spelling wins, so that retyping the manifest in other letter case renames nothing.
    domains = usual_spellings(row["domain"] for _, row in rows)
    domains |= {key: folder.name for key, folder in finder.domain_folders.items()}

    grouped = defaultdict(list)
    for number, row in rows:
        if (part := _PARTS.get(row.get("split", "").casefold())) is None:
            raise MudabenchError(f"{file}, line {number}: the split must be train or test, not {row['split']!r}.")
        grouped[domains[name_key(row["domain"])], part].append((number, row))
    found = Found()
    for (domain, part), members in grouped.items():
        paths = finder.find_all(file, domain, [(number, row["path"]) for number, row in members])
        labels = [row["label"] for _, row in members]
        found.domains.setdefault(domain, {})[part] = image_split(root, list(zip(paths, labels, strict=True)))
    listed = {name.partition("/")[0] for parts in found.domains.values() for p in parts.values() for name in p.names}
    unlisted = [f.name for f in finder.domain_folders.values() if f.name not in listed and wanted(f.name)]
    found.warnings += [f"{name} is not used: {file.name} lists none of its images." for name in unlisted]
    return found


def _rows(file: Path) -> Iterator[tuple[int, dict[str, str]]]:
    lines = read_text(file).removesuffix("\x1a").split("\n")
    start, separator, header = _header(file, lines)
    reader = csv.reader((f"{line}\n" for line in lines[start:]), delimiter=separator, skipinitialspace=True)
    try:
        for raw in reader:
            number, cells = start + reader.line_num, [cell.strip() for cell in raw]
            if not any(cells) or [cell.casefold() for cell in cells] == header:
                continue
            if any(cells[len(header) :]):
                raise MudabenchError(
                    f"{file}, line {number} has more cells than the header. Quote each cell that holds {separator!r}."
                )
            row = dict.fromkeys(_REQUIRED, "") | dict(zip(header, cells, strict=False))
            if empty := [column for column in ("path", "domain") if not row[column]]:
                raise MudabenchError(f"{file}, line {number} has no {empty[0]}. Fill it in, or remove the line.")
            yield number, row
    except csv.Error as error:
        raise MudabenchError(f"{file}, line {start + reader.line_num}: {error}. Look for an unclosed quote.") from error


def _header(file: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The number of the line that names the columns, the separator that it uses, and the names."""
    for number, line in enumerate(lines[:_MOST_TITLE_LINES], start=1):
        for separator in ",;\t|":
            cells = next(csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), [])
            header = [cell.strip().casefold() for cell in cells]
            if set(_REQUIRED) <= set(header):
                if twice := [column for column in (*_REQUIRED, "split") if header.count(column) > 1]:
                    raise MudabenchError(f"{file} has two columns named {twice[0]}. Rename or remove one.")
                return number, separator, header
    raise MudabenchError(f"{file} has no header line with the columns path, label and domain. Add one.")
