"""Columns that, as features, would hand the target's labels to training. The labels only decide whether to ask."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError
from mudabench.core.text import some_of
from mudabench.data.columns import Column, Feature, listing, question
from mudabench.data.roles import Roles

_FEWEST_ROWS_A_CLASS, _FEWEST_STEPS = 8, 8
_SHARE_IN_ORDER = 0.9  # of the steps from row to row; a row may have been added at the end


def refuse_leaks_of_the_label(tables: Sequence[Roles], features: Sequence[Feature]) -> None:
    labelled = {at: roles.label for at, roles in enumerate(tables) if roles.label}
    if not labelled:
        return
    labels = pd.factorize(np.concatenate([np.array(label.categories(), object) for label in labelled.values()]))[0]
    # Each domain of each table has its own order of rows.
    domains = [_domain_of_each_row(tables[at]) * len(tables) + at for at in labelled]
    known = labels >= 0
    labels, pieces = labels[known], pd.Series(np.concatenate(domains)[known])
    rows_by_domain = list(pieces.groupby(pieces).indices.values())

    counters, copies = [], {}
    for feature in (feature for feature in features if not feature.columns[0].listed_in("keep")):
        values = _as_numbers(feature, [feature.columns[at] for at in labelled])[known]
        if (by_class := _value_of_each_class(values, labels)) is not None:
            copies[feature.columns[0]] = by_class
        elif any(_counts_sorted_rows(values[rows], labels[rows]) for rows in rows_by_domain):
            counters.append(feature.columns[0])
    _refuse_copies(copies, labels, next(iter(labelled.values())))
    if counters:
        raise question(
            f"{counters[0].table.file}: the rows are sorted by class, and {some_of([c.name for c in counters])} "
            "would give the labels away by running in the same order.",
            {"if they only follow the rows": listing("ignore", counters), "if not": listing("keep", counters)},
        )


def _domain_of_each_row(roles: Roles) -> NDArray[np.int64]:
    return np.asarray(roles.domain.content.codes if roles.domain else np.zeros(len(roles.table.lines)), np.int64)


def _as_numbers(feature: Feature, columns: Sequence[Column]) -> NDArray[np.float64]:
    """Categories are numbered as they first appear. NaN is a gap."""
    if not feature.categories:
        return np.concatenate([column.numbers() for column in columns], dtype=float)
    codes = pd.factorize(np.concatenate([np.array(column.categories(), object) for column in columns]))[0]
    return np.where(codes < 0, np.nan, codes)


def _value_of_each_class(values: NDArray[np.float64], labels: NDArray[Any]) -> NDArray[np.float64] | None:
    """None unless most rows have a value, each class has only one, and those differ."""
    present = ~np.isnan(values)
    if 2 * present.sum() <= len(values):
        return None
    by_class = np.full(labels.max() + 1, np.inf)
    by_class[labels[present]] = values[present]
    follows = (by_class[labels[present]] == values[present]).all()
    return by_class if follows and np.ptp(values[present]) > 0 else None


def _refuse_copies(copies: dict[Column, NDArray[np.float64]], labels: NDArray[Any], label: Column) -> None:
    """Such as the class's name beside its number, or a column of 0 and 1 for each class."""
    if not copies:
        return
    classes, columns = labels.max() + 1, list(copies)
    if len(np.unique(list(copies.values()), axis=1).T) < classes or len(labels) < _FEWEST_ROWS_A_CLASS * classes:
        return
    if label.name in (column.name for column in columns):
        raise MudabenchError(f"{label.table.file} has two columns named {label.name}. Remove one.")
    raise question(
        f"{columns[0].table.file}: the label can be read from {some_of([column.name for column in columns])} alone.",
        {"if that is the label again": listing("ignore", columns), "if it was measured": listing("keep", columns)},
    )


def _counts_sorted_rows(values: NDArray[np.float64], labels: NDArray[Any]) -> bool:
    """Whether the values run one way from row to row, as times do, and the classes come in blocks along them."""
    present = np.isfinite(values)
    values, labels = values[present], labels[present]
    steps = np.diff(values)
    up, down = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if up + down < _FEWEST_STEPS or max(up, down) < _SHARE_IN_ORDER * (up + down):
        return False
    changes = np.count_nonzero(np.diff(labels[np.argsort(values if up > down else -values, kind="stable")]))
    return bool(0 < changes < min(2 * len(np.unique(labels)), len(labels) / 4))
