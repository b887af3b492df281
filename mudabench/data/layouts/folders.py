"""Reads folders of images: `<domain>/[images/][train|test/]<class>/`. An unlabelled domain has no class folders."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from mudabench.core.errors import MudabenchError
from mudabench.core.spelling import name_key
from mudabench.core.text import some_of
from mudabench.data.layouts.found import (
    PART_NAMES,
    TEST_NAMES,
    TRAIN_NAMES,
    FoundDomain,
    FoundSplit,
    PartName,
    Reading,
    image_split,
)
from mudabench.data.layouts.tree import (
    children,
    describe_strays,
    files_under,
    image_folders,
    images_under,
    is_image,
    outside,
    stray_links,
    unwrapped,
)
from mudabench.data.settings import SETTINGS_FILE, SPELLINGS_ADVICE

_UNREAD_IMAGES = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".dcm", ".dng", ".cr2", ".nef", ".psd", ".svg")


def read_folders(reading: Reading, folders: Sequence[Path]) -> dict[str, FoundDomain]:
    """Read each folder as a domain, and leave out those that have no images."""
    strays = stray_links(reading.root, folders)
    reading.warnings.extend(describe_strays(reading.root, strays))
    domains = {}
    for folder in (folder for folder in folders if folder not in strays):
        parts = {part: _split(reading, inner, strays) for part, inner in _parts(reading, unwrapped(folder)).items()}
        filled = {part: split for part, split in parts.items() if split.names}
        if filled:
            domains[folder.name] = filled
    return domains


def unread_images(folder: Path) -> list[str]:
    """Return a warning if the folder holds images in a format that is not read."""
    unread = [file.name for file in files_under(folder, _UNREAD_IMAGES)]
    if not unread:
        return []
    return [f"{folder.name}: {some_of(unread)} cannot be read, and are left out. Convert them to PNG."]


def _parts(reading: Reading, folder: Path) -> dict[PartName, Path]:
    """Return the folders of a domain's training and test parts. An undivided domain is all training part."""
    inner = {path.name.casefold().strip(): path for path in image_folders(folder)}
    train = [inner[name] for name in TRAIN_NAMES if name in inner]
    tests = [inner[name] for name in TEST_NAMES if name in inner]
    # Beside other folders, and with no class folders of its own, "train" is a class of vehicle.
    if len(train) != 1 or not tests or (len(inner) > 1 + len(tests) and not image_folders(train[0])):
        return {"train": folder}
    _refuse_loose_images(folder)
    parts = f"the parts are {train[0].name} and {tests[0].name}"
    unused = [path for path in inner.values() if path not in (train[0], tests[0])]
    reading.warnings.extend(f"{reading.name(path)} is not used: {parts}." for path in unused)
    return {"train": unwrapped(train[0]), "test": unwrapped(tests[0])}


def _split(reading: Reading, folder: Path, strays: dict[Path, str]) -> FoundSplit:
    """Read one part's images, each labelled by its class folder. Links in `strays` are not followed."""
    classes = [inner for inner in image_folders(folder) if inner not in strays]
    if not classes:
        return image_split(reading.root, [(path, "") for path in outside(strays, images_under(folder))])
    _refuse_loose_images(folder)
    if reading.settings.spellings is None:
        _refuse_similar_names(folder, classes)
    if reading.settings.subfolders is None:
        _refuse_further_level(reading, folder, classes)
    labelled = [(path, inner.name) for inner in classes for path in outside(strays, images_under(inner))]
    return image_split(reading.root, labelled)


def _refuse_similar_names(folder: Path, classes: list[Path]) -> None:
    seen: dict[str, Path] = {}
    for inner in classes:
        earlier = seen.setdefault(name_key(inner.name), inner)
        if earlier != inner:
            raise MudabenchError(f"{folder} has both {earlier.name!r} and {inner.name!r}. {SPELLINGS_ADVICE}")


def _refuse_further_level(reading: Reading, folder: Path, classes: list[Path]) -> None:
    """Refuse a layout such as `train/<domain>/<class>/`, where the domains would be taken for classes."""
    below = [image_folders(unwrapped(inner)) for inner in classes]
    uses = Counter(name_key(path.name) for paths in below for path in paths)
    is_part = folder.parent == reading.root and folder.name.casefold() in PART_NAMES
    if 2 * sum(map(bool, below)) > len(classes) and (is_part or sum(count > 1 for count in uses.values()) > 1):
        raise MudabenchError(
            f"{folder} has folders inside {some_of([inner.name for inner in classes])}, such as "
            f"{some_of(list(uses), 3)}, so which are the classes is not plain. Lay the images out as <domain>/<class>/ "
            f'or <domain>/train/<class>/. If the outer ones are classes, write subfolders = "merge" in {SETTINGS_FILE}.'
        )


def _refuse_loose_images(folder: Path) -> None:
    if loose := [file.name for file in children(folder)[1] if is_image(file)]:
        raise MudabenchError(
            f"{folder} has subfolders, but also images outside them: {some_of(loose)}. "
            "Move each into its class's folder, or take all out of their folders if the domain has no labels."
        )
