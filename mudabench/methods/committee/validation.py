"""Treating sources as if they were the new site, to see how each member does."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mudabench.interface.base import Context, Matrix
from mudabench.methods.committee.ensemble import Ensemble
from mudabench.methods.committee.views import Stage, fair_sample
from mudabench.methods.committee.vote import ValidationFold, Vote
from mudabench.methods.graph_ridge import Labels

_log = logging.getLogger(__name__)

_TAUGHT_ROWS = 2000
_ASKED_ROWS = 600
_LEAST_ROWS = 10  # an accuracy on fewer says nothing
_DISTINCT_SHARE = 0.9  # below it the values are so coarse that rows are equal by chance
_COPIED_SHARE = 0.05  # a few copies hardly move an accuracy
_TREES = 15
_RAREST_SHARE = 0.05  # as in the label shift `tail`


class HeldOutSplit(NamedTuple):
    source: int | None  # None for a part of the only source
    taught: Labels
    asked: Labels


def splits(stage: Stage, by_distance: Sequence[int], most: int) -> list[HeldOutSplit]:
    """Hold out sources from the furthest to the nearest. Failing that, a third of the rows."""
    usable, across, copies = np.isin(stage.sites, by_distance), [], _copies(stage)
    for source in by_distance:
        others = usable & ~np.isin(copies, copies[stage.sites == source])
        # No member could name a class that only this source has, and the real target poses no such problem.
        asked = np.flatnonzero((stage.sites == source) & np.isin(stage.y, stage.y[others]))
        if len(asked) >= _LEAST_ROWS and len(np.unique(stage.y[asked])) > 1:
            across.append(HeldOutSplit(source, np.flatnonzero(others), asked))
    if across:
        return [across[round(place)] for place in np.linspace(0, len(across) - 1, min(most, len(across)))]
    rows = np.random.permutation(np.flatnonzero(usable))
    third = len(rows) // 3
    asked, taught = rows[:third], rows[third:]
    taught = taught[~np.isin(copies[taught], copies[asked])]
    return [HeldOutSplit(None, taught, asked)] if min(len(asked), len(taught)) >= _LEAST_ROWS else []


def _copies(stage: Stage) -> Labels:
    """A number for each row, which its copies share if one source repeats another, as a merged file does."""
    firsts: dict[int, int] = {}
    numbers = np.array([firsts.setdefault(hash(row.tobytes()), place) for place, row in enumerate(stage.x)])
    sites, distinct = np.unique(np.column_stack([stage.sites, numbers]), axis=0).T
    if len(distinct) >= _DISTINCT_SHARE * len(numbers):
        is_shared = np.bincount(distinct)[distinct] > 1
        if any(is_shared[sites == site].mean() > _COPIED_SHARE for site in np.unique(sites)):
            return numbers
    return np.arange(len(numbers))


class Validation(NamedTuple):
    """Each list has two entries for a split: as it is, and under a tail."""

    first_hearings: list[ValidationFold]
    second_hearings: list[ValidationFold]
    misfits: Matrix | float  # each member's mean


def rehearse(stage: Stage, chosen: Sequence[HeldOutSplit], context: Context, points: float) -> Validation:
    cases = [(panel, panel.hear(stage.x[rows]), stage.y[rows]) for panel, rows in _cases(stage, chosen, context)]
    first = [ValidationFold(hearing.stacked, y) for _, hearing, y in cases]
    vote = Vote.rehearsed(first, points)
    second = [ValidationFold(panel.hear_again(hearing, vote).stacked, y) for panel, hearing, y in cases]
    misfits = [panel.misfits(hearing) for panel, hearing, _ in cases]
    return Validation(first, second, np.mean(misfits, axis=0) if cases else 0.0)


def _cases(stage: Stage, chosen: Sequence[HeldOutSplit], context: Context) -> Iterator[tuple[Ensemble, Labels]]:
    order = np.arange(stage.classes)
    for number, (_, taught, asked) in enumerate(chosen, start=1):
        _log.info("Rehearsal %d of %d", number, len(chosen))
        most = max(_TAUGHT_ROWS, 20 * stage.classes)
        panel = Ensemble(stage, taught[fair_sample(stage.y[taught], stage.sites[taught], most)], context, _TREES)
        # Every second tail is the reverse of the one before, so that no class is rare in all of them.
        order = order[::-1] if number % 2 == 0 else np.random.permutation(order)
        for rows in (asked, asked[_long_tail(stage.y[asked], order)]):
            yield panel, np.random.permutation(rows)[:_ASKED_ROWS]


def _long_tail(y: Labels, order: Labels) -> Labels:
    classes = order[np.isin(order, y)]
    shares = np.geomspace(1, _RAREST_SHARE, len(classes))
    members = [np.random.permutation(np.flatnonzero(y == label)) for label in classes]
    return np.concatenate(
        [rows[: max(1, round(share * len(rows)))] for rows, share in zip(members, shares, strict=True)]
    )
