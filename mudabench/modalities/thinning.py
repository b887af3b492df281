"""Leaving out some of the target's samples, as its conditions ask, before any method sees them."""

from dataclasses import replace

import numpy as np

from mudabench.core.errors import UsageError
from mudabench.data.dataset import Domain, Split
from mudabench.data.samples import Subset
from mudabench.protocols.conditions import InForce
from mudabench.protocols.label_shift import Target


def thinned(target: Domain, conditions: InForce) -> Domain:
    """Return the target without the samples that its conditions leave out, or refuse if too little would be left."""
    for condition, value in conditions.items():
        if condition.thin_target is None:
            continue
        asked = f"{condition.option} {value}"
        labels = [split.labels for split in target.splits if split.labels is not None]
        if len(labels) < len(target.splits):
            raise UsageError(f"{condition.option} thins a target by its labels, and {target.name} has none.")
        kept = condition.thin_target(value, Target(target.name, target.train.samples.fingerprint, labels))
        if not all(map(len, kept)):
            raise UsageError(f"{asked} leaves no image in a part of {target.name}. Take a milder one.")
        if len(np.unique(labels[-1][kept[-1]])) == 1:
            advice = "Take one that keeps every class" if len(np.unique(labels[-1])) > 1 else "Leave it out"
            raise UsageError(
                f"{asked} leaves {target.name} with a single class to score, "
                f"so a constant answer would get 100%. {advice}."
            )
        parts = [
            Split(samples=Subset(split.samples, rows), labels=of_split[rows])
            for split, of_split, rows in zip(target.splits, labels, kept, strict=True)
        ]
        target = replace(target, train=parts[0], test=parts[1] if target.test else None)
    return target
