"""CSV and TSV files of features: which column is the label, which are features, and which are neither."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.spelling import name_key, usual_spellings
from mudabench.core.text import some_of
from mudabench.data.readers.delimited import LABEL_NAMES, TextTable, read_table
from mudabench.data.readers.found import FoundDomain, Reading, choose_rows
from mudabench.data.readers.rows import ArrayPlace, array_split
from mudabench.data.settings import SETTINGS_FILE, find_column, quoted

_INDEX_NAMES = ("", "unnamed: 0", "index", "id")
_FEWEST_COUNTED = 8


def read_tables(reading: Reading, domains: Mapping[Path, str]) -> dict[Path, dict[str, FoundDomain]]:
    """Each file's domains: its own, or those that its domain column names. One column is the label in all files."""
    tables = _with_shared_header([read_table(file) for file in domains])
    if reading.feature_names and any((table := tables[0]).names):
        return {
            table.file: _domains(reading, table, domains[table.file], _named_columns(reading, table), None, alone=True)
        }
    usable = [_usable_columns(reading, table) for table in tables]
    labels = _label_columns(reading, tables, usable)
    features = [[at for at in columns if at != label] for columns, label in zip(usable, labels, strict=True)]
    return {
        table.file: _domains(reading, table, domains[table.file], columns, label, alone=len(tables) == 1)
        for table, columns, label in zip(tables, _in_one_order(tables, features), labels, strict=True)
    }


def _named_columns(reading: Reading, table: TextTable) -> list[int]:
    places = {name_key(name): at for at, name in enumerate(table.names)}
    if missing := [name for name in reading.feature_names if name_key(name) not in places]:
        raise MudabenchError(f"{table.file} lacks columns that the model was trained on: {some_of(missing)}.")
    return [places[name_key(name)] for name in reading.feature_names]


def _with_shared_header(tables: list[TextTable]) -> list[TextTable]:
    headers = {len(table.names): table.names for table in tables[::-1] if any(table.names)}
    return [t if any(t.names) else replace(t, names=headers.get(len(t.names), t.names)) for t in tables]


def _role(reading: Reading, table: TextTable, role: str) -> int | None:
    """The place of the domain or split column, if there is one."""
    if (column := getattr(reading.settings.columns, role)) is None:
        return next((at for at, name in enumerate(table.names) if name.casefold() == role), None)
    return find_column(column, table.names, table.file) if column != "" else None


def _usable_columns(reading: Reading, table: TextTable) -> list[int]:
    """Those that may be a feature or the label."""
    if table.values.shape[1] == reading.feature_count and np.isfinite(table.values).all():
        return list(range(table.values.shape[1]))
    left_out = {find_column(column, table.names, table.file) for column in reading.settings.columns.ignore}
    left_out |= {at for role in ("domain", "split") if (at := _role(reading, table, role)) is not None}
    empty = np.flatnonzero(np.isnan(table.values).all(axis=0)).tolist()
    left_out |= {at for at in empty if not table.names[at] and not any(table.text(at))}
    first = table.values[:, 0]
    counts_rows = len(first) >= _FEWEST_COUNTED and (np.diff(first) == 1).all()
    if 0 not in left_out and (counts_rows or (any(table.names) and table.names[0].casefold() in _INDEX_NAMES)):
        reading.warnings.append(f"{table.file.name}: the first column numbers or names the rows, and is not used.")
        left_out.add(0)
    return [at for at in range(len(table.names)) if at not in left_out]


def _label_columns(reading: Reading, tables: list[TextTable], usable: list[list[int]]) -> list[int | None]:
    """A file with one column fewer than the others has no labels."""
    most = max(map(len, usable))
    given = reading.settings.columns.label
    if given == "" or most == reading.feature_count:
        return [None] * len(tables)
    widest = [(table, columns) for table, columns in zip(tables, usable, strict=True) if len(columns) == most]
    evident = given is None
    given = _evident_label(widest) if given is None else given
    for table, columns in zip(tables, usable, strict=True):
        if len(columns) == most:
            if evident and given not in ("first", "last", *map(str.casefold, table.names)):
                raise MudabenchError(f"{table.file} has no column {given}, as {widest[0][0].file.name} has. Add it.")
            continue
        by_place = evident and given in ("first", "last")
        labelled = (
            list(_label_like([(table, columns)]))
            if by_place
            else str(given).casefold() in map(str.casefold, table.names)
        )
        if labelled or len(columns) < most - 1:
            odd = sorted(set(widest[0][0].names) - set(table.names) - {""})
            raise MudabenchError(
                f"{table.file} has {len(columns):,} columns, and {widest[0][0].file.name} has {most:,}"
                f"{f', with {some_of(odd)}' * bool(odd)}. All domains need the same features."
            )
        reading.warnings.append(f"{table.file.name} has one column fewer than the others, so it has no labels.")

    def place(table: TextTable, columns: list[int]) -> int:
        at = find_column(given, table.names, table.file)
        end = {"first": columns[0], "last": columns[-1]}.get(str(given).casefold(), at)
        return at if at in columns else end

    return [place(t, columns) if len(columns) == most else None for t, columns in zip(tables, usable, strict=True)]


