"""A domain's rows, which are kept on the device if they fit and are read from a memory map if they do not."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# On a CPU the page cache already holds a mapped file, so a private copy pays only when it is small.
_RESIDENT_BYTES_ON_HOST = 256 << 20
_RESIDENT_SHARE_OF_GPU = 0.3
_UPLOAD_ROWS = 512


def resident_limit(device: torch.device) -> int:
    """Return the most bytes of data that a run keeps on the device."""
    if device.type == "cuda":
        # What torch keeps from an earlier run looks taken to the driver, but is free for this one.
        kept = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free, _ = torch.cuda.mem_get_info(device)
        return int(_RESIDENT_SHARE_OF_GPU * (free + kept))
    return _RESIDENT_BYTES_ON_HOST


def image_layout(device: torch.device) -> torch.memory_format:
    """Return the memory layout for images. Channels-last is quicker, but its backward pass is unreliable on MPS."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def upload(array: NDArray[Any], device: torch.device) -> Tensor:
    """Copy an array to the device without waiting for the work that is queued on it."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


class RowSource(Protocol):
    """An array, or anything else that gives dense rows when it is indexed, as sparse features do."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, rows: Any, /) -> NDArray[Any]: ...


@dataclass(frozen=True)
class Part:
    """Some rows of an array."""

    array: RowSource
    rows: NDArray[np.int64]

    @property
    def nbytes(self) -> int:
        return len(self.rows) * self.array[:1].nbytes


class Pool:
    """The rows of several parts, numbered as one sequence. A resident pool holds a copy of them on the device."""

    def __init__(self, parts: Sequence[Part], device: torch.device, *, resident: bool) -> None:
        self.device = device
        self._parts = parts
        self.part_sizes = tuple(len(part.rows) for part in parts)
        self._starts = np.cumsum([0, *self.part_sizes])
        self.resident: Tensor | None = self._upload_all() if resident else None

    def __len__(self) -> int:
        return int(self._starts[-1])

    def fetch(self, index: NDArray[np.int64]) -> Tensor:
        """Read these rows from the host's arrays, and return them on the device."""
        example = self._parts[0].array
        rows = np.empty((len(index), *example.shape[1:]), example.dtype)
        for part, start in zip(self._parts, self._starts, strict=False):
            inside = (index >= start) & (index < start + len(part.rows))
            rows[inside] = part.array[part.rows[index[inside] - start]]
        return upload(rows, self.device)

    def chunks(self, most: int, first: int | None = None) -> Iterator[Tensor]:
        """Yield all rows in order, or only the `first` ones, in chunks of at most `most`.

        The chunks are of nearly equal size, so that none has a single row.
        """
        rows = np.arange(len(self))[:first]
        for index in np.array_split(rows, math.ceil(len(rows) / most)):
            yield self.fetch(index) if self.resident is None else self.resident[index[0] : index[-1] + 1]

    def _upload_all(self) -> Tensor:
        first = self.fetch(np.arange(1))
        whole = first.new_empty((len(self), *first.shape[1:]))
        for start in range(0, len(self), _UPLOAD_ROWS):
            end = min(start + _UPLOAD_ROWS, len(self))
            whole[start:end] = self.fetch(np.arange(start, end))
        return whole
