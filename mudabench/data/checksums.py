"""The short hashes by which a label sheet finds its samples again after they have moved."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mudabench.core.spelling import name_key
from mudabench.data.dataset import Samples
from mudabench.data.tables.schema import Schema

CHECKSUM_FORM = "x[0-9a-f]{12}"


class Checksums(NamedTuple):
    """The two checksums by which a sheet may know each sample. They differ only for the rows of a table."""

    written: list[str]  # in new sheets
    of_features: list[str]  # in sheets from before format 4


def checksums(samples: Samples, schema: Schema | None) -> Checksums:
    """Return the samples' checksums.

    A row's new checksum covers its own cells, in the order of the columns' names. It depends neither on the categories
    that other rows have nor on the order of any site's columns.
    """
    of_features = list(map(_checksum, samples.digests))
    if schema is None or schema.with_role("text"):
        return Checksums(of_features, of_features)
    features = samples.array()
    number_positions = []
    category_columns = []
    for column, span in sorted(schema.spans(), key=lambda pair: (name_key(pair[0].name), pair[0].name)):
        if column.values:
            category_columns.append(_category_keys(features[:, span.start : span.stop], column.values))
        else:
            number_positions.append(span.start)
    written = []
    for numbers, *categories in zip(features[:, number_positions], *category_columns, strict=True):
        content = numbers.tobytes() + ascii(categories).encode()
        written.append(_checksum(hashlib.sha256(content).digest()))
    return Checksums(written, of_features)


def feature_checksum(row: NDArray[np.float32]) -> str:
    """Return the checksum that a sheet from before format 4 has for this row of features."""
    return _checksum(hashlib.sha256(repr(row.shape).encode() + row.tobytes()).digest())


def _category_keys(one_hot: NDArray[Any], categories: Sequence[str]) -> list[str]:
    """Return the key of each row's category, or an empty text where the value is missing."""
    keys = [*map(name_key, categories), ""]
    is_missing = np.isnan(one_hot[:, 0])
    return [keys[position] for position in np.where(is_missing, -1, one_hot.argmax(axis=1))]


def _checksum(digest: bytes) -> str:
    return f"x{digest[:6].hex()}"  # The letter keeps a spreadsheet from taking it for a number.
