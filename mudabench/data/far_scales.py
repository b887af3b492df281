"""Finding a domain whose features seem to be in other units than the rest's, and values far beyond the others."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mudabench.core.text import counted
from mudabench.data.dataset import Domain
from mudabench.data.nonzero import nonzero_values
from mudabench.data.readers.sparse import SparseRows

_MOST_ROWS = 2000  # the first are a random sample, since rows are ordered by a hash
_LEAST_VALUES = 10
_FAR_RATIO = 7  # so that a factor of 10 is found in spite of noise
_LEAST_RATIO = 1.5  # of a column that varies and lies wholly apart, as Fahrenheit does from Celsius
_FAR_OUT = 1000  # times a usual sample's largest value
# In standard deviations of a column's logarithms. Among many columns, a few lie a little apart by chance.
_APART, _PLAINLY_APART, _SHARE_APART = 1.5, 5, 0.1


def far_scales(domains: Sequence[Domain]) -> Iterator[str]:
    """A warning for each domain of features that has columns far larger or smaller than the middle domain has them."""
    sizes, spreads = np.stack([_log_sizes(domain.train.samples.array(0)) for domain in domains], axis=1)
    measured = np.count_nonzero(~np.isnan(sizes), axis=0)
    columns = np.flatnonzero(measured > 1)
    middle = np.argsort(sizes[:, columns], axis=0)[measured[columns] // 2, np.arange(len(columns))]  # NaN sorts last
    for domain, size, spread in zip(domains, sizes[:, columns], spreads[:, columns], strict=True):
        gap = size - sizes[middle, columns]
        noise = np.maximum(spread, spreads[middle, columns])
        far = np.abs(gap) > np.maximum(np.log(_FAR_RATIO), _APART * noise)
        varies = np.minimum(spread, spreads[middle, columns]) > 1e-3
        plain = (far | (varies & (np.abs(gap) > np.log(_LEAST_RATIO)))) & (np.abs(gap) > _PLAINLY_APART * noise)
        far |= plain
        if not plain.any() and far.sum() <= _SHARE_APART * np.count_nonzero(~np.isnan(gap)):
            continue
        worst = int(np.where(far, np.abs(gap), 0).argmax())
        name = _column_name(domain, columns[worst])
        ratio = float(f"{np.exp(abs(gap[worst])):.2g}")
        yield (
            f"{domain.name} is on another scale in {counted(int(far.sum()), 'column')}: {name} is about {ratio:,.15g} "
            f"times {'larger' if gap[worst] > 0 else 'smaller'} than in {domains[middle[worst]].name}. If its units "
            "differ, convert them, or scale each domain by its own mean and SD with --set normalize=zscore."
        )


def far_values(domains: Sequence[Domain]) -> Iterator[str]:
    """A warning for each part whose largest value is far beyond a usual sample's largest."""
    for domain in domains:
        for split in domain.splits:
            features = split.samples.array(0)
            sizes = _largest_sizes(features)
            worst = int(sizes.argmax())
            if sizes[worst] and sizes[worst] > _FAR_OUT * (usual := np.median(sizes[sizes > 0])):
                [row] = features[worst : worst + 1]
                column = int(np.nanargmax(np.abs(row)))
                yield (
                    f"{split.samples.names[worst]} holds {row[column]:g} in {_column_name(domain, column)}, where most "
                    f"samples stay near {usual:.3g}. One such value can spoil training. If it marks a missing value, "
                    "replace it with a gap; otherwise run with --set normalize=log."
                )


def _column_name(domain: Domain, column: int) -> str:
    return domain.feature_names[column] if domain.feature_names else f"column {column + 1}"


def _largest_sizes(features: NDArray[Any]) -> NDArray[Any]:
    """Of each row. 0 for a row of gaps."""
    if isinstance(sparse := cast(object, features), SparseRows):
        sizes = abs(sparse.matrix).nanmax(axis=1).toarray().ravel()
    else:
        sizes = np.fmax(np.fmax.reduce(features, axis=1), -np.fmin.reduce(features, axis=1))
    return np.asarray(np.nan_to_num(sizes))


def _log_sizes(features: NDArray[Any]) -> NDArray[np.float64]:
    """The mean and SD of log |x| in each column, over the values that are neither 0 nor gaps. NaN if those are few."""
    width = features.shape[1]
    counts, sums, squares = np.zeros((3, width))
    for values, columns in nonzero_values(features, np.arange(min(len(features), _MOST_ROWS))):
        known = ~np.isnan(values)
        logs = np.log(np.abs(values[known]), dtype=np.float64)
        counts += np.bincount(columns[known], minlength=width)
        sums += np.bincount(columns[known], logs, width)
        squares += np.bincount(columns[known], logs**2, width)
    counts[counts < _LEAST_VALUES] = np.nan
    mean = sums / counts
    return np.stack([mean, np.sqrt((squares / counts - mean**2).clip(min=0))])
