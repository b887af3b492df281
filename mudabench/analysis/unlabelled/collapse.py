"""The check of whether one set of predictions has collapsed onto few classes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from mudabench.analysis.unlabelled.answers import collapsed
from mudabench.protocols.unknown_classes import UNKNOWN
from mudabench.store.stored_run import StoredRun

FEWEST_TO_COLLAPSE = 12  # fewer new samples often fall into one class by chance

_NEAR = 0.2  # in total variation


@dataclass(frozen=True, kw_only=True)
class Collapse:
    classes_used: int
    known_classes: int
    largest_class: str
    largest_share: float  # in percent


def find_collapse(predicted: Iterable[str], mix: Mapping[str, float], *, open_set: bool = False) -> Collapse | None:
    """Describe how the predictions have collapsed, or return None if they have not.

    `mix` gives each known class's share in the sources, in any unit.
    """
    counts = Counter(predicted)
    known_classes = len(mix)
    unknown = counts[UNKNOWN] if open_set else 0
    of_known = np.array([count for name, count in counts.items() if not (open_set and name == UNKNOWN)], int)
    if known_classes < 2 or not counts or not collapsed(of_known, known_classes, unknown):
        return None
    if not unknown and _is_as_uneven_as(mix, counts):
        return None
    [(name, count)] = counts.most_common(1)
    return Collapse(
        classes_used=len(counts),
        known_classes=known_classes + 1 if open_set else known_classes,
        largest_class=name,
        largest_share=100 * count / counts.total(),
    )


def _is_as_uneven_as(mix: Mapping[str, float], counts: Counter[str]) -> bool:
    """Return whether the sources' own class mix explains the uneven predictions.

    This repeats the two tests of `collapsed`, with the sources' shares in place of even ones. For example, where faults
    are rare, most predictions should be of one class.
    """
    [(name, count)] = counts.most_common(1)
    total = sum(mix.values())
    crowded = count / counts.total() > (1 + mix.get(name, 0) / total) / 2
    return not crowded and sum(mix.get(each, 0) for each in counts) >= total / 2


def run_collapse(run: StoredRun) -> Collapse | None:
    """Describe the collapse of a run's predictions at its last step, or return None.

    Predictions whose class mix is near that of the target's own labels do not count as a collapse.
    """
    if run.predictions is None:
        return None
    spec = run.record.spec
    predicted = run.predictions["last"][0]
    classes = np.array(run.record.description.classes, object)
    if run.labels is not None:
        differences = np.bincount(predicted, minlength=len(classes)) - np.bincount(run.labels, minlength=len(classes))
        if np.abs(differences).sum() / 2 < _NEAR * len(predicted):
            return None
    known = {name for source in spec.sources for name in source.classes}
    shares = np.ones(len(classes)) if run.source_mix is None else run.source_mix
    mix = {name: float(share) for name, share in zip(classes, shares, strict=True) if name in known}
    return find_collapse(classes[predicted], mix, open_set=spec.is_open_set)
