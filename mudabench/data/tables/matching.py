"""Reading a new table by the schema of a saved model."""

from dataclasses import replace

import numpy as np

from mudabench.core.errors import MudabenchError
from mudabench.core.text import some_of
from mudabench.data.layouts.found import Reading
from mudabench.data.settings import Columns
from mudabench.data.tables.cells import InputTable
from mudabench.data.tables.column_types import ask_about_words
from mudabench.data.tables.columns import Column
from mudabench.data.tables.deciding import Decided
from mudabench.data.tables.encoding import Feature
from mudabench.data.tables.label_column import ask_for_roles, take_labels
from mudabench.data.tables.non_features import leave_out_non_features
from mudabench.data.tables.roles import Roles, column_keys, stated_roles
from mudabench.data.tables.schema import Schema, SchemaColumn


def match_schema(reading: Reading, table: InputTable, site: str) -> Decided:
    """Find the model's features in a table: by name if both have names, and otherwise in order."""
    schema = reading.schema or Schema(columns=())
    stated = reading.settings.columns
    only_codes = Columns(domain="", split="", missing=stated.missing, real=stated.real)
    roles = stated_roles(table, only_codes, site, is_alone=True)
    wanted = schema.with_role("feature")
    if any(table.names) and wanted and all(column.name for column in wanted):
        features = _by_name(roles, schema, reading)
    else:
        if len(roles.features) not in (len(wanted), reading.feature_count):
            roles = stated_roles(table, stated, site, is_alone=True)
            leave_out_non_features([roles], reading)
        features = _in_order(roles, wanted, reading)
    reading.questions.extend(ask_about_words([roles], features, can_change_columns=False))
    return Decided([roles], features, reading.schema)


def _by_name(roles: Roles, schema: Schema, reading: Reading) -> list[Feature]:
    """Return the model's features from the columns that have their names, and take the domain and id on the way."""
    # A table may also hold a category already one-hot encoded, in columns called COLUMN=VALUE.
    ready = [f"{column.name}={value}" for column in schema.columns for value in column.values]
    model_keys, table_keys = column_keys([[*(column.name for column in schema.columns), *ready], roles.table.names])
    places = {key: place for place, key in enumerate(table_keys)}

    def find(position: int) -> Column | None:
        return next((column for column in roles.features if column.at == places.get(model_keys[position])), None)

    for position, wanted in enumerate(schema.columns):
        is_open = wanted.role in ("domain", "id") and not getattr(roles, wanted.role)
        if is_open and (found := find(position)):
            setattr(roles, wanted.role, roles.take(found))
    roles.recode(reading)

    present = {table_keys[column.at]: column for column in roles.features}
    ready_keys = iter(model_keys[len(schema.columns) :])
    features, absent = [], []
    for wanted, key in zip(schema.columns, model_keys, strict=False):
        of_values = [next(ready_keys) for _ in wanted.values]
        if wanted.role != "feature":
            continue
        if wanted.is_unused:
            all_missing = replace(roles.features[0], content=np.full(len(roles.table.lines), np.nan))
            features.append(Feature([all_missing], wanted.values))
        elif key in present:
            features.append(Feature([present[key]], wanted.values))
        elif of_values and all(each in present for each in of_values):
            features += [Feature([present[each]]) for each in of_values]
        else:
            absent.append(wanted.name)
    if absent:
        raise MudabenchError(f"{roles.table.file} lacks columns that the model was trained on: {some_of(absent)}.")
    return features


def _in_order(roles: Roles, wanted: list[SchemaColumn], reading: Reading) -> list[Feature]:
    """Return the table's features in their order, without the label if the table has a column too many."""
    roles.recode(reading)
    width = reading.feature_count or 0
    has_a_label = len(roles.features) != width and len(roles.features) > (len(wanted) or width)
    if has_a_label and (proposed := take_labels([roles], reading)):
        reading.questions.append(ask_for_roles(roles, {"label": proposed}))
    if len(roles.features) != len(wanted):  # a wrong width is refused where that of any other input is
        return [Feature([column]) for column in roles.features]
    return [Feature([column], each.values) for column, each in zip(roles.features, wanted, strict=True)]
