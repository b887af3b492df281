"""Draws a few samples of each class in each domain on one sheet, where a wrong label or folder is easy to see."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mudabench.data.dataset import Dataset
from mudabench.data.samples import Subset

THUMBNAIL_SIDE = 48

_MOST_EXAMPLES = 4
_MOST_CLASSES = 400
# The sizes are in pixels.
_MARGIN = 2  # between two pictures
_ROW = THUMBNAIL_SIDE + _MARGIN
_WIDEST_EXAMPLES = 320  # of one class and domain together
_GAP = 12  # between two domains
_NAMES = 170  # the width of the class names
_HEADING = 24  # the height of the domain names


def draw_contact_sheet(dataset: Dataset) -> bytes:
    """Return a PNG with a row for each class and a block of columns for each domain.

    An unlabelled domain's samples fill the rows in their own order, whatever each row's class is.
    """
    from matplotlib import get_data_path

    classes = dataset.classes[:_MOST_CLASSES]
    first = Subset(dataset.domains[0].train.samples, np.arange(1))
    cell = dataset.modality.pictures(first, THUMBNAIL_SIDE).shape[2] + _MARGIN
    examples = min(max(_WIDEST_EXAMPLES // cell, 1), _MOST_EXAMPLES)
    block = examples * cell + _GAP
    sheet = Image.new("RGB", (_NAMES + block * len(dataset.domains), _HEADING + _ROW * len(classes)), "white")
    pen = ImageDraw.Draw(sheet)
    pen.font = ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 12)
    for row, name in enumerate(classes):
        pen.text((4, _HEADING + _ROW * row + 16), name[:22], "black")
    for column, domain in enumerate(dataset.domains):
        left = _NAMES + block * column
        samples = domain.train.samples
        labels = domain.train.labels
        remark = " (no labels)" if labels is None else ""
        pen.text((left, 4), domain.name[:18] + remark, "black")
        rows = np.arange(len(samples)) // examples if labels is None else labels
        shown = [np.flatnonzero(rows == row)[:examples] for row in range(len(classes))]
        pictures = iter(dataset.modality.pictures(Subset(samples, np.concatenate(shown)), THUMBNAIL_SIDE))
        for row, of_class in enumerate(shown):
            for place in range(len(of_class)):
                sheet.paste(Image.fromarray(next(pictures)), (left + cell * place, _HEADING + _ROW * row))
    content = io.BytesIO()
    sheet.save(content, "PNG")
    return content.getvalue()
