"""Tables of features, as domains."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.spelling import name_key, usual_spellings
from mudabench.core.text import some_of
from mudabench.data.cells import Table, as_number
from mudabench.data.columns import Feature, encode, refuse_gaps
from mudabench.data.features import find_features
from mudabench.data.readers.found import FoundDomain, Reading, choose_rows
from mudabench.data.readers.header import find_separator, is_value, split_line
from mudabench.data.readers.rows import ArrayPlace, array_split
from mudabench.data.readers.table_file import TABLES, read_table, sheet_as_text
from mudabench.data.readers.text import MOST_FEATURE_TEXT_BYTES, MOST_TITLE_LINES, first_lines
from mudabench.data.roles import LABEL_NAMES, Roles, marking_names
from mudabench.data.settings import SETTINGS_FILE


def reads_as_table(file: Path) -> bool:
    """Whether it has rows of numbers, or a label among several columns, as notes and lists of classes do not."""
    suffix = file.suffix.lower()
    if suffix == ".parquet":
        return True
    try:
        lines = sheet_as_text(file, MOST_TITLE_LINES).splitlines() if suffix == ".xlsx" else first_lines(file, 2**21)
    except MudabenchError:  # a locked workbook among the data is no reason to stop
        return False
    lines = [line[:2000] for line in lines if line.strip(' \t;|,"')][: 2 * MOST_TITLE_LINES]
    separator = find_separator(lines, LABEL_NAMES)
    rows = [split_line(line.casefold(), separator) for line in lines]
    if suffix not in TABLES:
        return 2 * sum(sum(map(is_value, cells)) > max(1, len(cells) / 4) for cells in rows) > len(rows)
    labelled = any(len(cells) > 3 and {*cells} & {*LABEL_NAMES} and "path" not in cells for cells in rows[:5])
    return labelled or any(sum(map(is_value, cells)) > 1 for cells in rows)


def read_tables(reading: Reading, domains: Mapping[Path, str]) -> dict[Path, dict[str, FoundDomain]]:
    """Each file's domains: its own, or those that its domain column names."""
    refuse_separate_labels(reading, domains)
    known = {*marking_names(reading.settings.columns), *(name.partition("=")[0] for name in reading.feature_names)}
    header, gaps = reading.settings.header, reading.settings.columns.gap_words
    tables = [read_table(file, MOST_FEATURE_TEXT_BYTES, known, header=header, gaps=gaps) for file in domains]
    return dict(zip(domains, table_domains(reading, tables, list(domains.values())), strict=True))


def table_domains(reading: Reading, tables: Sequence[Table], domains: Sequence[str]) -> list[dict[str, FoundDomain]]:
    """`domains` has each table's name, for where no column gives it."""
    alone = len(set(domains)) == 1
    all_roles, features = find_features(reading, tables, needs_domain=alone and reading.divides_rows)
    return [
        _domains(reading, roles, features, position, domain, alone=alone)
        for position, (roles, domain) in enumerate(zip(all_roles, domains, strict=True))
    ]


def _domains(
    reading: Reading, roles: Roles, features: list[Feature], position: int, domain: str, *, alone: bool
) -> dict[str, FoundDomain]:
    file, lines = roles.table.file, roles.table.lines.tolist()
    written = roles.label.labels() if roles.label else [""] * len(lines)
    as_numbers = {label: as_number(label.replace(",", "."), ".") for label in set(written) - {""}}
    numbered = all(number is not None and not label.isalpha() for label, number in as_numbers.items())
    if numbered and reading.settings.spellings != "distinct":
        y = np.array([as_numbers.get(label, np.nan) for label in written])
    else:
        y = np.array(written)
    names = splits = [""] * len(lines)
    if reading.divides_rows and roles.domain and any(names := roles.domain.written()):
        refuse_gaps(roles.domain, np.arange(len(lines)), names, "domain", "Fill it in.")
    if reading.divides_rows and roles.split:
        splits = roles.split.content.tolist()
    spellings = usual_spellings(names)
    if len(spellings) == 1 and not (alone and names[0]):
        spellings = dict.fromkeys(spellings, domain)
    titles = tuple(name for feature in features for name in feature.names if feature.name)
    domains: dict[str, FoundDomain] = {}
    for name, members in group_by(range(len(lines)), lambda row: spellings[name_key(names[row])]).items():
        for part, chosen in choose_rows(file, name, [(lines[row], splits[row]) for row in members], reading).items():
            rows = [members[at] for at in chosen]
            labels = [written[row] for row in rows]
            if roles.label and any(labels) and reading.divides_rows:
                remedy = "Label those rows, or make them a domain of their own."
                refuse_gaps(roles.label, np.array(rows), labels, "label", remedy)
            origin = ArrayPlace(file, name, lines=[lines[row] for row in rows], rows=rows)
            split = array_split(reading, origin, encode(features, position, np.array(rows), reading.warnings), y[rows])
            domains.setdefault(name, {})[part] = replace(split, written=labels, feature_names=titles)
    return domains


def refuse_separate_labels(reading: Reading, files: Iterable[Path]) -> None:
    """`X_train.txt` beside `y_train.txt` and `subject_train.txt`, as UCI's sets of activities are published."""
    named: list[str] = []
    program = ["import pandas"]
    for file in (file for file in files if reading.divides_rows and re.fullmatch(r"(?i)x[_.-].*(txt|csv)", file.name)):
        beside = {
            other.name.casefold().removesuffix(file.name[1:].casefold()): other for other in file.parent.iterdir()
        }
        if "y" not in beside or any(len(re.split(r"[\s,;|]+", line)) > 2 for line in first_lines(beside["y"])[:3]):
            continue
        roles = {"label": "y", "domain": "subject"}
        columns = {role: reading.name(beside[stem]) for role, stem in roles.items() if stem in beside}
        named += columns.values()
        separator = find_separator(first_lines(file, 2**16), ()).replace(" ", r"\s+")
        header = 0 if any(read_table(file, MOST_FEATURE_TEXT_BYTES, ()).names) else None
        added = ", ".join(f"{role}=read({name!r}).iloc[:, -1]" for role, name in columns.items())
        joined = f"{file.stem[2:] or file.parent.name}.csv"
        program += [
            f"read = lambda file: pandas.read_csv(file, sep={separator!r}, header={header})",
            f"read({reading.name(file)!r}).assign({added}).to_csv({joined!r}, index=False)",
        ]
    if named:
        raise MudabenchError(
            f"{some_of(named)} hold columns that belong in the tables of features. Run the Python below in "
            f'{reading.root}, move the old files out of it, and write columns.split = "" in {SETTINGS_FILE} there.'
            + "".join(f"\n  {line}" for line in program)
        )
