"""Strong augmentation, with the operations and ranges of FixMatch's RandAugment. None of them mirrors an image."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d, grid_sample
from torchvision.transforms.v2 import functional

from mudabench.modalities.pools import upload

_ROUNDS = 2
_CHANCE = 0.6  # The chance that a round changes an image.
_CUTOUT_SHARE = 1 / 14  # The grey square's share of the side, which is 16 pixels of 224.
_GREY = 127
_BLUR = (np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13).astype(np.float32)


# The next three functions give the same bytes as torchvision's. Those are not used, since they build tensors on the
# device, which waits for a GPU.
def _affine(x: Tensor, across: Sequence[float] = (1, 0, 0), down: Sequence[float] = (0, 1, 0)) -> Tensor:
    """Return the images under an affine map.

    The pixel at (u, v) from the centre is taken from (across · (u, v, 1), down · (u, v, 1)), or else is black.
    """
    side = x.shape[-1]
    matrix = upload(np.array([[across, down]], np.float32) / np.float32(side / 2), x.device)
    offsets = torch.linspace((1 - side) / 2, (side - 1) / 2, side, device=x.device)
    u, v = torch.meshgrid(offsets, offsets, indexing="xy")
    grid = torch.stack([u, v, torch.ones_like(u)], dim=-1).view(1, -1, 3).bmm(matrix.mT).view(1, side, side, 2)
    return grid_sample(x.float(), grid.expand(len(x), -1, -1, -1), align_corners=False).round().to(x.dtype)


def _sharpen(x: Tensor, factor: float) -> Tensor:
    """Blend with a blurred copy, except at the border."""
    if x.shape[-1] < len(_BLUR):
        return x
    blended = x.float()
    blurred = conv2d(blended, upload(_BLUR, x.device).expand(3, 1, -1, -1), groups=3).round()
    inner = blended[..., 1:-1, 1:-1]
    inner.add_(blurred - inner, alpha=1 - factor)
    return blended.clamp(0, 255).to(x.dtype)


def _autocontrast(x: Tensor) -> Tensor:
    """Stretch each channel of each image to run from 0 to 255."""
    low = x.amin(dim=(2, 3), keepdim=True).float()
    high = x.amax(dim=(2, 3), keepdim=True).float()
    stretched = (x - low) / ((high - low) * (1 / 255))
    return torch.where(high > low, stretched.clamp(0, 255), x).to(x.dtype)


def _rotate(x: Tensor, degrees: float) -> Tensor:
    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    return _affine(x, across=(cos, sin, 0), down=(-sin, cos, 0))


# Each takes uint8 images (n, 3, side, side), and a strength from −1 to 1.
OPERATIONS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "identity": lambda x, _: x,
    "autocontrast": lambda x, _: _autocontrast(x),
    "equalize": lambda x, _: functional.equalize(x),
    "invert": lambda x, _: functional.invert(x),
    "brightness": lambda x, strength: functional.adjust_brightness(x, 1 + 0.9 * strength),
    "colour": lambda x, strength: functional.adjust_saturation(x, 1 + 0.9 * strength),
    "contrast": lambda x, strength: functional.adjust_contrast(x, 1 + 0.9 * strength),
    "sharpness": lambda x, strength: _sharpen(x, 1 + 0.9 * strength),
    "posterize": lambda x, strength: functional.posterize(x, round(6 + 2 * strength)),
    "solarize": lambda x, strength: functional.solarize(x, 127.5 * (1 + strength)),
    "rotate": lambda x, strength: _rotate(x, 30 * strength),
    "shear x": lambda x, strength: _affine(x, across=(1, 0.3 * strength, 0)),
    "shear y": lambda x, strength: _affine(x, down=(0.3 * strength, 1, 0)),
    "translate x": lambda x, strength: _affine(x, across=(1, 0, -0.3 * strength * x.shape[-1])),
    "translate y": lambda x, strength: _affine(x, down=(0, 1, -0.3 * strength * x.shape[-1])),
}


def distort(images: Tensor, random: np.random.Generator) -> Tensor:
    """Apply two rounds of random operations to uint8 images (n, side, side, 3).

    Each image draws its own operations. Those that drew the same one share its strength, and so take one call.
    """
    x = images.permute(0, 3, 1, 2).clone(memory_format=torch.contiguous_format)
    for _ in range(_ROUNDS):
        is_changed = random.random(len(x)) < _CHANCE
        drawn = np.where(is_changed, random.integers(len(OPERATIONS), size=len(x)), 0)
        groups = upload(drawn.argsort(kind="stable"), x.device).split(np.bincount(drawn).tolist())
        for operation, group in zip(OPERATIONS.values(), groups, strict=False):
            if len(group):
                x[group] = operation(x[group], random.uniform(-1, 1))
    return x.permute(0, 2, 3, 1).contiguous()


def cut_out(images: Tensor, random: np.random.Generator) -> Tensor:
    """Grey one small square in each of the images (n, side, side, 3)."""
    side = images.shape[1]
    size = max(1, round(side * _CUTOUT_SHARE))
    offsets = np.arange(side) - random.integers(side - size + 1, size=(2, len(images), 1))
    rows, columns = upload((offsets >= 0) & (offsets < size), images.device)
    return images.masked_fill(rows[:, :, None, None] & columns[:, None, :, None], _GREY)
