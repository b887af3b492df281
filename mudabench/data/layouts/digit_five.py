"""Reads the Digit-Five archive, in which each file has a layout of its own."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError
from mudabench.data.arrays.array_files import load_arrays
from mudabench.data.arrays.rows import ArrayPlace, array_split
from mudabench.data.layouts.found import Found, FoundDomain, FoundSplit, PartName, Reading

MARKER = "mnist_data.mat"
DRAWN: dict[PartName, int] = {"train": 25_000, "test": 9_000}

_Arrays = Mapping[str, NDArray[Any]]
_FileReader = Callable[[_Arrays, str], tuple[NDArray[Any], NDArray[Any]]]


def _like_svhn(arrays: _Arrays, _part: str) -> tuple[NDArray[Any], NDArray[Any]]:
    return arrays["x"].transpose(3, 0, 1, 2), arrays["y"] % 10  # 10 stands for the digit 0


def _usps(arrays: _Arrays, part: str) -> tuple[NDArray[Any], NDArray[Any]]:
    images, labels = arrays["dataset"][int(part == "test")]
    return images, labels % 10


_FILES: dict[str, dict[str, _FileReader]] = {
    "mnist": {MARKER: lambda arrays, part: (arrays[f"{part}_32"], arrays[f"label_{part}"])},
    "mnist_m": {"mnistm_with_label.mat": lambda arrays, part: (arrays[part], arrays[f"label_{part}"])},
    "svhn": {"svhn_{part}_32x32.mat": _like_svhn, "{part}_32x32.mat": _like_svhn},
    "syn": {
        "syn_number.mat": lambda arrays, part: (arrays[f"{part}_data"], arrays[f"{part}_label"] % 10),
        "synth_{part}_32x32.mat": _like_svhn,
    },
    "usps": {"usps_28x28.mat": _usps},
}


def read_digit_five(reading: Reading) -> Found:
    reading = replace(reading, settings=reading.settings.model_copy(update={"arrays": "images"}))
    domains = {name: _domain(reading, name) for name in _FILES}
    return Found(reading=reading, layout="the Digit-Five archive", domains=domains)


def _domain(reading: Reading, name: str) -> FoundDomain:
    """Read a domain's two parts, each from the first of its possible files that exists."""
    root = reading.root
    domain: FoundDomain = {}
    for part, most in DRAWN.items():
        layouts = {root / pattern.format(part=part): layout for pattern, layout in _FILES[name].items()}
        file = next(filter(Path.is_file, layouts), None)
        if file is None:
            raise MudabenchError(f"The Digit-Five archive in {root} lacks {' or '.join(f.name for f in layouts)}.")
        try:
            images, labels = layouts[file](load_arrays(file), part)
        except (KeyError, IndexError, ValueError, TypeError) as error:
            raise MudabenchError(f"{file} is not laid out as in the Digit-Five archive ({error!r}).") from error
        domain[part] = _draw(array_split(reading, ArrayPlace(file, name, part), images, labels), name, most)
    return domain


def _draw(split: FoundSplit, domain: str, most: int) -> FoundSplit:
    """Draw at most `most` samples, the same ones on every machine.

    Each domain draws other rows, because row i of MNIST-M is made from row i of MNIST.
    """
    rows = sorted(range(len(split.names)), key=lambda row: hashlib.sha256(f"{domain} {row}".encode()).digest())[:most]
    return replace(
        split,
        content=np.asarray(split.content)[rows],
        names=[split.names[row] for row in rows],
        labels=[split.labels[row] for row in rows],
    )
