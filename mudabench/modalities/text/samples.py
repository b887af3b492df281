"""Checking texts, and putting them in the order of their content. They are held in an array of Python strings."""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError
from mudabench.data.arrays.rows import ArrayPlace
from mudabench.data.dataset import Samples
from mudabench.data.layouts.found import FoundSplit
from mudabench.data.samples import ArrayRows, Ordered, content_order

MOST_CHARACTERS = 100_000

_LINE_BREAK = re.compile(r"\r\n?")
_FILE_NAME = re.compile(
    r"(?i)(\S*|[^\n]*[/\\]\S*)\.(jpe?g|png|bmp|tiff?|webp|wav|np[yz]|csv|tsv|txt|jsonl|xlsx|parquet)"
)


def checked_texts(origin: ArrayPlace, given: NDArray[Any]) -> NDArray[np.object_]:
    """Return the texts as every format would give them, or refuse one that is empty, damaged or too long."""
    texts = np.empty(len(given), object)
    for row, cell in enumerate(given):
        is_missing = pd.isna(cell) is True
        if not (is_missing or isinstance(cell, str)):
            raise MudabenchError(f"{origin}: {origin.sample(row)} is of type {type(cell).__name__}, and not a string.")
        if is_missing or not cell.strip():
            raise MudabenchError(f"{origin}: {origin.sample(row)} has an empty text. Fill it in, or remove the sample.")
        if "\0" in cell:
            raise MudabenchError(
                f"{origin}: {origin.sample(row)} has a NUL character, as a damaged file has. Remove that character."
            )
        if len(cell) > MOST_CHARACTERS:
            raise MudabenchError(
                f"{origin}: {origin.sample(row)} has {len(cell):,} characters, and the limit for a text is "
                f"{MOST_CHARACTERS:,}. Shorten it, or divide it into several samples."
            )
        # Half an emoji, as a text that was cut short may end with, cannot be written as UTF-8.
        texts[row] = _LINE_BREAK.sub("\n", cell.strip()).encode(errors="replace").decode()
    return texts


def texts_of(samples: Samples) -> list[str]:
    return list(np.asarray(samples.array()))


def looks_like_a_file(text: str) -> bool:
    """Return whether a text is nothing but the name of a file that may hold samples."""
    return len(text) < 500 and "://" not in text and bool(_FILE_NAME.fullmatch(text))


def order_texts(split: FoundSplit, ties: Sequence[int]) -> Ordered:
    """Hash a split's texts, and put them in the order of their hashes."""
    texts = np.asarray(split.content)
    digests = {position: hashlib.sha256(text.encode()).digest() for position, text in enumerate(texts)}
    order = content_order(digests, ties, split.names)
    samples = ArrayRows(
        names=[split.names[i] for i in order],
        digests=[digests[i] for i in order],
        rows=texts[order],
        ids=[split.ids[i] for i in order] if split.ids else [],
    )
    return Ordered(samples, order, bad_files={}, shapes={()}, extremes=split.extremes)
