"""Label shift: leaving out some of the target's images, before any method sees them."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mudabench.core.errors import UsageError
from mudabench.core.spelling import name_key
from mudabench.data.dataset import Domain, Samples, Split
from mudabench.data.readers.sparse import SparseRows
from mudabench.inputs.streams import derive_seed
from mudabench.protocols.label_shift import LabelShift

Counts = NDArray[np.int64]

_RAREST_SHARE = 0.05


class Subset(Samples):
    """Some rows of other samples, whose cached pixels and features it shares."""

    def __init__(self, whole: Samples, rows: NDArray[np.int64]) -> None:
        super().__init__([whole.names[row] for row in rows], [whole.digests[row] for row in rows])
        self.whole, self.rows = whole, rows

    def array(self, side: int) -> NDArray[Any]:
        whole: Any = self.whole.array(side)
        taken: Any = SparseRows(whole.matrix[self.rows]) if isinstance(whole, SparseRows) else whole[self.rows]
        return cast("NDArray[Any]", taken)


def whole_and_rows(samples: Samples) -> tuple[Samples, NDArray[np.int64]]:
    return (samples.whole, samples.rows) if isinstance(samples, Subset) else (samples, np.arange(len(samples)))


def thinned(target: Domain, label_shift: str) -> Domain:
    """What is kept depends on the target's content and name and on the draw's number, never on a seed or a method."""
    shift = LabelShift.parse(label_shift)
    if shift.kind == "none":
        return target
    labels = [split.labels for split in target.splits if split.labels is not None]
    if len(labels) < len(target.splits):
        raise UsageError(f"--label-shift thins a target by its labels, and {target.name} has none.")
    classes, totals = np.unique(np.concatenate(labels), return_counts=True)
    seed = derive_seed(target.train.samples.fingerprint, name_key(target.name), shift.draw)
    quota = _quota(shift, totals, np.random.default_rng(seed))

    def part(number: int) -> Split:
        # The same order under every shift, so a harsher one keeps some of what a milder one keeps.
        own = labels[number]
        order = np.random.default_rng([seed, 1 + number]).permutation(len(own))
        members = [order[own[order] == label] for label in classes]
        kept = quota(np.array(list(map(len, members))))
        rows = np.sort(np.concatenate([each[:count] for each, count in zip(members, kept, strict=True)]))
        if not len(rows):
            raise UsageError(f"--label-shift {shift} leaves no image in a part of {target.name}. Take a milder one.")
        return Split(samples=Subset(target.splits[number].samples, rows), labels=own[rows])

    shifted = replace(target, train=part(0), test=part(1) if target.test else None)
    assert shifted.scored.labels is not None
    if len(np.unique(shifted.scored.labels)) == 1:
        advice = "Use tail, which keeps every class" if len(classes) > 1 else "Leave it out"
        raise UsageError(
            f"--label-shift {shift} leaves {target.name} with a single class to score, "
            f"so a constant answer would get 100%. {advice}."
        )
    return shifted


def _quota(shift: LabelShift, totals: Counts, random: np.random.Generator) -> Callable[[Counts], Counts]:
    """From how many images a part has of each class to how many it keeps."""
    classes = len(totals)
    if shift.kind == "dirichlet":
        mix = random.dirichlet(shift.alpha * classes * totals / totals.sum())

        def largest_with_that_mix(counts: Counts) -> Counts:
            wanted = (counts > 0) & (mix > 1e-12)
            size = np.floor((counts[wanted] / mix[wanted]).min()) if wanted.any() else 0
            return np.asarray(np.floor(size * mix), np.int64)

        return largest_with_that_mix
    ranks = random.permutation(classes)
    if shift.kind == "half":
        return lambda counts: counts * (ranks < math.ceil(classes / 2))
    shares = _RAREST_SHARE ** (ranks / max(1, classes - 1))
    return lambda counts: np.asarray(np.rint(counts * shares).clip(min=1), np.int64)
