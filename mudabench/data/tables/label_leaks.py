"""Finding features that would give the target's labels away to training.

The labels are used only to decide whether to ask the user. They never change a feature.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError
from mudabench.core.text import some_of
from mudabench.data.layouts.found import Reading
from mudabench.data.tables.columns import Column, are_whole
from mudabench.data.tables.encoding import Feature
from mudabench.data.tables.questions import Question, listing
from mudabench.data.tables.roles import Roles

_FEWEST_ROWS_A_CLASS = 8
_FEWEST_STEPS = 8
_SHARE_IN_ORDER = 0.9  # of the steps from row to row; a row may have been added at the end
_FEWEST_GROUPS = 8
_FEWEST_CLASHES_BY_CHANCE = 15  # rows whose label would differ from their group's, if groups meant nothing
_SHARE_OF_CLASHES = 0.05  # of those, that still count as none
_MOST_COLUMNS_COMPARED = 32


def without_leaks_of_the_label(tables: Sequence[Roles], features: list[Feature], reading: Reading) -> list[Feature]:
    """Ask about each feature that the label can be read from, and return the others."""
    labelled = {at: roles.label for at, roles in enumerate(tables) if roles.label}
    if not labelled:
        return features
    labels = pd.factorize(np.concatenate([np.array(label.categories(), object) for label in labelled.values()]))[0]
    # Each site of each table has its own order of rows.
    sites = np.concatenate([tables[at].sites().codes.astype(np.int64) * len(tables) + at for at in labelled])
    known = labels >= 0
    labels = labels[known]
    rows_by_site = list(pd.Series(labels).groupby(sites[known]).indices.values())

    def values_of(feature: Feature) -> NDArray[np.float64]:
        return np.asarray(_as_numbers(feature, [feature.columns[at] for at in labelled])[known])

    def names_groups(feature: Feature, values: NDArray[np.float64]) -> bool:
        if not _groups_share_a_label(feature, values, labels):
            return False
        # A row that is merely repeated shares its label too.
        compared = np.column_stack([values, *map(values_of, features[:_MOST_COLUMNS_COMPARED])])
        distinct = ~pd.DataFrame(compared).duplicated().to_numpy()
        return _groups_share_a_label(feature, values[distinct], labels[distinct])

    copies: dict[Column, NDArray[np.float64]] = {}
    counters: list[Column] = []
    groups: list[Column] = []
    for feature in (feature for feature in features if not feature.first.listed_in("keep")):
        values = values_of(feature)
        by_class = _value_of_each_class(values, labels)
        if by_class is not None:
            copies[feature.first] = by_class
        elif any(_counts_sorted_rows(values[rows], labels[rows]) for rows in rows_by_site):
            counters.append(feature.first)
        elif names_groups(feature, values):
            groups.append(feature.first)
    doubts = [
        (
            _copies_of_the_label(copies, labels, next(iter(labelled.values()))),
            "the label can be read from {} alone",
            "if that is the label again",
        ),
        (
            counters,
            "the rows are sorted by class, and {} would give the labels away by running in the same order",
            "if they only follow the rows",
        ),
        (
            groups,
            "rows that share a value of {} share their label, as the rows of one subject would",
            "if it names subjects",
        ),
    ]
    for columns, finding, meaning in (doubt for doubt in doubts if doubt[0]):
        entries = [column.entry for column in columns]
        sentence = f"{columns[0].table.file}: {finding.format(some_of([column.title for column in columns], 20))}."
        answers = {meaning: listing("ignore", entries), "if it was measured": listing("keep", entries)}
        reading.questions.append(Question(sentence, answers))
    doubtful = {column for columns, _, _ in doubts for column in columns}
    return [feature for feature in features if feature.first not in doubtful]


def _groups_share_a_label(feature: Feature, values: NDArray[np.float64], labels: NDArray[Any]) -> bool:
    """Return whether the column has many values, and the rows of each have one label far beyond chance."""
    if not are_whole(values):
        return False
    present = ~np.isnan(values)
    labels = labels[present]
    group_of_row, groups = pd.factorize(values[present])
    if len(groups) < _FEWEST_GROUPS:
        return False
    label_of_group = np.empty(len(groups), labels.dtype)
    label_of_group[group_of_row] = labels
    shares = np.bincount(labels) / len(labels)
    by_chance = (len(labels) - len(groups)) * (1 - shares @ shares)
    clashes = np.count_nonzero(label_of_group[group_of_row] != labels)
    if by_chance < _FEWEST_CLASHES_BY_CHANCE or clashes > _SHARE_OF_CLASHES * by_chance:
        return False
    # A measurement may decide the class too, but then by a few thresholds.
    changes = np.count_nonzero(np.diff(label_of_group[np.argsort(groups)]))
    return bool(feature.categories or changes > max(2 * len(shares), len(groups) / 5))


def _as_numbers(feature: Feature, columns: Sequence[Column]) -> NDArray[np.float64]:
    """Return the values, with categories numbered as they first appear, and NaN where one is missing."""
    if not feature.categories:
        return np.concatenate([column.numbers() for column in columns], dtype=float)
    codes = pd.factorize(np.concatenate([np.array(column.categories(), object) for column in columns]))[0]
    return np.where(codes < 0, np.nan, codes)


def _value_of_each_class(values: NDArray[np.float64], labels: NDArray[Any]) -> NDArray[np.float64] | None:
    """Return each class's value, if most rows have a value, each class has only one, and those differ."""
    present = ~np.isnan(values)
    if 2 * present.sum() <= len(values):
        return None
    by_class = np.full(labels.max() + 1, np.inf)
    by_class[labels[present]] = values[present]
    follows = (by_class[labels[present]] == values[present]).all()
    return by_class if follows and np.ptp(values[present]) > 0 else None


def _copies_of_the_label(
    copies: dict[Column, NDArray[np.float64]], labels: NDArray[Any], label: Column
) -> list[Column]:
    """Return these columns if together they tell every class apart, as a column of 0 and 1 for each class does."""
    classes = labels.max() + 1
    if not copies or len(labels) < _FEWEST_ROWS_A_CLASS * classes:
        return []
    if len(np.unique(list(copies.values()), axis=1).T) < classes:
        return []
    if label.title in (column.title for column in copies):
        raise MudabenchError(f"{label.table.file} has two columns named {label.title}. Remove one.")
    return list(copies)


def _counts_sorted_rows(values: NDArray[np.float64], labels: NDArray[Any]) -> bool:
    """Return whether the values run one way from row to row, and the classes come in blocks along them."""
    present = np.isfinite(values)
    values, labels = values[present], labels[present]
    steps = np.diff(values)
    up = np.count_nonzero(steps > 0)
    down = np.count_nonzero(steps < 0)
    if up + down < _FEWEST_STEPS or max(up, down) < _SHARE_IN_ORDER * (up + down):
        return False
    changes = np.count_nonzero(np.diff(labels[np.argsort(values if up > down else -values, kind="stable")]))
    return bool(0 < changes < min(2 * len(np.unique(labels)), len(labels) / 4))
