"""Strong augmentation, with the operations and ranges of FixMatch's RandAugment. None of them mirrors an image."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional

from mudabench.inputs.pools import upload

_ROUNDS = 2
_CHANCE = 0.6  # that a round changes an image
_CUTOUT_SHARE = 1 / 14  # of the side: 16 pixels of 224
_GREY = 127


def _affine(
    x: Tensor, angle: float = 0, right: float = 0, down: float = 0, shear: tuple[float, float] = (0, 0)
) -> Tensor:
    shift, degrees = [right * x.shape[-1], down * x.shape[-2]], np.degrees(np.arctan(shear)).tolist()
    moved: Tensor = functional.affine(x, angle, shift, 1, degrees, InterpolationMode.BILINEAR)
    return moved


# Each takes uint8 images (n, 3, side, side), and a strength from −1 to 1.
OPERATIONS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "identity": lambda x, _: x,
    "autocontrast": lambda x, _: functional.autocontrast(x),
    "equalize": lambda x, _: functional.equalize(x),
    "invert": lambda x, _: functional.invert(x),
    "brightness": lambda x, strength: functional.adjust_brightness(x, 1 + 0.9 * strength),
    "colour": lambda x, strength: functional.adjust_saturation(x, 1 + 0.9 * strength),
    "contrast": lambda x, strength: functional.adjust_contrast(x, 1 + 0.9 * strength),
    "sharpness": lambda x, strength: functional.adjust_sharpness(x, 1 + 0.9 * strength),
    "posterize": lambda x, strength: functional.posterize(x, round(6 + 2 * strength)),
    "solarize": lambda x, strength: functional.solarize(x, 127.5 * (1 + strength)),
    "rotate": lambda x, strength: _affine(x, angle=30 * strength),
    "shear x": lambda x, strength: _affine(x, shear=(0.3 * strength, 0)),
    "shear y": lambda x, strength: _affine(x, shear=(0, 0.3 * strength)),
    "translate x": lambda x, strength: _affine(x, right=0.3 * strength),
    "translate y": lambda x, strength: _affine(x, down=0.3 * strength),
}


def distort(images: Tensor, random: np.random.Generator) -> Tensor:
    """Two rounds of random operations on uint8 images (n, side, side, 3).

    Each image draws its own operations. Those that drew the same one share its strength, and so take one call.
    """
    x = images.permute(0, 3, 1, 2).clone(memory_format=torch.contiguous_format)
    for _ in range(_ROUNDS):
        drawn = np.where(random.random(len(x)) < _CHANCE, random.integers(len(OPERATIONS), size=len(x)), 0)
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
