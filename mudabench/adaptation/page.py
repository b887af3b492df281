"""The report of `adapt`: one page with no script, which needs no network."""

import base64
import io
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
from numpy.typing import NDArray
from PIL import Image

from mudabench.adaptation.answer import SURE, Adaptation
from mudabench.adaptation.sentences import closing_sentences, expected_range, percent
from mudabench.core.text import counted, printable

ImageAt = Callable[[int], NDArray[Any]]

_THUMBNAIL_SIDE = 128
_SAMPLES_SHOWN = 12
_CLASSES_SHOWN = 40


def adaptation_page(
    adaptation: Adaptation, notes: Sequence[str], image_at: ImageAt | None, texts: Sequence[str] = ()
) -> bytes:
    """Return the report as HTML.

    `notes` are sentences on the files and the data. `image_at` gives the target's image at a position, and is None if
    the samples are not images. `texts` has the target's samples, if they are texts.
    """
    here = Path(__file__).parent
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([here, here.parent / "report/formats/page/assets"]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(percent=percent, counted=counted, printable=printable)
    page = templates.get_template("adaptation.html").render(
        adaptation=adaptation,
        validation=adaptation.validation,
        expected=expected_range(adaptation.validation),
        sentences=closing_sentences(adaptation),
        notes=notes,
        thumbnail=None if image_at is None else partial(_thumbnail, image_at),
        texts=texts,
        sure=SURE,
        samples_shown=_SAMPLES_SHOWN,
        classes_shown=_CLASSES_SHOWN,
    )
    return page.encode(errors="backslashreplace")


def _thumbnail(image_at: ImageAt, position: int) -> str:
    """Return a small copy of one image, as a data URL."""
    image = Image.fromarray(image_at(position))
    kind = "jpeg" if image.width > _THUMBNAIL_SIDE // 2 else "png"  # JPEG's blocks would hide a tiny image
    image.thumbnail((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE))
    content = io.BytesIO()
    image.save(content, kind)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
