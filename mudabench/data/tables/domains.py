"""Reading files of tables, and dividing their rows into domains and parts."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.text import some_of
from mudabench.data.arrays.rows import ArrayPlace, array_split
from mudabench.data.layouts.found import PART_NAMES, FoundDomain, PartName, Reading, choose_rows
from mudabench.data.layouts.text import MOST_FEATURE_TEXT_BYTES, MOST_TITLE_LINES, first_lines
from mudabench.data.settings import SETTINGS_FILE
from mudabench.data.table_files.header import find_separator, is_value, split_line
from mudabench.data.table_files.table_file import TABLES, read_file_tables, read_table
from mudabench.data.table_files.workbook import read_sheets
from mudabench.data.tables.cells import InputTable, as_number
from mudabench.data.tables.deciding import Decided, decide_schema
from mudabench.data.tables.encoding import encode
from mudabench.data.tables.matching import match_schema
from mudabench.data.tables.missing_labels import MISSING_LABEL_REMEDY, refuse_missing
from mudabench.data.tables.questions import refusal
from mudabench.data.tables.roles import LABEL_NAMES, Roles, marking_names
from mudabench.data.tables.schema import TEXT_NAME


class _DomainRows(NamedTuple):
    """The rows of a table that are one part of one domain."""

    domain: str
    name: PartName
    rows: list[int]


def reads_as_table(file: Path) -> bool:
    """Return whether it has rows of numbers, `text`, or a label among several columns, as lists of classes do not."""
    suffix = file.suffix.lower()
    if suffix in (".parquet", ".dta", ".arff"):
        return True
    if suffix == ".xlsx":
        try:
            sheets = read_sheets(file, MOST_TITLE_LINES)
        except MudabenchError:  # a locked workbook among the data is no reason to stop
            return False
        return any(_has_samples(_split(sheet.text().splitlines())) for sheet in sheets)
    lines = first_lines(file, 2**21)
    if suffix == ".jsonl":
        return _has_samples([re.split(r'[\s"]*[,:{}][\s"]*', line.casefold()) for line in lines[:MOST_TITLE_LINES]])
    rows = _split(lines)
    if suffix in TABLES:
        return _has_samples(rows)
    return 2 * sum(sum(map(is_value, cells)) > max(1, len(cells) / 4) for cells in rows) > len(rows)


def _split(lines: list[str]) -> list[list[str]]:
    """Return the first cells of the first lines that hold any, in lower case."""
    lines = [line[:2000] for line in lines if line.strip(' \t;|,"')][: 2 * MOST_TITLE_LINES]
    separator = find_separator(lines, LABEL_NAMES)
    return [split_line(line.casefold(), separator) for line in lines]


def _has_samples(rows: list[list[str]]) -> bool:
    labelled = any(len(cells) > 3 and {*cells} & {*LABEL_NAMES} and "path" not in cells for cells in rows[:5])
    has_texts = any(TEXT_NAME in cells and not {"path", "file_name"} & {*cells} for cells in rows[:1])
    return labelled or has_texts or any(sum(map(is_value, cells)) > 1 for cells in rows)


def read_tables(reading: Reading, domains: Mapping[Path, str]) -> dict[Path, dict[str, FoundDomain]]:
    """Return each file's domains: its own, its sheets', or those that its domain column names."""
    refuse_separate_labels(reading, domains)
    model_features = reading.schema.with_role("feature") if reading.schema else []
    known = {*marking_names(reading.settings.columns), *(column.name for column in model_features)}
    header = reading.settings.header
    missing_words = reading.settings.columns.missing_words
    files = []
    tables = []
    names = []
    for file, domain in domains.items():
        own = read_file_tables(file, MOST_FEATURE_TEXT_BYTES, known, header=header, missing_words=missing_words)
        if len(own) > 1 and reading.divides_rows:
            _check_sheets(reading, file, [table.sheet for table in own], alone=len(domains) == 1)
        files += [file] * len(own)
        tables += own
        names += [table.sheet or domain for table in own]
    if reading.feature_count:  # each table is lined up with the model, and not with the others
        found = [table_domains(reading, [table], [name])[0] for table, name in zip(tables, names, strict=True)]
    else:
        found = table_domains(reading, tables, names)
    contents: dict[Path, dict[str, FoundDomain]] = {file: {} for file in domains}
    for file, own_domains in zip(files, found, strict=True):
        if twice := sorted(own_domains.keys() & contents[file].keys()):
            raise MudabenchError(f"Several sheets of {file} hold rows of {some_of(twice)}. Join them in one sheet.")
        contents[file] |= own_domains
    return contents


def _check_sheets(reading: Reading, file: Path, sheets: list[str], *, alone: bool) -> None:
    """Refuse or warn where a workbook's sheets may be something other than domains."""
    if any(sheet.casefold() in PART_NAMES for sheet in sheets):
        raise MudabenchError(
            f"{file} has the sheets {some_of(sheets)}, but a sheet is a domain, and not a part of one. Save each as a "
            f"file of its own, such as {file.stem}_train.csv and {file.stem}_test.csv."
        )
    if not alone:
        reading.warnings.append(
            f"Each of the sheets {some_of(sheets)} of {file.name} is taken for a domain. Hide any that is none."
        )


