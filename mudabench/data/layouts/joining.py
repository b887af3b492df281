"""Joins several splits into one, such as the parts of a new site or the sheets of a workbook."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mudabench.core.errors import MudabenchError
from mudabench.data.arrays.sparse import SparseRows
from mudabench.data.layouts.found import FoundSplit


def joined(splits: Sequence[FoundSplit]) -> FoundSplit:
    """Return the samples of all splits as one. It has labels and ids only if every split has them."""
    if len(splits) == 1:
        return splits[0]
    names = [name for split in splits for name in split.names]
    is_labelled = all(any(split.labels) for split in splits)
    return replace(
        splits[0],
        content=_content(splits),
        names=names,
        labels=[label if is_labelled else "" for split in splits for label in split.labels],
        written=None,
        digests=[digest for split in splits for digest in split.digests or [b""] * len(split.names)],
        ids=[each for split in splits for each in split.ids] if all(split.ids for split in splits) else [],
        extremes=(min(split.extremes[0] for split in splits), max(split.extremes[1] for split in splits)),
    )


def _content(splits: Sequence[FoundSplit]) -> Any:
    contents: list[Any] = [split.content for split in splits]
    if all(isinstance(content, list) for content in contents):
        return [path for content in contents for path in content]
    if len({content.shape[1:] for content in contents}) > 1:
        raise MudabenchError(f"{splits[0].names[0]} and {splits[-1].names[0]} differ in size. Make them alike.")
    if all(isinstance(content, SparseRows) for content in contents):
        import scipy.sparse  # slow to import

        return SparseRows(scipy.sparse.vstack([content.matrix for content in contents]))
    return np.concatenate(contents)
