"""Draws a few images of each class in each domain on one sheet, where a wrong label or folder is easy to see."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mudabench.data.dataset import Dataset

THUMBNAIL_SIDE = 48

_EXAMPLES = 4
_MOST_CLASSES = 400
# The sizes are in pixels.
_CELL = THUMBNAIL_SIDE + 2
_GAP = 12  # between two domains
_NAMES = 170  # the width of the class names
_HEADING = 24  # the height of the domain names
_BLOCK = _EXAMPLES * _CELL + _GAP


def draw_contact_sheet(dataset: Dataset) -> bytes:
    """Return a PNG with a row for each class and a block of columns for each domain.

    An unlabelled domain's images fill the rows in their own order, whatever each row's class is.
    """
    from matplotlib import get_data_path

    classes = dataset.classes[:_MOST_CLASSES]
    sheet = Image.new("RGB", (_NAMES + _BLOCK * len(dataset.domains), _HEADING + _CELL * len(classes)), "white")
    pen = ImageDraw.Draw(sheet)
    pen.font = ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 12)
    for row, name in enumerate(classes):
        pen.text((4, _HEADING + _CELL * row + 16), name[:22], "black")
    for column, domain in enumerate(dataset.domains):
        left = _NAMES + _BLOCK * column
        labels = domain.train.labels
        remark = " (no labels)" if labels is None else ""
        pen.text((left, 4), domain.name[:18] + remark, "black")
        images = dataset.modality.pictures(domain.train.samples, THUMBNAIL_SIDE)
        rows = np.arange(len(images)) // _EXAMPLES if labels is None else labels
        for row in range(len(classes)):
            for place, index in enumerate(np.flatnonzero(rows == row)[:_EXAMPLES]):
                sheet.paste(Image.fromarray(images[index]), (left + _CELL * place, _HEADING + _CELL * row))
    content = io.BytesIO()
    sheet.save(content, "PNG")
    return content.getvalue()
