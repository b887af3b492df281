"""A domain's rows, on the device if they fit and memory-mapped if not, and the view of them that a network gets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# On a CPU the page cache already holds a mapped file, so a private copy pays only when it is small.
_RESIDENT_BYTES_ON_HOST = 256 << 20
_RESIDENT_SHARE_OF_GPU = 0.3
_UPLOAD_ROWS = 512


def resident_limit(device: torch.device) -> int:
    """The most bytes of data that a run keeps on the device."""
    if device.type == "cuda":
        # What torch keeps from an earlier run looks taken to the driver, but is free for this one.
        kept = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(_RESIDENT_SHARE_OF_GPU * (torch.cuda.mem_get_info(device)[0] + kept))
    return _RESIDENT_BYTES_ON_HOST


def image_layout(device: torch.device) -> torch.memory_format:
    """Channels-last is quicker, but its backward pass is unreliable on MPS."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def upload(array: NDArray[Any], device: torch.device) -> Tensor:
    """Copy to the device without waiting for the work that is queued on it."""
    tensor = torch.from_numpy(array)
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


@dataclass(frozen=True)
class Part:
    """Some rows of an array."""

    array: NDArray[Any]
    rows: NDArray[np.int64]

    @property
    def nbytes(self) -> int:
        return len(self.rows) * self.array[:1].nbytes


class Pool:
    """The rows of several parts, numbered as one sequence."""

    def __init__(self, parts: Sequence[Part], device: torch.device, *, resident: bool) -> None:
        self.device = device
        self._parts = parts
        self._starts = np.cumsum([0, *(len(part.rows) for part in parts)])
        self.resident: Tensor | None = None
        if resident:
            first = self.fetch(np.arange(1))
            whole = first.new_empty((len(self), *first.shape[1:]))
            for start in range(0, len(self), _UPLOAD_ROWS):
                whole[start : start + _UPLOAD_ROWS] = self.fetch(np.arange(start, min(start + _UPLOAD_ROWS, len(self))))
            self.resident = whole

    def __len__(self) -> int:
        return int(self._starts[-1])

    def fetch(self, index: NDArray[np.int64]) -> Tensor:
        """Read rows from the host's arrays."""
        example = self._parts[0].array
        rows = np.empty((len(index), *example.shape[1:]), example.dtype)
        for part, start in zip(self._parts, self._starts, strict=False):
            inside = (index >= start) & (index < start + len(part.rows))
            rows[inside] = part.array[part.rows[index[inside] - start]]
        return upload(rows, self.device)

    def chunks(self, most: int, first: int | None = None) -> Iterator[Tensor]:
        """All rows in order, or the first ones, in chunks of nearly equal size, so that none has a single row."""
        rows = np.arange(len(self))[:first]
        for index in np.array_split(rows, -(-len(rows) // most)):
            yield self.fetch(index) if self.resident is None else self.resident[index[0] : index[-1] + 1]


class PixelView:
    """Turns uint8 images (n, side, side, 3) into normalised crops (n, 3, crop, crop)."""

    def __init__(self, crop: int, mean: Sequence[float], std: Sequence[float], device: torch.device) -> None:
        self.crop = crop
        self._pixels = torch.arange(crop, device=device)
        self._scale = torch.tensor([1 / (255 * spread) for spread in std], device=device)
        self._offset = torch.tensor([-centre / spread for centre, spread in zip(mean, std, strict=True)], device=device)

    def centred(self, images: Tensor) -> Tensor:
        return self.normalised(self.centre_crops(images))

    def augmented(self, images: Tensor, index: Tensor, moves: Tensor) -> Tensor:
        return self.normalised(self.moved_crops(images, index, moves))

    def centre_crops(self, images: Tensor) -> Tensor:
        start = (images.shape[1] - self.crop) // 2
        return images[:, start : start + self.crop, start : start + self.crop]

    def moved_crops(self, images: Tensor, index: Tensor, moves: Tensor) -> Tensor:
        """Select, crop and mirror in one gather. Each row of `moves` is one image's (top, left, mirrored)."""
        top, left, mirrored = moves[:, :, None].unbind(dim=1)
        rows = top + self._pixels
        columns = left + torch.where(mirrored == 1, self.crop - 1 - self._pixels, self._pixels)
        return images[index[:, None, None], rows[:, :, None], columns[:, None, :]]

    def normalised(self, crops: Tensor) -> Tensor:
        x = torch.addcmul(self._offset, crops.float(), self._scale).permute(0, 3, 1, 2)
        return x.contiguous(memory_format=image_layout(x.device))
