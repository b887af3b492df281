"""Deciding the schema of a data set's tables.

Each doubt becomes a question in `reading.questions`. The reading then goes on as if the likeliest answer had been
given, so that one message can hold all the questions.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.text import some_of
from mudabench.data.layouts.found import Reading
from mudabench.data.settings import ALL_COLUMNS, find_column, names_column
from mudabench.data.tables.cells import InputTable
from mudabench.data.tables.column_types import with_types
from mudabench.data.tables.columns import Column
from mudabench.data.tables.encoding import Feature
from mudabench.data.tables.label_column import ask_for_roles, propose_domain, refuse_transposed, take_labels
from mudabench.data.tables.label_leaks import without_leaks_of_the_label
from mudabench.data.tables.non_features import is_feature, leave_out_non_features
from mudabench.data.tables.questions import Question, listing
from mudabench.data.tables.roles import Roles, same_columns, stated_roles
from mudabench.data.tables.schema import ColumnType, Role, Schema, SchemaColumn
from mudabench.data.tables.text_column import take_sole_text


class Decided(NamedTuple):
    """The tables with their columns' roles, the features that they share, and the schema that records both."""

    tables: list[Roles]
    features: list[Feature]
    schema: Schema | None  # a model that was trained on arrays has none


def decide_schema(reading: Reading, given: Sequence[InputTable], sites: Sequence[str]) -> Decided:
    """Give every column its role and type. `sites` has each table's site, for where no column gives it."""
    given = _with_borrowed_headers(given)
    _refuse_unknown_columns(given, reading)
    is_alone = len(set(sites)) == 1
    settings = reading.settings.columns
    tables = [stated_roles(table, settings, site, is_alone=is_alone) for table, site in zip(given, sites, strict=True)]
    for roles in tables:
        refuse_transposed(roles)

    lacks_domain = is_alone and all(roles.domain is None for roles in tables) and len(tables[0].features) > 1
    domain = propose_domain(tables).entry if lacks_domain else None
    for roles in tables:
        roles.recode(reading)
    if settings.text is None:
        take_sole_text(tables, settings, is_feature)
    # Beside a stated text all other columns are left out, so there is nothing to say or ask about them.
    leave_out_non_features(tables, replace(reading, warnings=[], questions=[]) if settings.text else reading)
    label = take_labels(tables, reading)
    proposed = {role: entry for role, entry in {"label": label, "domain": domain}.items() if entry}
    if proposed:
        labelled = next((roles for roles in tables if roles.label), tables[0])
        reading.questions.insert(0, ask_for_roles(labelled, proposed))

    if tables[0].text:
        for roles in tables:
            for column in list(roles.features):
                roles.leave_out(column)
        return Decided(tables, [], _schema(tables, []))
    features = with_types(tables, _shared_features(tables, reading), reading)
    features = without_leaks_of_the_label(tables, features, reading)
    if not features:
        raise MudabenchError("\n".join([f"{given[0].file} needs a label and a feature.", *reading.warnings]))
    return Decided(tables, features, _schema(tables, features))


def _with_borrowed_headers(tables: Sequence[InputTable]) -> list[InputTable]:
    """Return the tables, where one with no header takes that of the first table of its width."""
    headers = {len(table.names): table.names for table in reversed(tables) if any(table.names)}
    return [
        table if any(table.names) else replace(table, names=headers.get(len(table.names), table.names))
        for table in tables
    ]


def _refuse_unknown_columns(tables: Sequence[InputTable], reading: Reading) -> None:
    """Refuse a setting that names a column which no table has."""
    settings = reading.settings.columns
    entries = [*settings.ignore, *settings.keep, *settings.categories, *([settings.id] if settings.id else [])]
    for by_column in (settings.missing, settings.real, *reading.settings.recode.values()):
        if isinstance(by_column, dict):
            entries += [entry for entry in by_column if entry != ALL_COLUMNS]
    widest = max(tables, key=lambda table: len(table.names))
    for entry in entries:
        if not any(names_column(entry, table.names, at) for table in tables for at in range(len(table.names))):
            find_column(entry, widest.names, widest.file)


def _shared_features(tables: Sequence[Roles], reading: Reading) -> list[Feature]:
    """Return the features that all tables have, and ask about the rest. A table with no header goes by its order."""
    named = [roles for roles in tables if any(roles.table.names)] or tables[:1]
    groups = same_columns(named)
    shared = [same for same in groups if len(same) == len(named)]
    if partial := [same for same in groups if len(same) < len(named)]:
        reading.questions.append(_ask_about_lacking(named, partial))
    for roles in (roles for roles in tables if roles not in named):
        if len(roles.features) != len(shared):
            raise MudabenchError(
                f"{roles.table.file} has {len(roles.features):,} features, and {named[0].table.file.name} has "
                f"{len(shared):,}. All domains need the same features."
            )
        for same, column in zip(shared, roles.features, strict=True):
            same[roles] = column
    return [Feature([same[roles] for roles in tables]) for same in shared]


def _ask_about_lacking(tables: Sequence[Roles], partial: Sequence[dict[Roles, Column]]) -> Question:
    """Return the question about the columns that only some tables have."""
    findings = []
    for having, groups in group_by(partial, tuple).items():
        titles = some_of([same[having[0]].title for same in groups], 20)
        lacking = [roles for roles in tables if roles not in having]
        if len(having) <= len(lacking):
            findings.append(f"only {some_of([roles.table.file.name for roles in having])} has {titles}")
        else:
            findings.append(f"{some_of([roles.table.file.name for roles in lacking])} lacks {titles}")
    return Question(
        f"The tables in {tables[0].table.file.parent} do not have the same columns: {'; '.join(findings)}. "
        "If one column has two names, rename it.",
        {"if you do without them": listing("ignore", (next(iter(same.values())).entry for same in partial))},
    )


def _schema(tables: Sequence[Roles], features: Sequence[Feature]) -> Schema:
    """Return the schema that records the features first, and then each other column once."""

    def described(column: Column, role: Role, kind: ColumnType, values: Sequence[str] = ()) -> SchemaColumn:
        return SchemaColumn(name=column.header, number=column.at + 1, role=role, type=kind, values=tuple(values))

    columns = [
        described(feature.first, "feature", "category" if feature.categories else "number", feature.categories)
        for feature in features
    ]
    others: dict[tuple[Role, str], SchemaColumn] = {}
    for roles in tables:
        single: dict[Role, Column | None] = {
            "text": roles.text,
            "label": roles.label,
            "domain": roles.domain,
            "split": roles.split,
            "id": roles.id,
        }
        kinds: dict[Role, ColumnType] = {"text": "text", "id": "text"}
        found = [described(column, role, kinds.get(role, "category")) for role, column in single.items() if column]
        found += [described(column, "left out", kind) for column, kind in roles.left_out.items()]
        for column in found:
            others.setdefault((column.role, column.title.casefold()), column)
    return Schema(columns=(*columns, *others.values()))
