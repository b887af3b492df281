"""One picture with a few images of each class in each domain, where a wrong label or folder is plain to see."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mudabench.data.dataset import Dataset

THUMBNAIL_SIDE = 48

_EXAMPLES = 4
_MOST_CLASSES = 400
_CELL, _GAP, _NAMES, _HEADING = THUMBNAIL_SIDE + 2, 12, 170, 24
_BLOCK = _EXAMPLES * _CELL + _GAP


def draw_contact_sheet(dataset: Dataset) -> bytes:
    """A PNG with a row per class and a block of columns per domain. Unlabelled images belong to no row."""
    from matplotlib import get_data_path

    classes = dataset.classes[:_MOST_CLASSES]
    sheet = Image.new("RGB", (_NAMES + _BLOCK * len(dataset.domains), _HEADING + _CELL * len(classes)), "white")
    pen = ImageDraw.Draw(sheet)
    pen.font = ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 12)
    for row, name in enumerate(classes):
        pen.text((4, _HEADING + _CELL * row + 16), name[:22], "black")
    for column, domain in enumerate(dataset.domains):
        left, labels = _NAMES + _BLOCK * column, domain.train.labels
        remark = " (no labels)" if labels is None else ""
        pen.text((left, 4), domain.name[:18] + remark, "black")
        images = dataset.modality.pictures(domain.train.samples, THUMBNAIL_SIDE)
        rows = np.arange(len(images)) // _EXAMPLES if labels is None else labels
        for row in range(len(classes)):
            for place, index in enumerate(np.flatnonzero(rows == row)[:_EXAMPLES]):
                sheet.paste(Image.fromarray(images[index]), (left + _CELL * place, _HEADING + _CELL * row))
    sheet.save(content := io.BytesIO(), "PNG")
    return content.getvalue()
