"""Compressing what the page's scripts read. `unpack` in `assets/packed.js` undoes it."""

import base64
import gzip
import json
import re
from collections.abc import Mapping, Sequence

Texts = str | Sequence["Texts"] | Mapping[str, "Texts"]

_FIGURE = re.compile(r"[0-9]+\.[0-9]+")


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def pack(texts: Texts) -> str:
    """Figures are taken out of the texts, and stored in one run.

    A row reads alike under every rule but for its figures, and has the same figures in every format. So each frame
    is stored once, and gzip finds the figures again. That halves what gzip alone would leave.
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