def table_domains(
    reading: Reading, tables: Sequence[InputTable], domains: Sequence[str]
) -> list[dict[str, FoundDomain]]:
    """Return each table's domains. `domains` has each table's name, for where no column gives it."""
    for table in tables:
        reading.warnings.extend(table.warnings)
        if not len(table.lines):
            raise MudabenchError(f"{table.file} has no rows of samples. Give each sample a line of its features.")
    try:
        if reading.feature_count:
            return _divided(reading, match_schema(reading, tables[0], domains[0]))
        return _divided(reading, decide_schema(reading, tables, domains))
    except MudabenchError as error:
        if reading.questions:  # the fault may only follow from an answer that was assumed
            raise refusal(reading.questions, reading.settings) from error
        raise


def _divided(reading: Reading, decided: Decided) -> list[dict[str, FoundDomain]]:
    """Return each table's domains, after refusing rows that lack a label."""
    all_roles = decided.tables
    parts = [_parts(reading, roles) for roles in all_roles]
    labels = [roles.label.labels() if roles.label else [""] * len(roles.table.lines) for roles in all_roles]
    if reading.divides_rows:
        missing_rows = [
            (roles.label, _rows_without_label(own_parts, own_labels))
            for roles, own_parts, own_labels in zip(all_roles, parts, labels, strict=True)
            if roles.label
        ]
        refuse_missing(missing_rows, "label", MISSING_LABEL_REMEDY)
    return [_domains(reading, decided, at, parts[at], labels[at]) for at in range(len(all_roles))]


def _parts(reading: Reading, roles: Roles) -> list[_DomainRows]:
    """Divide a table's rows by its domain and split columns."""
    lines = roles.table.lines.tolist()
    if not reading.divides_rows:
        return [_DomainRows(roles.site, "train", list(range(len(lines))))]
    if roles.domain and any(names := roles.domain.written()):
        refuse_missing([(roles.domain, [row for row, name in enumerate(names) if not name])], "domain", "Fill it in.")
    splits = roles.split.content.tolist() if roles.split else [""] * len(lines)
    parts = []
    for name, members in group_by(range(len(lines)), roles.sites().tolist().__getitem__).items():
        chosen = choose_rows(roles.table.file, name, [(lines[row], splits[row]) for row in members], reading)
        parts += [_DomainRows(name, part, [members[at] for at in positions]) for part, positions in chosen.items()]
    return parts


def _rows_without_label(parts: Sequence[_DomainRows], labels: list[str]) -> list[int]:
    """Return the rows that lack a label where others of their part have one."""
    labelled = [part for part in parts if any(labels[row] for row in part.rows)]
    return [row for part in labelled for row in part.rows if not labels[row]]


def _domains(
    reading: Reading, decided: Decided, position: int, parts: Sequence[_DomainRows], written: list[str]
) -> dict[str, FoundDomain]:
    """Encode the parts of the table at `position`. `written` has each row's label as the file spells it."""
    y = np.array(written if reading.settings.spellings == "distinct" else _class_names(written))
    roles = decided.tables[position]
    schema = decided.schema
    table = roles.table
    feature_names = schema.feature_names if schema else ()
    domains: dict[str, FoundDomain] = {}
    for domain, part, rows in parts:
        origin = ArrayPlace(
            table.file,
            domain,
            lines=table.lines[rows].tolist(),
            rows=table.row_numbers[rows].tolist(),
            row_word=table.row_word,
        )
        if roles.text:
            x = np.array(roles.text.content[rows], object)
        else:
            x = encode(decided.features, position, np.array(rows), reading.warnings)
        domains.setdefault(domain, {})[part] = replace(
            array_split(reading, origin, x, y[rows]),
            written=[written[row] for row in rows],
            ids=roles.id.content[rows].tolist() if roles.id else [],
            feature_names=feature_names,
            schema=schema,
        )
    return domains


def _class_names(labels: list[str]) -> list[str]:
    """Undo what programs do to numbered classes: `1.0`, `1,0` and `+1` are `1`. `007` and `401.9` stay as they are."""
    pointed = {label: label.replace(",", ".") for label in set(labels) - {""}}
    numbers = {label: as_number(text, ".") for label, text in pointed.items() if not label.isalpha()}
    values = [number for number in numbers.values() if number is not None]
    if len(values) < len(pointed):
        return labels
    if all(value.is_integer() for value in values):
        pointed |= {
            label: f"{value + 0:.15g}" for label, value in zip(numbers, values, strict=True) if not label.isdecimal()
        }
    return [pointed.get(label, "") for label in labels]


def refuse_separate_labels(reading: Reading, files: Iterable[Path]) -> None:
    """Refuse features whose labels are in another file, and show the Python that joins them.

    UCI's sets of activities come that way, with `X_train.txt` beside `y_train.txt` and `subject_train.txt`.
    """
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
