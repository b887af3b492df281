"""Drawing the start of each text as a picture, for a contact sheet."""

import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

_WIDTH = 310  # The sizes are in pixels.
_FONT_SIZE = 10
_LINE_HEIGHT = 14
_CHARACTERS_IN_A_LINE = 50


def draw_texts(texts: Sequence[str], height: int) -> NDArray[np.uint8]:
    """Return an RGB picture of each text, with as many of its first lines as fit."""
    from matplotlib import get_data_path  # slow to import

    font = ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSansMono.ttf"), _FONT_SIZE)
    most_lines = max(height // _LINE_HEIGHT, 1)
    pictures = np.empty((len(texts), height, _WIDTH, 3), np.uint8)
    for position, text in enumerate(texts):
        picture = Image.new("RGB", (_WIDTH, height), "whitesmoke")
        start = " ".join(text[: 2 * most_lines * _CHARACTERS_IN_A_LINE].split())
        lines = textwrap.wrap(start, _CHARACTERS_IN_A_LINE, max_lines=most_lines, placeholder=" …")
        for number, line in enumerate(lines):
            ImageDraw.Draw(picture).text((4, 3 + number * _LINE_HEIGHT), line, "black", font)
        pictures[position] = np.asarray(picture)
    return pictures
