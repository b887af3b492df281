"""Decoding one image as a viewer shows it."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")
MOST_PIXELS = 80_000_000
MOST_FILE_BYTES = 256 * 2**20

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
_TOO_LARGE = f"it has more than {MOST_PIXELS // 10**6} megapixels, the limit; shrink it"


class BadImage(Exception):
    """Says why, in words that follow the file's name."""


def decode(content: bytes) -> Image.Image:
    """An upright RGB image, with white behind anything transparent."""
    if not content:
        raise BadImage("it is empty")
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as opened:
            if opened.width * opened.height > MOST_PIXELS:  # known from the header, before any decoding
                raise BadImage(_TOO_LARGE)
            return _as_rgb(ImageOps.exif_transpose(opened))
    except BadImage:
        raise
    except Image.DecompressionBombError as error:
        raise BadImage(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise BadImage("it is not an image, or its start is damaged") from error
    except Exception as error:  # Pillow's decoders have no error type in common
        raise BadImage(f"it is cut short or damaged ({error})") from error


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":  # Pillow's own conversion would clip these at 255
        values = np.asarray(image)
        image = Image.fromarray(float_pixels(values) if image.mode == "F" else _scaled(values, white=65535))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def float_pixels(values: NDArray[Any]) -> NDArray[np.uint8]:
    """From a scale of 0 to 255, or of 0 to 1, which resampling often overshoots a little."""
    return _scaled(values, white=1 if values.max() < 2 else 255)


def _scaled(values: NDArray[Any], white: int) -> NDArray[np.uint8]:
    scaled: NDArray[np.uint8] = np.rint(values * np.float32(255 / white)).clip(0, 255).astype(np.uint8)
    return scaled


def resized(image: Image.Image, side: int) -> NDArray[np.uint8]:
    """(side, side, 3). As in the papers, the aspect ratio is not kept."""
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR).convert("RGB"))
