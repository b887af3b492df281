"""Walks folders, skipping links that loop and the files that operating systems and tools leave behind."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")

_CLUTTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "thumbs.db", "desktop.ini"}


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _CLUTTER


def is_image(path: Path) -> bool:
    return path.name.lower().endswith(IMAGE_SUFFIXES)


def _scan(folder: Path) -> tuple[list[Path], list[str], list[Path]]:
    """Return a folder's subfolders, the names of its files, and all its links, each sorted by name."""
    with os.scandir(folder) as scan:
        entries = sorted((entry for entry in scan if not is_clutter(entry.name)), key=lambda entry: entry.name)
    folders = []
    files = []
    for entry in entries:
        # For links that lead to each other, Path.is_dir answers False, while the entry's own is_dir would raise.
        is_folder = Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()
        if not is_folder:
            files.append(entry.name)
        elif not (entry.is_symlink() and _loops(folder / entry.name)):
            folders.append(folder / entry.name)
    return folders, files, [folder / entry.name for entry in entries if entry.is_symlink()]


def _loops(link: Path) -> bool:
    """Return whether a link leads to a folder that contains it."""
    target = link.resolve()
    return any(above.resolve().is_relative_to(target) for above in link.parents)


def children(folder: Path) -> tuple[list[Path], list[Path]]:
    """Return the subfolders and the files, each sorted. Links are followed, except those that lead back up."""
    folders, files, _ = _scan(folder)
    return folders, [folder / name for name in files]


def files_under(folder: Path, suffixes: str | tuple[str, ...] = "") -> Iterator[Path]:
    """Yield the files at any depth whose names, in lower case, end in one of the suffixes."""
    folders, files, _ = _scan(folder)
    yield from (folder / name for name in files if name.lower().endswith(suffixes))
    for inner in folders:
        yield from files_under(inner, suffixes)


def images_under(folder: Path) -> Iterator[Path]:
    return files_under(folder, IMAGE_SUFFIXES)


def sample_folders(folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> list[Path]:
    """Return the subfolders that have an image, or a file with one of the suffixes, at any depth."""
    return [inner for inner in _scan(folder)[0] if any(files_under(inner, suffixes))]


def unwrapped(folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> Path:
    """Return the folder inside any wrappers, such as `images/`. A wrapper is a single subfolder of only folders."""
    while True:
        inner = sample_folders(folder, suffixes)
        if len(inner) != 1 or own_files(folder, suffixes):
            return folder
        if not sample_folders(inner[0], suffixes) or own_files(inner[0], suffixes):
            return folder
        folder = inner[0]


def own_files(folder: Path, suffixes: tuple[str, ...]) -> list[str]:
    """Return the names of the files with these suffixes that lie directly in a folder."""
    return [name for name in _scan(folder)[1] if name.lower().endswith(suffixes)]


def stray_links(root: Path, folders: Sequence[Path]) -> dict[Path, str]:
    """Return the links in `root`, or anywhere in `folders`, that must not be followed, each with the reason."""
    strays: dict[Path, str] = {}
    reached = {folder.resolve(): folder for folder in folders if not folder.is_symlink()}

    def visit(folder: Path) -> None:
        inner, _, links = _scan(folder)
        for link in links:
            if not link.exists():
                if not is_image(link):  # a broken link to an image is named among the bad images
                    strays[link] = f"leads to {link.readlink()}, which does not exist"
            elif link.is_dir() and link not in inner:
                strays[link] = "leads back to a folder above it"
            elif link.is_dir() and (folder != root or link in folders):
                target = link.resolve()
                if any(_is_read_with(real, target) for real in reached):
                    strays[link] = f"leads to {link.readlink()}, which is read already"
                else:
                    reached[target] = link
        for below in folders if folder == root else inner:
            if below not in strays:
                visit(below)

    visit(root)
    return strays


def _is_read_with(folder: Path, inner: Path) -> bool:
    """Return whether reading `folder` also reads `inner`."""
    return inner.is_relative_to(folder) and not any(map(is_clutter, inner.relative_to(folder).parts))


def outside(links: Collection[Path], files: Iterable[Path]) -> Iterable[Path]:
    """Return the files that are not reached through any of these links."""
    return (file for file in files if not any(map(file.is_relative_to, links))) if links else files


def describe_strays(root: Path, strays: dict[Path, str]) -> list[str]:
    return [f"The link {link.relative_to(root)} {reason}, and is left out." for link, reason in strays.items()]
