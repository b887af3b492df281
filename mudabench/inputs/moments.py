"""The mean and spread of each column of features, dense or sparse, with gaps left out."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mudabench.data.arrays.nonzero import nonzero_values
from mudabench.inputs.pools import Part


class Moments(NamedTuple):
    mean: NDArray[np.float64]  # 0 for a column of gaps alone
    spread: NDArray[np.float64]  # the standard deviation


def pooled_values(parts: Sequence[Part]) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    for part in parts:
        yield from nonzero_values(part.array, part.rows)


def column_moments(parts: Sequence[Part]) -> Moments:
    """Of the parts pooled. It takes two passes, since one would lose a small spread around a large mean."""
    width, rows = parts[0].array.shape[1], sum(len(part.rows) for part in parts)
    zeros, known = np.full(width, rows), np.full(width, rows)
    sums, squares = np.zeros(width), np.zeros(width)
    for values, columns in pooled_values(parts):
        gaps = np.isnan(values)
        zeros -= np.bincount(columns, minlength=width)
        known -= np.bincount(columns[gaps], minlength=width)
        sums += np.bincount(columns, np.where(gaps, 0, values), width)
    mean = sums / known.clip(min=1)
    for values, columns in pooled_values(parts):
        squares += np.bincount(columns, np.where(np.isnan(values), 0, values - mean[columns]) ** 2, width)
    return Moments(mean, np.sqrt((squares + zeros * mean**2) / known.clip(min=1)))
