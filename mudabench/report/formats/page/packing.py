"""The compression of what the page's scripts read. `unpack` in `assets/packed.js` undoes it."""

import base64
import gzip
import json
import re
from collections.abc import Mapping, Sequence

Texts = str | Sequence["Texts"] | Mapping[str, "Texts"]

_FIGURE = re.compile(r"[0-9]+\.[0-9]+")


def compact(value: object) -> str:
    """Return the value as JSON without spaces."""
    return json.dumps(value, separators=(",", ":"))


def pack(texts: Texts) -> str:
    """Compress nested texts into a `data:` URL.

    A row's text differs between selection rules only in its numbers, and has the same numbers in every format. So the
    numbers are taken out and stored together, where gzip finds the repeats. What is left of a text is a template, and
    each template is stored once. That halves the size that gzip alone would give.
    """
    frames: dict[str, int] = {}
    figures: list[str] = []

    def numbered(part: Texts) -> object:
        if isinstance(part, str):
            figures.extend(_FIGURE.findall(part))
            return frames.setdefault(_FIGURE.sub("0.0", part), len(frames))
        if isinstance(part, Mapping):  # as pairs, since JavaScript would put a key such as "2" first
            return {"pairs": [[key, numbered(value)] for key, value in part.items()]}
        return list(map(numbered, part))

    structure = numbered(texts)
    content = compact([list(frames), structure, " ".join(figures)]).encode()
    return f"data:application/gzip;base64,{base64.b64encode(gzip.compress(content, mtime=0)).decode()}"
