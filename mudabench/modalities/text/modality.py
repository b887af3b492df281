"""The record of text: how texts are read, checked and shown, and their default backbone and recipes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mudabench.core.errors import MudabenchError
from mudabench.data.arrays.rows import ArrayContent, ArrayPlace
from mudabench.data.dataset import Samples
from mudabench.data.layouts.found import FoundSplit, Reading
from mudabench.data.samples import Ordered
from mudabench.data.settings import SETTINGS_FILE
from mudabench.modalities.modality import Modality
from mudabench.modalities.text.leaks import copied_texts
from mudabench.modalities.text.samples import checked_texts, looks_like_a_file, order_texts

if TYPE_CHECKING:
    from mudabench.modalities.inputs import Inputs


@dataclass(frozen=True)
class TextModality(Modality):
    """Sentences or short documents. An array of them has one axis, so a sample's shape is empty."""

    name = "text"
    noun = "texts"
    has_columns = True
    equal_by_chance = True
    range_name = "lengths"

    def takes_shape(self, shape: tuple[int, ...]) -> bool:
        return not shape

    def read_array(self, reading: Reading, origin: ArrayPlace, x: Any, label_column: int | None) -> ArrayContent:
        if x.ndim != 1:
            raise MudabenchError(f'{origin} holds numbers, but {SETTINGS_FILE} has arrays = "text". Remove that line.')
        texts = checked_texts(origin, x)
        if all(map(looks_like_a_file, texts)):
            raise MudabenchError(
                f"{origin} holds names of files, such as {texts[0]}, and not texts. Give what the files hold, or the "
                "folder that they are in."
            )
        lengths = list(map(len, texts))
        return ArrayContent(texts, np.array([lengths, lengths], float))

    def order(self, domain: str, split: FoundSplit, labels: Sequence[int], reading: Reading) -> Ordered:
        return order_texts(split, labels)

    def copied_digests(self, first: Samples, second: Samples) -> frozenset[bytes]:
        return copied_texts(first, second)

    def describe_sample(self, shape: tuple[int, ...]) -> str:
        return self.name

    def describe_shapes(self, shapes: Collection[tuple[int, ...]]) -> str:
        return self.name

    def describe_scale(self, splits: Sequence[FoundSplit]) -> str:
        return " characters"

    def default_backbone(self, dataset: str, *, trains_backbone: bool) -> str:
        return "all-MiniLM-L6-v2"

    def inputs_class(self, *, trains_backbone: bool) -> "type[Inputs]":
        raise MudabenchError("Texts can be read and checked, but they have no backbone.")
