"""Looking through folders, past what operating systems and tools leave in them."""

import os
from collections.abc import Iterator
from pathlib import Path

from mudabench.data.images import IMAGE_SUFFIXES

_CLUTTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _CLUTTER


def is_image(path: Path) -> bool:
    return path.name.lower().endswith(IMAGE_SUFFIXES)


def children(folder: Path) -> tuple[list[Path], list[Path]]:
    """The subfolders and the files, each in order."""
    with os.scandir(folder) as scan:
        entries = sorted((entry.name, entry.is_dir()) for entry in scan if not is_clutter(entry.name))
    return [folder / name for name, inner in entries if inner], [folder / name for name, inner in entries if not inner]


def files_under(folder: Path, _above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Links are followed, except one that leads back to a folder above it."""
    if (real := folder.resolve()) not in _above:
        folders, files = children(folder)
        yield from files
        for inner in folders:
            yield from files_under(inner, _above | {real})


def images_under(folder: Path) -> Iterator[Path]:
    return filter(is_image, files_under(folder))


def image_folders(folder: Path) -> list[Path]:
    """The subfolders with an image somewhere in them."""
    return [inner for inner in children(folder)[0] if any(images_under(inner))]


def unwrapped(folder: Path) -> Path:
    """Go down through wrappers such as `images/`: lone subfolders that hold only further folders."""
    while len(inner := image_folders(folder)) == 1 and not any(map(is_image, children(folder)[1])):
        if not image_folders(inner[0]) or any(map(is_image, children(inner[0])[1])):
            break
        folder = inner[0]
    return folder
