"""Finding the columns of the label and the domain.

Only a name or a setting decides. Where there is none, the likeliest column is proposed, and the user must confirm it.
"""

import re
from collections import Counter
from collections.abc import Sequence

import pandas as pd

from mudabench.core.errors import MudabenchError
from mudabench.data.layouts.found import Reading
from mudabench.data.settings import find_column
from mudabench.data.tables.columns import Column, are_whole
from mudabench.data.tables.questions import Question
from mudabench.data.tables.roles import LABEL_NAMES, Roles, same_columns

_LIKE_A_DOMAIN = re.compile(r"(?i)site|hospital|clinic|cent|source|subject|batch|region|location|env|cohort|study")
_MUCH_LIKE_A_LABEL = re.compile(r"(?i)outcome|diagnos|label|class|target|^dx$")
_LIKE_A_LABEL = re.compile(rf"{_MUCH_LIKE_A_LABEL.pattern}|result|respon|status|disease|grade|categor")
_MOST_COLUMNS_SHOWN = 40


def propose_domain(tables: Sequence[Roles]) -> Column:
    """Give the likeliest column the domain's role, and return it."""
    candidates = _repeating(_in_most_tables(tables))
    others = [column for column in candidates if not _LIKE_A_LABEL.search(column.header)] or candidates
    hinted = [column for column in others if _LIKE_A_DOMAIN.search(column.header)]
    proposed = (hinted or [column for column in others if column.words] or others)[0]
    for same in same_columns(tables):
        if proposed in same.values():
            for roles, column in same.items():
                roles.domain = roles.take(column)
    return proposed


def take_labels(tables: Sequence[Roles], reading: Reading) -> str | int | None:
    """Give each labelled table its label. If nothing says which column that is, take the likeliest and return it."""
    stated = reading.settings.columns.label
    if stated == "":
        return None
    widest = max(tables, key=lambda roles: len(roles.features))
    if len(widest.features) + bool(widest.text) < 2:
        raise MudabenchError("\n".join([f"{widest.table.file} needs a label and a feature.", *reading.warnings]))
    label = stated or _documented_label(tables)
    proposed = None if label else _propose_label(tables)
    label = label or proposed
    assert label is not None

    label_key = str(label).strip().casefold()
    named = [roles for roles in tables if any(column.header.casefold() == label_key for column in roles.features)]
    most = max(len(roles.features) for roles in named or tables)
    # A position is applied only to the widest tables, since the column that another lacks may be the label itself.
    for roles in named or [roles for roles in tables if len(roles.features) == most]:
        roles.label = roles.take(_column_at(label, roles))
    labelled = next(roles for roles in tables if roles.label)
    for roles in (roles for roles in tables if not roles.label):
        _take_if_labelled(roles, labelled, label, reading)
    return proposed


def ask_for_roles(roles: Roles, proposed: dict[str, str | int]) -> Question:
    """Return the question that asks the user to confirm the proposed columns."""
    shown = [name for name in roles.table.names if name]
    if len(shown) > _MOST_COLUMNS_SHOWN:
        half = _MOST_COLUMNS_SHOWN // 2
        shown = [*shown[:half], f"{len(shown) - 2 * half:,} more", *shown[-half:]]
    width = len(roles.table.names)
    columns = f"Its columns are {', '.join(shown)}" if shown else f"It has {width:,} columns and no header"
    return Question(
        f"{roles.table.file} does not say which column is the {' and which the '.join(proposed)}. {columns}. "
        "A column goes by its name, or by its number from 1.",
        {"if our guess is right": {("columns", role): entry for role, entry in proposed.items()}},
    )


def refuse_transposed(roles: Roles) -> None:
    """Refuse a table that has a sample in each column. Its sign is a row that starts with a name like `label`."""
    names = roles.table.names
    first = next((column for column in (*roles.features, *roles.left_out) if column.at == 0), None)
    if first is None or len(first.words) < 0.9 * len(first.content):
        return
    label_names = {*LABEL_NAMES, str(first.settings.label).casefold()} - {"y"}
    called = [word for word in first.words if word.casefold() in label_names]
    has_label_column = not label_names.isdisjoint(name.casefold() for name in names[1:])
    if first.header.casefold() in label_names and 2 * len(set(names)) <= len(names):  # that row passed for the header
        called = [first.header]
    if called and not has_label_column and len(names) > 2:
        raise MudabenchError(
            f"{roles.table.file} has a row called {called[0]}, so it seems to have a sample in each column. Transpose "
            "it, so that each sample is a row and the label is a column."
        )


