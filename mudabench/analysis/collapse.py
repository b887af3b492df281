"""How far one set of predictions has collapsed onto few classes."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from mudabench.analysis.answers import collapsed
from mudabench.store.stored_run import StoredRun


@dataclass(frozen=True, kw_only=True)
class Collapse:
    classes_used: int
    known_classes: int
    largest_class: str
    largest_share: float  # in percent


def find_collapse(predicted: Iterable[str], known_classes: int) -> Collapse | None:
    counts = Counter(predicted)
    if known_classes < 2 or not counts or not collapsed(np.array(list(counts.values())), known_classes):
        return None
    [(name, count)] = counts.most_common(1)
    share = 100 * count / counts.total()
    return Collapse(classes_used=len(counts), known_classes=known_classes, largest_class=name, largest_share=share)


def run_collapse(run: StoredRun) -> Collapse | None:
    """At the last step. Predictions that the target's labels show to be rightly so uneven are no collapse."""
    if run.predictions is None:
        return None
    known_classes = len({name for source in run.record.spec.sources for name in source.classes})
    if run.labels is not None and known_classes > 1 and collapsed(np.bincount(run.labels), known_classes):
        return None
    return find_collapse(np.array(run.record.description.classes, object)[run.predictions["last"][0]], known_classes)
