"""The backbone `words`, which knows a text by hashes of its words and of their pairs. It needs no download."""

import re
import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from mudabench.data.tables.cells import UNSPACED_LETTERS
from mudabench.modalities.text.tokens import Tokens, trimmed
from mudabench.nn.backbone import Backbone, Features
from mudabench.nn.heads import dense_block, expect_small_inputs

# Stored runs and saved models depend on these numbers and on the hashes below.
VOCABULARY = 2**15  # Token numbers lie below this.
FEATURES = 2048
ROW_LENGTH = 256
_PAIR_FACTOR = 7919  # A prime, small enough that a pair's number fits 32 bits.
_EMBEDDING_WIDTH = 64
_NETWORK_WIDTH = 256

# To `re`, an accent or a vowel sign is no part of a word, though Hindi and Tamil write most vowels so.
_SIGNS = "".join(sign for sign in map(chr, range(0x300, 0xE00)) if unicodedata.category(sign).startswith("M"))
_WORD = re.compile(rf"(?:[^\W{UNSPACED_LETTERS}]|[{_SIGNS}])+|\S")
_Numbers = TypeVar("_Numbers", Tensor, NDArray[np.int32])


def word_tokens(texts: Iterable[str], most: int | None) -> Tokens:
    """Number the words of each text, up to `most`. Each mark, and each letter of an unspaced script, is a word too."""
    numbers = []
    cut_at = []
    for text in texts:
        words = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
        kept = words[:most]
        numbers.append(np.array([1 + zlib.crc32(word.encode()) % (VOCABULARY - 1) for word in kept], np.int32))
        cut_at.append(len(kept) if len(kept) < len(words) else 0)
    return Tokens(numbers, np.array(cut_at, np.int32))


def word_counts(numbers: Sequence[NDArray[np.int32]]) -> NDArray[np.float32]:
    """Return log(1 + count) of each text's hashed words and pairs, scaled to a length of 1."""
    counts = np.empty((len(numbers), FEATURES), np.float32)
    for row, words in zip(counts, numbers, strict=True):
        row[:] = np.bincount(np.concatenate([words, _pairs(words)]) % FEATURES, minlength=FEATURES)
    np.log1p(counts, out=counts)
    counts /= np.linalg.norm(counts, axis=1, keepdims=True).clip(min=1e-12)
    return counts


def _pairs(words: _Numbers) -> _Numbers:
    """Return a token number for each two neighbouring words, or 0 where one of them is padding."""
    first = words[..., :-1]
    second = words[..., 1:]
    pairs: _Numbers = (1 + (first * _PAIR_FACTOR + second) % (VOCABULARY - 1)) * ((first > 0) & (second > 0))
    return pairs


class WordNetwork(Backbone):
    """The sum of learnt vectors for a text's words and pairs, followed by a dense layer. It trains from scratch."""

    pretrained = False

    def __init__(self) -> None:
        super().__init__()
        self.vectors = nn.Embedding(VOCABULARY, _EMBEDDING_WIDTH, padding_idx=0)
        self.vectors.weight.data *= 0.01  # A word that no source has then adds next to nothing.
        self.dense = dense_block(_EMBEDDING_WIDTH, _NETWORK_WIDTH)
        expect_small_inputs(self)
        self.width = _NETWORK_WIDTH
        self.channels = _NETWORK_WIDTH
        self.spatial = False

    def forward(self, x: Tensor) -> Features:
        words = trimmed(x)
        total = self.vectors(words).sum(dim=1) + self.vectors(_pairs(words)).sum(dim=1)
        lengths = (words > 0).sum(dim=1, keepdim=True).clamp(min=1)
        return Features.of(self.dense(total / lengths.sqrt()))
