"""One picture with a few images of each class in each domain, where a wrong label or folder is plain to see."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mudabench.data.dataset import Dataset
from mudabench.files import atomic_path

THUMBNAIL_SIDE = 48

_EXAMPLES = 4
_MOST_CLASSES = 400
_CELL, _GAP, _NAMES, _HEADING = THUMBNAIL_SIDE + 2, 12, 170, 24


def draw_contact_sheet(dataset: Dataset, output: Path) -> None:
    """A row per class and a block of columns per domain. An unlabelled domain's images belong to no row."""
    from matplotlib import get_data_path

    classes, block = dataset.classes[:_MOST_CLASSES], _EXAMPLES * _CELL + _GAP
    sheet = Image.new("RGB", (_NAMES + block * len(dataset.domains), _HEADING + _CELL * len(classes)), "white")
    pen = ImageDraw.Draw(sheet)
    pen.font = ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 12)
    for row, name in enumerate(classes):
        pen.text((4, _HEADING + _CELL * row + 16), name[:22], "black")
    for column, domain in enumerate(dataset.domains):
        left, labels = _NAMES + block * column, domain.train.labels
        pen.text((left, 4), domain.name[:18] + " (no labels)" * (labels is None), "black")
        images = domain.train.samples.array(THUMBNAIL_SIDE)
        rows = np.arange(len(images)) // _EXAMPLES if labels is None else labels
        for row in range(len(classes)):
            for place, index in enumerate(np.flatnonzero(rows == row)[:_EXAMPLES]):
                sheet.paste(Image.fromarray(images[index]), (left + _CELL * place, _HEADING + _CELL * row))
    with atomic_path(output) as scratch:
        sheet.save(scratch, "PNG")
