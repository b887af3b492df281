"""The role of each column of a table, and the matching of columns across tables."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mudabench.core.grouping import group_by
from mudabench.core.spelling import name_key, usual_spellings
from mudabench.data.layouts.found import Reading
from mudabench.data.settings import Columns, find_column, names_column
from mudabench.data.tables.cells import InputTable
from mudabench.data.tables.columns import Column
from mudabench.data.tables.schema import ColumnType

LABEL_NAMES = ("label", "labels", "class", "y", "target", "category")


def marking_names(settings: Columns) -> set[str]:
    """Return the names by which a header is told from a sample."""
    stated = (settings.label, settings.domain, settings.split, settings.id, settings.text, *settings.ignore)
    return {*LABEL_NAMES, "domain", "split", *(name for name in stated if isinstance(name, str))} - {"first", "last"}


@dataclass(eq=False)
class Roles:
    """One table, with its columns sorted by the role that each has."""

    table: InputTable
    site: str  # the site of its rows, unless a domain column says otherwise
    is_alone: bool  # whether it is the data set's only table, or a part of it
    features: list[Column] = field(default_factory=list)
    left_out: dict[Column, ColumnType] = field(default_factory=dict)
    text: Column | None = None  # if there is one, its cells are the samples, and there are no features
    label: Column | None = None
    domain: Column | None = None
    split: Column | None = None
    id: Column | None = None

    def take(self, column: Column) -> Column:
        """Remove a column from the features, and return it as it is written, for another role."""
        self.features.remove(column)
        return column.as_text()

    def leave_out(self, column: Column, kind: ColumnType | None = None) -> None:
        self.features.remove(column)
        self.left_out[column] = kind or ("text" if column.words else "number")

    def sites(self) -> pd.Categorical:
        """Return each row's site. A file of one site goes by its own name, whatever its domain column says."""
        if self.domain is not None:
            written = self.domain.written()
            spellings = usual_spellings(written)
            if len(spellings) > 1 or (self.is_alone and written[0]):
                return pd.Categorical([spellings[name_key(name)] for name in written])
        return pd.Categorical.from_codes(np.zeros(len(self.table.lines), np.int8), [self.site])

    def recode(self, reading: Reading) -> None:
        """Apply the settings' `recode` to the features, site by site."""
        if not reading.settings.recode:
            return
        sites = self.sites()
        for site in sites.categories:
            for entry, new_values in reading.recodes(site).items():
                for position, column in enumerate(self.features):
                    if column.is_called(entry):
                        self.features[position] = column.recoded(new_values, sites == site, reading.settings.class_key)


def stated_roles(table: InputTable, settings: Columns, site: str, *, is_alone: bool) -> Roles:
    """Return the roles that the names and the settings give. The label is settled later, for all tables at once."""
    keys = [name.casefold() for name in table.names]
    places = {}
    for role in ("domain", "split"):
        if stated := getattr(settings, role):
            places[role] = find_column(stated, table.names, table.file)
        elif stated is None and role in keys:
            places[role] = keys.index(role)
    if settings.text:
        places["text"] = find_column(settings.text, table.names, table.file)
    # A site may lack the id column.
    if settings.id and any(names_column(settings.id, table.names, at) for at in range(len(keys))):
        places["id"] = find_column(settings.id, table.names, table.file)
    numbers = {at: values for at, values in table.cells.numbers().items() if at not in places.values()}
    content = numbers | table.cells.texts([at for at in range(len(keys)) if at not in numbers])
    columns = [Column(table, at, content[at], settings) for at in range(len(keys))]

    others = (column for column in columns if column.at not in places.values())
    # A column with no name and no value comes from a separator at the end of each row.
    features = [column for column in others if column.header or column.words or column.has_numbers]
    roles = Roles(table, site, is_alone, features)
    for role, at in places.items():
        setattr(roles, role, columns[at])
    for column in [column for column in features if column.listed_in("ignore")]:
        roles.leave_out(column)
    return roles


def column_keys(headers: Sequence[Sequence[str]]) -> list[list[Hashable]]:
    """Return a key for each name of each header. Names with one key are the same column.

    Letter case and spacing do not count, unless one header needs them, as it does with both `T` and `t`. A name that
    a header repeats is told apart by its order: the first, the second and so on.
    """
    clashing = {key for names in headers for key, alike in group_by(set(names), name_key).items() if len(alike) > 1}

    def keys(names: Iterable[str]) -> list[Hashable]:
        turns: Counter[str] = Counter()
        found: list[Hashable] = []
        for name in names:
            key = name if name_key(name) in clashing else name_key(name)
            found.append((key, turns[key]))
            turns[key] += 1
        return found

    return list(map(keys, headers))


def same_columns(tables: Sequence[Roles]) -> list[dict[Roles, Column]]:
    """Group the feature columns of all tables, so that each group is one feature with its column in each table.

    Columns are matched by name, or by position if they have no header.
    """
    groups: dict[Hashable, dict[Roles, Column]] = {}
    for roles, keys in zip(tables, column_keys([roles.table.names for roles in tables]), strict=True):
        for column in roles.features:
            groups.setdefault(keys[column.at] if column.header else column.at, {})[roles] = column
    return list(groups.values())
