"""Lining up the columns of a data set's tables with each other, or those of a new table with a saved model's."""

from collections.abc import Sequence
from dataclasses import replace

from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.spelling import name_key
from mudabench.core.text import some_of
from mudabench.data.cells import Table
from mudabench.data.columns import Column, Feature, refuse_doubtful_cells, with_categories
from mudabench.data.label_leaks import refuse_leaks_of_the_label
from mudabench.data.readers.found import Reading
from mudabench.data.roles import (
    Roles,
    ask_for_roles,
    documented_label,
    leave_out_non_features,
    named_roles,
    refuse_unknown_columns,
)
from mudabench.data.settings import Columns, find_column

_BY_PLACE = "feature {}"  # what a column with no name of its own is called, where categories need one


def find_features(
    reading: Reading, tables: Sequence[Table], *, needs_domain: bool
) -> tuple[list[Roles], list[Feature]]:
    for table in tables:
        reading.warnings.extend(table.warnings)
        if not len(table.lines):
            raise MudabenchError(f"{table.file} has no rows of samples. Give each sample a line of its features.")
    if reading.feature_count:
        roles, features = _as_the_model_has_them(reading, tables[0])
        refuse_doubtful_cells(features, can_change_columns=False)
        return [roles], features

    headers = {len(table.names): table.names for table in tables[::-1] if any(table.names)}
    tables = [t if any(t.names) else replace(t, names=headers.get(len(t.names), t.names)) for t in tables]
    refuse_unknown_columns(tables, reading.settings.columns)
    all_roles = [named_roles(table, reading.settings.columns) for table in tables]
    leave_out_non_features(all_roles, reading.warnings)
    _take_labels(reading, all_roles, needs_domain=needs_domain)
    features = with_categories(_lined_up(all_roles), reading.warnings)
    refuse_doubtful_cells(features, can_change_columns=True)
    refuse_leaks_of_the_label(all_roles, features)
    if len({name_key(feature.name) for feature in features} - {""}) < len(features):
        by_place = _BY_PLACE if any(feature.categories for feature in features) else ""
        features = [feature._replace(name=by_place.format(at)) for at, feature in enumerate(features, start=1)]
    return all_roles, features


def _take_labels(reading: Reading, tables: list[Roles], *, needs_domain: bool) -> None:
    """A file with one column fewer than the others has no labels."""
    widest = max(tables, key=lambda roles: len(roles.features))
    most, label = len(widest.features), reading.settings.columns.label
    if most < 2 and label != "":
        raise MudabenchError("\n".join([f"{widest.table.file} needs a label and a feature.", *reading.warnings]))
    if label is None:
        label = documented_label(widest)
    lacking = {"label": label is None, "domain": needs_domain and widest.domain is None}
    if unknown := [role for role, lacks in lacking.items() if lacks]:
        raise ask_for_roles(widest, unknown)
    if not label:
        return
    fewer = [roles for roles in tables if len(roles.features) < most]
    for roles in (roles for roles in tables if roles not in fewer):
        names = [name.casefold() for name in roles.table.names]
        if reading.settings.columns.label is None and label not in names:
            raise MudabenchError(f"{roles.table.file} has no column {label}, as {widest.table.file.name} has. Add it.")
        at, usable = find_column(label, roles.table.names, roles.table.file), [c.at for c in roles.features]
        if at not in usable and label not in ("first", "last"):
            raise MudabenchError(f"{roles.table.file}: the label's column, {label}, is left out or has another role.")
        roles.take_label(at if at in usable else usable[0 if label == "first" else -1])
    for roles in fewer:
        if len(roles.features) < most - 1 or _may_have_labels(roles, widest, str(label)):
            odd = sorted(set(widest.table.names) - set(roles.table.names) - {""})
            raise MudabenchError(
                f"{roles.table.file} has {len(roles.features):,} columns, and {widest.table.file.name} has {most:,}"
                f"{f', with {some_of(odd)}' if odd else ''}. All domains need the same features."
            )
        if not any(roles.table.names):  # a header shows that it is the label which is missing
            name = roles.table.file.name
            reading.warnings.append(f"{name} has one column fewer than the others, so it has no labels.")


def _may_have_labels(roles: Roles, labelled: Roles, label: str) -> bool:
    """So that a file which lacks a feature does not have its labels taken for that feature."""
    assert labelled.label
    if any(roles.table.names):
        return labelled.label.title.casefold() in map(str.casefold, roles.table.names)
    classes = set(labelled.label.categories().categories)
    at = 0 if label in ("first", "1") else -1
    ours, theirs = (set(table.features[at].categories().categories) for table in (roles, labelled))
    return len(ours) > 1 and ours <= classes and not theirs <= classes


def _lined_up(tables: list[Roles]) -> list[Feature]:
    """Features that have names are matched by them."""
    keys = [[name_key(roles.table.names[column.at]) for column in roles.features] for roles in tables]
    model = next((position for position, names in enumerate(keys) if any(names)), 0)
    ordered: list[list[Column]] = []
    for roles, names in zip(tables, keys, strict=True):
        columns = roles.features
        if len(names) != len(keys[model]) or (any(names) and names != keys[model]):
            if odd := sorted(set(names) ^ set(keys[model])) or [key for key in set(names) if names.count(key) > 1]:
                raise MudabenchError(
                    f"{roles.table.file} and {tables[model].table.file.name} do not have the same columns: see "
                    f"{some_of(odd)}."
                )
            by_key = dict(zip(names, columns, strict=True))
            columns = [by_key[key] for key in keys[model]]
        ordered.append(columns)
    return [Feature(same[model].table.names[same[model].at], list(same)) for same in zip(*ordered, strict=True)]


def _as_the_model_has_them(reading: Reading, table: Table) -> tuple[Roles, list[Feature]]:
    """By name if both have names, and otherwise in order."""
    stated, names = reading.settings.columns, reading.feature_names
    roles = named_roles(table, Columns(domain="", split="", missing=stated.missing, real=stated.real))
    if any(table.names) and names and names[0].partition("=")[0] != _BY_PLACE.format(1):
        by_key = {name_key(table.names[column.at]): column for column in roles.features}
        wanted = group_by(names, lambda name: _column_of(name, by_key))
        if absent := [name for name in wanted if name_key(name) not in by_key]:
            raise MudabenchError(f"{table.file} lacks columns that the model was trained on: {some_of(absent)}.")
        columns = [by_key[name_key(name)] for name in wanted]
    else:
        wanted = group_by(names, lambda name: name.partition("=")[0])
        if len(roles.features) == reading.feature_count != len(wanted):
            wanted = {}
        if len(roles.features) != (count := len(wanted) or reading.feature_count):
            roles = named_roles(table, stated)
            leave_out_non_features([roles], reading.warnings)
        if count and len(roles.features) > count:
            _take_labels(reading, [roles], needs_domain=False)
        columns = roles.features
        if len(columns) != len(wanted):  # a wrong width is refused where all inputs' are
            return roles, [Feature("", [column]) for column in columns]
    return roles, [
        Feature(name, [column], [entry.removeprefix(f"{name}=") for entry in entries if entry != name])
        for (name, entries), column in zip(wanted.items(), columns, strict=True)
    ]


def _column_of(feature: str, present: dict[str, Column]) -> str:
    """`COLUMN=VALUE` is from COLUMN, unless the table has it ready. Either may hold an equals sign."""
    cuts = [feature, *(feature[:at] for at, character in enumerate(feature) if character == "=")]
    return next((name for name in cuts if name_key(name) in present), feature.partition("=")[0])
