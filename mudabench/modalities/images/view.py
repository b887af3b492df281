"""The crops and flips of images that a network is shown."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mudabench.modalities.pools import image_layout, upload
from mudabench.modalities.views import View


class PixelView(View):
    """A view that turns uint8 images (n, side, side, 3) into normalised crops (n, 3, crop, crop)."""

    def __init__(
        self, crop: int, mean: Sequence[float], std: Sequence[float], device: torch.device, margin: int | None = None
    ) -> None:
        """`margin` is how far a random crop can move, or None for no augmentation."""
        self.crop = crop
        self.augments = margin is not None
        self._margin = margin or 0
        self._device = device
        self._pixels = torch.arange(crop, device=device)
        self._scale = torch.tensor([1 / (255 * spread) for spread in std], device=device)
        self._offset = torch.tensor([-centre / spread for centre, spread in zip(mean, std, strict=True)], device=device)

    def plain(self, rows: Tensor) -> Tensor:
        return self._normalised(self._centre_crops(rows))

    def draw_augmentations(self, random: np.random.Generator, shape: tuple[int, ...]) -> Tensor:
        """Draw (top, left, mirrored) for each image."""
        places = self._margin + 1
        return upload(random.integers([places, places, 2], size=(*shape, 3)), self._device)

    def augmented(self, rows: Tensor, index: Tensor, drawn: Tensor) -> Tensor:
        return self._normalised(self._moved_crops(rows, index, drawn))

    def strong(self, rows: Tensor, index: Tensor, random: np.random.Generator) -> Tensor:
        """Return the images distorted. If the recipe augments, they also get a new crop, a flip and a grey square."""
        from mudabench.modalities.images.strong import cut_out, distort  # torchvision is slow to import.

        if not self.augments:
            crops = self._centre_crops(rows.index_select(0, index))
            return self._normalised(distort(crops, random))
        crops = self._moved_crops(rows, index, self.draw_augmentations(random, (len(index),)))
        return self._normalised(cut_out(distort(crops, random), random))

    def laid_out(self, x: Tensor) -> Tensor:
        return x.contiguous(memory_format=image_layout(x.device))

    def _centre_crops(self, images: Tensor) -> Tensor:
        start = (images.shape[1] - self.crop) // 2
        return images[:, start : start + self.crop, start : start + self.crop]

    def _moved_crops(self, images: Tensor, index: Tensor, drawn: Tensor) -> Tensor:
        """Select, crop and mirror in one gather. Each row of `drawn` is one image's (top, left, mirrored)."""
        top, left, mirrored = drawn[:, :, None].unbind(dim=1)
        rows = top + self._pixels
        columns = left + torch.where(mirrored == 1, self.crop - 1 - self._pixels, self._pixels)
        return images[index[:, None, None], rows[:, :, None], columns[:, None, :]]

    def _normalised(self, crops: Tensor) -> Tensor:
        x = torch.addcmul(self._offset, crops.float(), self._scale)
        return self.laid_out(x.permute(0, 3, 1, 2))