def _evident_label(tables: list[tuple[TextTable, list[int]]]) -> str:
    """The column that is called so, or the first or last if no other could be a label."""
    table, columns = tables[0]
    likely = list(_label_like(tables))
    named = [name for at in columns if (name := table.names[at].casefold()) in LABEL_NAMES]
    named = [name for name in named if name != "y" or name in (table.names[at].casefold() for at in likely)]
    if "label" in named or len(named) == 1:
        return "label" if "label" in named else named[0]
    texts = [at for at in likely if np.isnan(table.values[:, at]).all()]
    if not named and len(only := texts or likely) == 1 and only[0] in (columns[0], columns[-1]):
        return "first" if only[0] == columns[0] else "last"
    could = f"Columns of whole numbers or names: {some_of([_title(table, at) for at in likely])}" * bool(likely)
    raise MudabenchError(
        f"{table.file}: which column holds the label is not plain. {could or 'None has whole numbers or names'}. "
        f'In {SETTINGS_FILE}, write columns.label = "last", or "first", or the column\'s name or number.'
    )


def _label_like(tables: list[tuple[TextTable, list[int]]]) -> Iterator[int]:
    """The columns, as the first table places them, of names that repeat or of two or more whole numbers."""
    table, columns = tables[0]
    whole, varied = np.ones(len(columns), bool), np.zeros(len(columns), bool)
    for other, own in tables:
        if other.names == table.names:
            values = np.nan_to_num(other.values[:, own])
            whole &= (values == np.rint(values)).all(axis=0)
            varied |= (values != values[0]).any(axis=0)
    for position, at in enumerate(columns):
        if np.isnan(table.values[:, at]).all():
            if len(set(table.text(at))) < len(table.lines):
                yield at
        elif whole[position] and varied[position]:
            yield at


def _title(table: TextTable, column: int) -> str:
    return table.names[column] or str(column + 1)


def _in_one_order(tables: list[TextTable], features: list[list[int]]) -> list[list[int]]:
    """Features that have names are matched by them."""
    keys = [[name_key(table.names[at]) for at in columns] for table, columns in zip(tables, features, strict=True)]
    model = next((position for position, own in enumerate(keys) if any(own)), 0)
    ordered = []
    for table, columns, own in zip(tables, features, keys, strict=True):
        if any(own) and own != keys[model]:
            if odd := sorted(set(own) ^ set(keys[model])) or [key for key in set(own) if own.count(key) > 1]:
                raise MudabenchError(
                    f"{table.file} and {tables[model].file.name} do not have the same columns: see {some_of(odd)}."
                )
            places = dict(zip(own, columns, strict=True))
            columns = [places[key] for key in keys[model]]
        ordered.append(columns)
    return ordered


def _domains(
    reading: Reading, table: TextTable, domain: str, features: list[int], label: int | None, *, alone: bool
) -> dict[str, FoundDomain]:
    x, count = table.values[:, features], len(table.lines)
    if np.isnan(x).any():
        row, position = np.argwhere(np.isnan(x))[0].tolist()
        at = features[position]
        raise MudabenchError(
            f"{table.file}, line {table.lines[row]}: {table.text(at)[row][:40]!r} in column {_title(table, at)} is not "
            f"a number. Fill it in, or, if that column is no feature, write "
            f"columns.ignore = [{quoted(table.names[at]) if table.names[at] else at + 1}] in {SETTINGS_FILE}."
        )
    written = [""] * count if label is None else table.text(label)
    numbers = pd.to_numeric(pd.Series(written).str.replace(",", "."), errors="coerce").to_numpy(float)
    as_numbers = reading.settings.spellings != "distinct" and all(np.isfinite(numbers) | (np.array(written) == ""))
    y = numbers if as_numbers else np.array(written)

    names, splits = (
        [""] * count if (at := _role(reading, table, role)) is None else table.text(at) for role in ("domain", "split")
    )
    if any(names) and not all(names):
        raise MudabenchError(f"{table.file}, line {table.lines[names.index('')]} has no domain. Fill it in.")
    if not reading.divides_rows:
        names = splits = [""] * count
    spellings = usual_spellings(names)
    if len(spellings) == 1 and not (alone and names[0]):
        spellings = dict.fromkeys(spellings, domain)
    titles = tuple(table.names[at] for at in features)
    titles = titles if len(set(map(name_key, titles)) - {""}) == len(titles) else ()
    domains: dict[str, FoundDomain] = {}
    for name, own in group_by(range(count), lambda row: spellings[name_key(names[row])]).items():
        for part, chosen in choose_rows(table.file, name, [(table.lines[r], splits[r]) for r in own], reading).items():
            rows = [own[position] for position in chosen]
            origin = ArrayPlace(table.file, name, lines=[table.lines[row] for row in rows], rows=rows)
            split = array_split(reading, origin, x[rows], y[rows])
            domains.setdefault(name, {})[part] = replace(
                split, written=[written[row] for row in rows], feature_names=titles
            )
    return domains
