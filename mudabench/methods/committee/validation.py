"""Held-out validation: treating sources in turn as the target, to score the committee's members.

The members are the models in the ensemble. Their held-out accuracies set their weights in the vote.
"""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mudabench.interface.base import Context, Matrix
from mudabench.methods.committee.ensemble import Ensemble
from mudabench.methods.committee.views import Positions, PreparedSources, fair_sample
from mudabench.methods.committee.vote import ValidationFold, Vote
from mudabench.methods.graph_ridge import Labels

_log = logging.getLogger(__name__)

_MOST_TRAINING_ROWS = 2000
_MOST_HELD_OUT_ROWS = 600
_LEAST_ROWS = 10  # an accuracy on fewer rows says nothing
_DISTINCT_SHARE = 0.9  # if a smaller share of rows is distinct within their sites, equal rows are put down to chance
_COPIED_SHARE = 0.05  # fewer copies hardly move an accuracy
_TREES = 15
_RAREST_SHARE = 0.05  # the same as in the label shift `tail`


class HeldOutSplit(NamedTuple):
    """The rows to train on and the rows to score, as positions in the prepared sources."""

    source: int | None  # the source that is held out, or None if a random part of the rows is
    training: Positions
    held_out: Positions


class Validation(NamedTuple):
    """The members' predictions for the held-out rows.

    Each list has two folds for each split: its rows as they are, and then thinned to a long tail of classes.
    """

    before_rescaling: list[ValidationFold]  # features scaled as if the rows had the training rows' class mix
    after_rescaling: list[ValidationFold]  # features scaled for the class mix that a first vote predicted
    scaling_mismatch: Matrix | float  # each member's `Ensemble.scaling_mismatch`, averaged over the folds


def choose_splits(prepared: PreparedSources, by_distance: Sequence[int], most: int) -> list[HeldOutSplit]:
    """Choose at most `most` sources to hold out, evenly spaced along `by_distance`.

    `by_distance` lists the usable sources, starting with the one that is furthest from the other sources.

    If no source can be held out, a random third of the rows is. If there are too few rows for that, nothing is.
    """
    usable = np.isin(prepared.sites, by_distance)
    groups = _copy_groups(prepared)
    splits = []
    for source in by_distance:
        in_source = prepared.sites == source
        training = usable & ~np.isin(groups, groups[in_source])
        # No member could predict a class that only this source has, and the real target poses no such problem.
        held_out = np.flatnonzero(in_source & np.isin(prepared.y, prepared.y[training]))
        if len(held_out) >= _LEAST_ROWS and len(np.unique(prepared.y[held_out])) > 1:
            splits.append(HeldOutSplit(source, np.flatnonzero(training), held_out))
    if not splits:
        return _random_split(np.flatnonzero(usable), groups)
    places = np.linspace(0, len(splits) - 1, min(most, len(splits)))
    return [splits[round(place)] for place in places]


def _random_split(rows: Positions, groups: Labels) -> list[HeldOutSplit]:
    """Return one split that holds out a third of the rows, or none if either side would be too small."""
    rows = np.random.permutation(rows)
    held_out, training = np.split(rows, [len(rows) // 3])
    training = training[~np.isin(groups[training], groups[held_out])]
    if min(len(held_out), len(training)) < _LEAST_ROWS:
        return []
    return [HeldOutSplit(None, training, held_out)]


def _copy_groups(prepared: PreparedSources) -> Labels:
    """Return a group number for each row, so that a split can keep copies on one side.

    Equal rows share a number only if one source repeats another, as a merged file does.
    """
    first_rows: dict[int, int] = {}
    groups = np.array([first_rows.setdefault(hash(row.tobytes()), place) for place, row in enumerate(prepared.x)])
    sites, distinct = np.unique(np.column_stack([prepared.sites, groups]), axis=0).T
    if len(distinct) >= _DISTINCT_SHARE * len(groups):
        is_shared = np.bincount(distinct)[distinct] > 1
        if any(is_shared[sites == site].mean() > _COPIED_SHARE for site in np.unique(sites)):
            return groups
    return np.arange(len(groups))


def validate(prepared: PreparedSources, splits: Sequence[HeldOutSplit], context: Context, points: float) -> Validation:
    """Train an ensemble on each split, and predict its held-out rows twice, as is done for the target.

    The first pass estimates the rows' class mix, and the second scales their features for that mix. `points` sets how
    sharply the first pass's vote favours the more accurate members: see `Vote.from_validation`.
    """
    cases = []
    before = []
    for ensemble, rows in _ensembles_and_rows(prepared, splits, context):
        predictions = ensemble.adapt_to(prepared.x[rows])
        cases.append((ensemble, predictions, prepared.y[rows]))
        before.append(ValidationFold(predictions.stacked, prepared.y[rows]))

    vote = Vote.from_validation(before, points)
    after = []
    mismatches = []
    for ensemble, predictions, y in cases:
        after.append(ValidationFold(ensemble.rescale_for_class_mix(predictions, vote).stacked, y))
        mismatches.append(ensemble.scaling_mismatch(predictions))
    return Validation(before, after, np.mean(mismatches, axis=0) if cases else 0.0)


def _ensembles_and_rows(
    prepared: PreparedSources, splits: Sequence[HeldOutSplit], context: Context
) -> Iterator[tuple[Ensemble, Positions]]:
    """Yield each split's trained ensemble twice: with its held-out rows as they are, and with a long tail of them."""
    class_order = np.arange(prepared.classes)
    most = max(_MOST_TRAINING_ROWS, 20 * prepared.classes)
    for number, (_, training, held_out) in enumerate(splits, start=1):
        _log.info("Held-out validation %d of %d", number, len(splits))
        sampled = training[fair_sample(prepared.y[training], prepared.sites[training], most)]
        ensemble = Ensemble(prepared, sampled, context, _TREES)
        # Every second tail is the reverse of the one before, so that no class is rare in all of them.
        class_order = class_order[::-1] if number % 2 == 0 else np.random.permutation(class_order)
        tail = held_out[_long_tail(prepared.y[held_out], class_order)]
        for rows in (held_out, tail):
            yield ensemble, np.random.permutation(rows)[:_MOST_HELD_OUT_ROWS]


def _long_tail(y: Labels, class_order: Labels) -> Positions:
    """Return the positions of a random sample that keeps a smaller share of each class than of the one before it."""
    classes = class_order[np.isin(class_order, y)]
    shares = np.geomspace(1, _RAREST_SHARE, len(classes))
    kept = []
    for label, share in zip(classes, shares, strict=True):
        rows = np.random.permutation(np.flatnonzero(y == label))
        kept.append(rows[: max(1, round(share * len(rows)))])
    return np.concatenate(kept)
