"""Decodes one image as a viewer shows it."""

import hashlib
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, ImageSequence, TiffImagePlugin, UnidentifiedImageError

from mudabench.data.settings import PixelRange
from mudabench.modalities.images.levels import eight_bit, usual_white

MOST_PIXELS = 80_000_000
MOST_FILE_BYTES = 256 * 2**20

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF", "PPM")
_TOO_LARGE = f"it has more than {MOST_PIXELS // 10**6} megapixels, the limit; shrink it"
_PREVIEW = 1  # the bit of a TIFF page's NewSubfileType that marks a smaller copy of another page

# Pillow opens 16-bit WhiteIsZero only in little-endian order, and ImageJ writes the other.
TiffImagePlugin.OPEN_INFO.setdefault((TiffImagePlugin.MM, 0, (1,), 1, (16,), ()), ("I;16B", "I;16B"))


class BadImage(Exception):
    """An image that cannot be used. The message gives the reason, in words that can follow the file's name."""


class Facts(NamedTuple):
    """The size and the range of values of an image as it is stored."""

    width: float = 0
    height: float = 0
    low: float = 0
    high: float = 255
    white: float = 0  # the usual value of white at its bit depth; 0 for 8 bits, where white is always 255


def decode(content: bytes | Image.Image, scale: PixelRange | None = None) -> tuple[Image.Image, Facts]:
    """Return an upright RGB image, with white behind anything transparent, and its facts.

    `scale` gives black and white for an image of more than 8 bits.
    """
    with _opened(content) as opened:
        image, deep = _upright(opened)
        facts = _facts(image, deep)
        if deep is not None and (scale or deep.ndim == 2):  # Pillow's own conversion would clip these at 255
            image = Image.fromarray(eight_bit(deep, scale or (0, usual_white(deep))))
        if _is_negative(opened):
            image = ImageOps.invert(image)
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image.convert("RGB"), facts


def examine(content: bytes) -> Facts:
    """Return an image's facts. The whole image is decoded, so that any damage shows."""
    with _opened(content) as opened:
        return _facts(*_upright(opened))


def image_digest(content: bytes) -> bytes:
    """Return the hash of an image file's bytes.

    Earlier versions misread two kinds of TIFF. Those get another hash, so that what was stored for them is not reused.
    """
    digest = hashlib.sha256(content)
    if content.startswith(tuple(TiffImagePlugin.PREFIXES)):
        try:
            with _opened(content) as opened:
                if _is_negative(opened):
                    digest.update(b"white is zero")
        except BadImage:
            digest.update(b"refused")
    return digest.digest()


def read_file(file: Path | bytes) -> bytes:
    """Return the bytes of an image file, given its path or its content, unless it is too large."""
    try:
        size = len(file) if isinstance(file, bytes) else file.stat().st_size
        if size > MOST_FILE_BYTES:
            raise BadImage(f"it is larger than {MOST_FILE_BYTES // 2**20} MB, the limit; shrink it")
        return file if isinstance(file, bytes) else file.read_bytes()
    except OSError as error:
        raise BadImage(f"it cannot be opened ({error.strerror})") from error


def _facts(image: Image.Image, deep: NDArray[Any] | None) -> Facts:
    """Return an image's facts. `deep` has its values if it has more than 8 bits."""
    if deep is None:
        return Facts(*image.size)
    if not np.isfinite(deep).all():
        raise BadImage("it holds NaN or infinity; fill those pixels")
    return Facts(*image.size, float(deep.min()), float(deep.max()), usual_white(deep))


@contextmanager
def _opened(content: bytes | Image.Image) -> Iterator[Image.Image]:
    """Open an image, and turn any failure to decode it into `BadImage`. An image that the caller opened stays open."""
    if content == b"":
        raise BadImage("it is empty")
    try:
        with (
            Image.open(io.BytesIO(content), formats=_FORMATS) if isinstance(content, bytes) else nullcontext(content)
        ) as opened:
            if opened.width * opened.height > MOST_PIXELS:  # known from the header, before any decoding
                raise BadImage(_TOO_LARGE)
            if isinstance(content, bytes) and opened.format == "TIFF":
                _refuse_later_pages(opened)
            yield opened
    except BadImage:
        raise
    except Image.DecompressionBombError as error:
        raise BadImage(_TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise BadImage("it is not an image, or its start is damaged") from error
    except Exception as error:  # Pillow's decoders have no error type in common
        raise BadImage(f"it is cut short or damaged ({error})") from error


def _refuse_later_pages(tiff: Image.Image) -> None:
    """Refuse a TIFF of several pages, unless the later ones are only previews."""
    kinds = [page.getexif().get(ExifTags.Base.NewSubfileType, 0) for page in ImageSequence.Iterator(tiff)]
    if not all(kind & _PREVIEW for kind in kinds[1:]):
        raise BadImage(f"it has {len(kinds):,} pages, and a sample is one; save each that you want as its own file")
    tiff.seek(0)


def _is_negative(opened: Image.Image) -> bool:
    """Return whether this is a TIFF marked WhiteIsZero with more than 8 bits, which Pillow does not invert itself."""
    if not isinstance(opened, TiffImagePlugin.TiffImageFile) or not opened.mode.startswith(("I", "F")):
        return False
    return bool(opened.tag_v2.get(ExifTags.Base.PhotometricInterpretation) == 0)


def _upright(opened: Image.Image) -> tuple[Image.Image, NDArray[Any] | None]:
    """Return the image turned as its EXIF data says, and its values if it has more than 8 bits."""
    deep_colour = any(re.search(r";16[BLN]", str(tile[3])) for tile in getattr(opened, "tile", ()))
    image = ImageOps.exif_transpose(opened)
    if image.mode.startswith("I") or image.mode == "F":
        return image, np.asarray(image)
    # Of 16-bit colour, Pillow keeps only the high byte.
    return image, np.asarray(image.convert("RGB"), np.uint16) * 256 if deep_colour else None


def resized(image: Image.Image, side: int) -> NDArray[np.uint8]:
    """Return an image as an array of the shape (side, side, 3). As in the papers, the aspect ratio is not kept."""
    return np.asarray(image.resize((side, side), Image.Resampling.BILINEAR).convert("RGB"))
