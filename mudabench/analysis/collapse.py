"""How far one set of predictions has collapsed onto few classes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mudabench.analysis.answers import collapsed
from mudabench.protocols.unknown_classes import UNKNOWN
from mudabench.store.stored_run import StoredRun

_NEAR = 0.2  # in total variation


@dataclass(frozen=True, kw_only=True)
class Collapse:
    classes_used: int
    known_classes: int
    largest_class: str
    largest_share: float  # in percent


def find_collapse(predicted: Iterable[str], known_classes: int, *, open_set: bool = False) -> Collapse | None:
    counts = Counter(predicted)
    unknown = counts[UNKNOWN] if open_set else 0
    of_known = np.array([count for name, count in counts.items() if not (open_set and name == UNKNOWN)], int)
    if known_classes < 2 or not counts or not collapsed(of_known, known_classes, unknown):
        return None
    [(name, count)] = counts.most_common(1)
    return Collapse(
        classes_used=len(counts),
        known_classes=known_classes + open_set,
        largest_class=name,
        largest_share=100 * count / counts.total(),
    )


def run_collapse(run: StoredRun) -> Collapse | None:
    """At the last step. Predictions whose mix is near that of the target's own labels are no collapse."""
    if run.predictions is None:
        return None
    spec, predicted = run.record.spec, run.predictions["last"][0]
    classes = np.array(run.record.description.classes, object)
    if run.labels is not None:
        differences = np.bincount(predicted, minlength=len(classes)) - np.bincount(run.labels, minlength=len(classes))
        if np.abs(differences).sum() / 2 < _NEAR * len(predicted):
            return None
    known_classes = len({name for source in spec.sources for name in source.classes})
    return find_collapse(classes[predicted], known_classes, open_set=spec.is_open_set)