def _documented_label(tables: Sequence[Roles]) -> str | None:
    """Return the name of the label's column, if at least half the tables use one that the manual lists."""
    found: Counter[str] = Counter()
    for roles in tables:
        keys = [column.header.casefold() for column in roles.features]
        named = [key for key in keys if key in LABEL_NAMES and not (key == "y" and "x" in keys)]
        if "label" in named:
            return "label"
        if not named and keys[-1:] == ["activity"]:  # as sets of human activities end
            named = ["activity"]
        found.update(named if len(named) == 1 else [])
    # A feature of that name at one site among several is no label.
    return next((name for name, count in found.most_common(1) if 2 * count >= len(tables)), None)


def _propose_label(tables: Sequence[Roles]) -> str | int:
    """Return the likeliest label, as `columns.label` would name it. In a tie, the last column wins."""
    candidates = _repeating(_in_most_tables(tables))
    in_all = [next(iter(same.values())) for same in same_columns(tables) if len(same) == len(tables)]

    def likelihood(column: Column) -> tuple[bool, ...]:
        is_named_so = bool(_LIKE_A_LABEL.search(column.header))
        is_plainly_named_so = bool(_MUCH_LIKE_A_LABEL.search(column.header))
        a_site_lacks_it = bool(column.header) and column not in in_all  # as a new site lacks its labels
        return is_named_so and a_site_lacks_it, is_plainly_named_so, a_site_lacks_it, is_named_so

    proposed = max(reversed(candidates), key=likelihood)
    features = next(roles.features for roles in tables if proposed in roles.features)
    return proposed.header or {features[0]: "first", features[-1]: "last"}.get(proposed, proposed.entry)


def _in_most_tables(tables: Sequence[Roles]) -> list[Column]:
    """Return the columns that at least half the tables have, or else all columns."""
    groups = same_columns(tables)
    common = [same for same in groups if 2 * len(same) >= len(tables)]
    return [next(iter(same.values())) for same in common or groups]


def _repeating(columns: list[Column]) -> list[Column]:
    """Return the columns whose values repeat as classes do, or else all of them."""

    def repeats(column: Column) -> bool:
        is_discrete = bool(column.words) or are_whole(column.numbers())
        return is_discrete and 1 < len(pd.unique(column.content)) <= len(column.content) / 2

    return list(filter(repeats, columns)) or columns


def _column_at(label: str | int, roles: Roles) -> Column:
    """Return the column that `columns.label` means. "first" and "last" pass over columns with other roles."""
    at = find_column(label, roles.table.names, roles.table.file)
    if column := next((column for column in roles.features if column.at == at), None):
        return column
    if label not in ("first", "last"):
        raise MudabenchError(f"{roles.table.file}: the label's column, {label}, is left out or has another role.")
    return roles.features[0 if label == "first" else -1]


def _take_if_labelled(roles: Roles, labelled: Roles, label: str | int, reading: Reading) -> None:
    """Look for the label in a table that is narrower than the labelled one."""
    assert labelled.label is not None
    if any(roles.table.names):
        same_name = [column for column in roles.features if column.header and column.is_called(labelled.label.header)]
        if same_name:
            roles.label = roles.take(same_name[0])
        return
    if not roles.features:  # it has only its column of text
        return
    classes = set(labelled.label.categories().categories)
    at = 0 if label in ("first", 1) else -1
    ours, theirs = (set(table.features[at].categories().categories) for table in (roles, labelled))
    # A table that lacks a feature must not have its labels taken for that feature.
    may_have_labels = len(ours) > 1 and ours <= classes and not theirs <= classes
    if may_have_labels or len(roles.features) != len(labelled.features):
        raise MudabenchError(
            f"{roles.table.file} has {len(roles.features):,} columns, and {labelled.table.file.name} has "
            f"{len(labelled.features) + 1:,}. All domains need the same features."
        )
    reading.warnings.append(f"{roles.table.file.name} has one column fewer than the others, so it has no labels.")
