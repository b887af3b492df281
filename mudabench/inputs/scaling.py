"""The values of `normalize` that apply to feature files."""

from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mudabench.data.readers.sparse import SparseRows
from mudabench.inputs.track import Statistics


def domain_statistics(features: NDArray[Any], normalize: str) -> Statistics:
    """A domain's mean and spread, as two rows, if each domain is z-scored."""
    if normalize not in ("histogram", "zscore"):
        return None
    rows = _before_zscore(features, normalize)
    spread = rows.std(axis=0)
    return np.stack([rows.mean(axis=0), np.where(spread > 0, spread, 1)])


def scaled(features: NDArray[Any], normalize: str, statistics: Statistics) -> NDArray[Any]:
    if statistics is not None:
        return np.asarray((_before_zscore(features, normalize) - statistics[0]) / statistics[1], np.float32)
    if normalize != "log":
        return features
    if isinstance(sparse := cast(object, features), SparseRows):  # zeros stay zeros
        return cast("NDArray[Any]", sparse.with_values(_signed_log(sparse.matrix.data)))
    return _signed_log(features)


def _signed_log(values: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.copysign(np.log1p(np.abs(values)), values))


def _before_zscore(features: NDArray[Any], normalize: str) -> NDArray[np.float64]:
    rows = np.asarray(features)
    if normalize != "histogram":
        return rows.astype(np.float64)
    totals = rows.sum(axis=1, keepdims=True, dtype=np.float64)
    return np.asarray(rows / np.where(totals == 0, 1, totals))
