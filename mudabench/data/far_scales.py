"""Finding a domain whose features seem to be in other units than the rest's."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mudabench.core.text import counted
from mudabench.data.dataset import Domain
from mudabench.data.nonzero import nonzero_values

_MOST_ROWS = 2000  # the first are a random sample, since rows are ordered by a hash
_LEAST_VALUES = 10
_FAR_RATIO = 7  # so that a factor of 10 is found in spite of noise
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
        is_plain = (far & (np.abs(gap) > _PLAINLY_APART * noise)).any()
        if not is_plain and far.sum() <= _SHARE_APART * np.count_nonzero(~np.isnan(gap)):
            continue
        worst = int(np.where(far, np.abs(gap), 0).argmax())
        name = domain.feature_names[columns[worst]] if domain.feature_names else f"column {columns[worst] + 1}"
        ratio = float(f"{np.exp(abs(gap[worst])):.2g}")
        yield (
            f"{domain.name} is on another scale in {counted(int(far.sum()), 'column')}: {name} is about {ratio:,.0f} "
            f"times {'larger' if gap[worst] > 0 else 'smaller'} than in {domains[middle[worst]].name}. If its units "
            "differ, convert them, or scale each domain by its own mean and SD with --set normalize=zscore."
        )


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
