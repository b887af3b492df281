"""Which columns of a table are the label, the domain and the split, and which only count or name the rows."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.text import some_of
from mudabench.data.cells import Table
from mudabench.data.columns import Column, listing, looks_like_a_number, question
from mudabench.data.settings import SETTINGS_FILE, Columns, find_column, quoted

LABEL_NAMES = ("label", "labels", "class", "y", "target", "category")

_INDEX_NAME = re.compile(r"(?i)unnamed: \d+(\.\d+)*|level_\d|id")
_ID_ENDING = re.compile(r"(?i:[\s_.](id|no|nr|idx)|^index)$|[a-z]I[Dd]$")
_ID_OF_A_GROUP = re.compile(r"(?i:[\s_.]id)$|[a-z]I[Dd]$")
_FEWEST_COUNTED = 8


def marking_names(settings: Columns) -> set[str]:
    """Those by which a header is told from a sample."""
    stated = (settings.label, settings.domain, settings.split, *settings.ignore)
    return {*LABEL_NAMES, "domain", "split", *(name for name in stated if isinstance(name, str))} - {"first", "last"}


@dataclass(eq=False)
class Roles:
    table: Table
    features: list[Column] = field(default_factory=list)
    label: Column | None = None
    domain: Column | None = None
    split: Column | None = None

    def take_label(self, at: int) -> None:
        column = next(column for column in self.features if column.at == at)
        self.features.remove(column)
        self.label = Column(self.table, at, self.table.cells.texts([at])[at], column.settings)


def named_roles(table: Table, settings: Columns) -> Roles:
    """All that the names and the settings tell, but for the label, which is settled for all tables at once."""
    keys, places = [name.casefold() for name in table.names], {}
    for role in ("domain", "split"):
        if stated := getattr(settings, role):
            places[role] = find_column(stated, table.names, table.file)
        elif stated is None and role in keys:
            places[role] = keys.index(role)
    numbers = {at: values for at, values in table.cells.numbers().items() if at not in places.values()}
    content = numbers | table.cells.texts([at for at in range(len(keys)) if at not in numbers])
    columns = [Column(table, at, content[at], settings) for at in range(len(keys))]
    features = [c for c in columns if c.at not in places.values() and not c.listed_in("ignore")]
    features = [c for c in features if table.names[c.at] or not _is_empty(c)]  # as after a row's last separator
    return Roles(table, features, **{role: columns[at] for role, at in places.items()})


def refuse_unknown_columns(tables: Sequence[Table], settings: Columns) -> None:
    widest = max(tables, key=lambda table: len(table.names))
    present = {table.title(at).casefold() for table in tables for at in range(len(table.names))}
    coded = [name for codes in (settings.missing, settings.real) if isinstance(codes, dict) for name in codes]
    for column in (*settings.ignore, *settings.keep, *settings.categories, *coded):
        if str(column).strip().casefold() not in present:
            find_column(column, widest.names, widest.file)


def _is_empty(column: Column) -> bool:
    return not column.words and bool(np.isnan(column.numbers()).all())


def leave_out_non_features(tables: Sequence[Roles], warnings: list[str]) -> None:
    """Rows are often sorted by class, so a column that counts them would give the labels away."""
    pairs = [(roles, column) for roles in tables for column in roles.features]
    counting, empty, doubtful = [], [], []
    for title, group in group_by(pairs, lambda pair: _key(pair[1])).items():
        first = group[0][1]
        is_label = title in (*LABEL_NAMES, str(first.settings.label).casefold())
        if is_label or first.listed_in("keep") or first.listed_in("categories"):
            continue
        if all(_is_empty(column) for _, column in group):
            empty += group
        elif _only_counts_or_names(group):
            counting += group
        elif all(_is_in_order(column) for _, column in group) or _names_groups([column for _, column in group]):
            doubtful.append(first)
    if doubtful:
        raise question(
            f"{doubtful[0].table.file}: {some_of([c.name for c in doubtful])} may only number rows or groups of rows.",
            {"if so": listing("ignore", doubtful), "if they are features": listing("keep", doubtful)},
        )
    for group, reason in ((counting, "only counting or naming the rows"), (empty, "empty")):
        for roles, column in group:
            roles.features.remove(column)
        if columns := [column for _, column in group]:
            titles = dict.fromkeys(column.name for column in columns)
            advice = f" To use such a column, list it in columns.keep in {SETTINGS_FILE}." if group is counting else ""
            warnings.append(f"Left out as {reason}: {some_of(list(titles), 20)}.{advice}")


def _key(column: Column) -> str | int:
    return column.table.names[column.at].casefold() or column.at


def _is_in_order(column: Column) -> bool:
    """Whole numbers that rise from row to row, or that fall."""
    values = column.numbers()
    if not _are_whole(values):
        return False
    steps = np.diff(values[~np.isnan(values)].astype(float))
    return len(steps) >= _FEWEST_COUNTED and bool((steps > 0).all() or (steps < 0).all())


def _names_groups(columns: Sequence[Column]) -> bool:
    """As `patient_id` does, where a patient has several rows."""
    if not _ID_OF_A_GROUP.search(columns[0].title):
        return False
    return len({name for column in columns for name in column.categories().categories}) >= _FEWEST_COUNTED


def _are_whole(values: np.ndarray) -> bool:
    """But for a few gaps."""
    if values.dtype.kind in "iu":
        return True
    known = values[np.isfinite(values)]
    return len(known) >= 0.9 * len(values) and bool((known == np.rint(known)).all())


def _only_counts_or_names(group: Sequence[tuple[Roles, Column]]) -> bool:
    columns = [column for _, column in group]
    first = columns[0]
    name = first.table.names[first.at]
    words = [word for column in columns for word in column.words]
    whole = not words and all(_are_whole(column.numbers()) for column in columns)
    if any(first.table.names) and first.at == 0 and name.casefold() in ("", "index", "id", "unnamed: 0"):
        return True
    before_the_names = any(first.table.names) and not any(first.table.names[: first.at + 1])
    if (before_the_names or _INDEX_NAME.fullmatch(name)) and (whole or words):
        return True
    if not (words or whole) or sum(len(column.content) for column in columns) < _FEWEST_COUNTED:
        return False
    if whole and _has_too_few_values(*group[0]):  # which spares thousands of columns of counts the rest
        return False
    called_id = bool(_ID_ENDING.search(name))
    if words and not called_id:
        measured = any(map(looks_like_a_number, words)) or not all(np.isnan(c.numbers()).all() for c in columns)
        if measured or len(set(words)) < _FEWEST_COUNTED:
            return False

    def counts(values: pd.Series) -> bool:
        if values.dropna().duplicated().any():
            return False
        if words or called_id:
            return True
        # So many measurements in so short a range would repeat, but for a chance of exp(−n² / 2·range).
        known = sorted(int(value) for value in values[np.isfinite(values)])
        if not known:
            return False
        span = (known[-1] - known[0]) // (math.gcd(*(value - known[0] for value in known)) or 1) + 1
        return span == len(values) or len(values) ** 2 > 2 * span * math.log(1000)

    by_file = [pd.Series(column.categories() if words else column.numbers()) for column in columns]
    if all(map(counts, by_file)) or counts(pd.concat(by_file)):
        return True
    # Tables that were joined into one count anew in each domain or part.
    parts = [[c.content.codes for c in (roles.domain, roles.split) if c] for roles, _ in group]
    if not all(parts):
        return False
    for depth in (1, 2):
        pieces = (
            piece for values, keys in zip(by_file, parts, strict=True) for _, piece in values.groupby(keys[:depth])
        )
        if all(len(piece) >= _FEWEST_COUNTED // 2 and counts(piece) for piece in pieces):
            return True
    return False


def _has_too_few_values(roles: Roles, column: Column) -> bool:
    """For each row to have its own, even if each domain and part counts anew."""
    pieces = math.prod(len(role.content.categories) for role in (roles.domain, roles.split) if role)
    values = column.numbers()
    values = values[np.isfinite(values)]
    return (int(values.max()) - int(values.min()) + 1) * pieces < len(values)


def documented_label(roles: Roles) -> str | None:
    keys = [roles.table.names[column.at].casefold() for column in roles.features]
    named = [key for key in keys if key in LABEL_NAMES and not (key == "y" and "x" in keys)]
    if "label" in named:
        return "label"
    if not named and keys[-1:] == ["activity"]:  # as sets of human activities end
        return "activity"
    return named[0] if len(named) == 1 else None


def ask_for_roles(roles: Roles, unknown: Sequence[str]) -> MudabenchError:
    """The values only choose the example."""
    table = roles.table
    repeating = [c for c in roles.features if (c.words or _are_whole(c.numbers())) and _repeats(c)] or roles.features
    examples: dict[str, Column] = {}
    if "domain" in unknown:
        hint = re.compile(r"(?i)site|hospital|cent|source|subject|batch|region|location|env")
        hinted = [column for column in repeating if hint.search(column.title)]
        examples["domain"] = (hinted or [column for column in repeating if column.words] or repeating)[0]
    if "label" in unknown:
        examples["label"] = ([column for column in repeating if column not in examples.values()] or repeating)[-1]
    lines = ""
    for role, column in examples.items():
        ends = {roles.features[0]: '"first"', roles.features[-1]: '"last"'}
        named = quoted(table.names[column.at]) if table.names[column.at] else ends.get(column, column.at + 1)
        lines += f"\n  columns.{role} = {named}"
    shown = [name for name in table.names if name]
    if len(shown) > 40:
        shown = [*shown[:20], f"{len(shown) - 40:,} more", *shown[-20:]]
    columns = f"Its columns are {', '.join(shown)}" if shown else f"It has {len(table.names):,} columns and no header"
    return MudabenchError(
        f"{table.file} does not say which column is the {' and which the '.join(unknown)}. {columns}. Say so in "
        f"{SETTINGS_FILE}, by name or by number from 1, as in:{lines}"
    )


def _repeats(column: Column) -> bool:
    return 1 < len(pd.unique(column.content)) <= len(column.content) / 2
