"""Held-out validation: treating sources in turn as the target, to score the committee's members.

The members are the models in the ensemble. Their held-out accuracies set their weights in the vote.
"""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mudabench.interface.base import Context, Matrix
from mudabench.methods.committee.baseline import Baseline
from mudabench.methods.committee.ensemble import Ensemble
from mudabench.methods.committee.members import MEMBERS, Linear
from mudabench.methods.committee.views import Positions, PreparedSources, class_mix, fair_sample
from mudabench.methods.committee.vote import ValidationFold, Vote
from mudabench.methods.graph_ridge import Labels

_log = logging.getLogger(__name__)

_MOST_TRAINING_ROWS = 2000
_MOST_HELD_OUT_ROWS = 600
_LEAST_ROWS = 10  # an accuracy on fewer rows says nothing
_DISTINCT_SHARE = 0.9  # if a smaller share of rows is distinct within their sites, equal rows are put down to chance
_COPIED_SHARE = 0.05  # fewer copies hardly move an accuracy
_TREES = 15
_MOST_BASELINE_CELLS = 8_000_000
_DOMINANT_SHARE = 0.8  # of the sources' rows, from which the other classes count as rare
_FEW_ERRORS_SAVED = 0.1  # as a share of a constant answer's errors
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
    scaling_mismatch: Matrix  # each member's `Ensemble.scaling_mismatch`, averaged over the folds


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


def fit_baselines(prepared: PreparedSources, splits: Sequence[HeldOutSplit], baseline: Baseline) -> list[Linear]:
    """Fit the tuned logistic regression to each split's training rows."""
    values_per_row = np.count_nonzero(prepared.x) / len(prepared.x)  # The zeros of sparse rows cost nothing.
    most = max(_MOST_TRAINING_ROWS, int(_MOST_BASELINE_CELLS / max(values_per_row, 1)))
    samples = (_training_sample(prepared, split, most) for split in splits)
    return [baseline.fit(prepared.x[rows], prepared.y[rows], rough=True) for rows in samples]


def accuracy_is_no_use(prepared: PreparedSources, splits: Sequence[HeldOutSplit], tuned: Sequence[Linear]) -> bool:
    """Return whether one class is most of the sources, and the baseline hardly beats always answering it."""
    shares = class_mix(prepared.y, prepared.classes)
    if not splits or shares.max() < _DOMINANT_SHARE:
        return False
    errors = 0.0
    constant_errors = 0.0
    for split, model in zip(splits, tuned, strict=True):
        y = prepared.y[split.held_out]
        errors += (model(prepared.x[split.held_out]).argmax(axis=1) != y).mean()
        constant_errors += (y != shares.argmax()).mean()
    return errors > (1 - _FEW_ERRORS_SAVED) * constant_errors


def validate(
    prepared: PreparedSources,
    splits: Sequence[HeldOutSplit],
    context: Context,
    baseline: Baseline,
    tuned: Sequence[Linear],
    points: float,
) -> Validation:
    """Train an ensemble on each split, and predict its held-out rows twice, as is done for the target.

    The first pass estimates the rows' class mix, and the second scales their features for that mix. `tuned` has each
    split's baseline. `points` sets how sharply the first pass's vote favours the better members.
    """
    cases = []
    class_order = np.arange(prepared.classes)
    for number, (split, model) in enumerate(zip(splits, tuned, strict=True), start=1):
        _log.info("Held-out validation %d of %d", number, len(splits))
        training = _training_sample(prepared, split, _MOST_TRAINING_ROWS)
        ensemble = Ensemble(prepared, training, context, baseline, model, _TREES)
        # Every second tail is the reverse of the one before, so that no class is rare in all of them.
        class_order = class_order[::-1] if number % 2 == 0 else np.random.permutation(class_order)
        tail = split.held_out[_long_tail(prepared.y[split.held_out], class_order)]
        for rows in (split.held_out, tail):
            scored = np.random.permutation(rows)[:_MOST_HELD_OUT_ROWS]
            cases.append((ensemble, ensemble.adapt_to(prepared.x[scored]), prepared.y[scored]))

    before = [ValidationFold(first.probabilities, y, baseline.metric) for _, first, y in cases]
    vote = Vote.from_validation(before, points)
    after = []
    mismatches = []
    for ensemble, first, y in cases:
        second = ensemble.rescale_for_class_mix(first, vote(first.probabilities).argmax(axis=1))
        after.append(ValidationFold(second.probabilities, y, baseline.metric))
        mismatches.append(ensemble.scaling_mismatch(first))
    return Validation(before, after, np.mean(mismatches, axis=0) if cases else np.zeros(len(MEMBERS)))


def _training_sample(prepared: PreparedSources, split: HeldOutSplit, most: int) -> Positions:
    rows = split.training
    return rows[fair_sample(prepared.y[rows], prepared.sites[rows], max(most, 20 * prepared.classes))]


def _long_tail(y: Labels, class_order: Labels) -> Positions:
    """Return the positions of a random sample that keeps a smaller share of each class than of the one before it."""
    classes = class_order[np.isin(class_order, y)]
    shares = np.geomspace(1, _RAREST_SHARE, len(classes))
    kept = []
    for label, share in zip(classes, shares, strict=True):
        rows = np.random.permutation(np.flatnonzero(y == label))
        kept.append(rows[: max(1, round(share * len(rows)))])
    return np.concatenate(kept)
