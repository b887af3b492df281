"""Reads a file for each sample: `<domain>/[images/][train|test/]<class>/`. An unlabelled domain has no classes."""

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
    IMAGE_SUFFIXES,
    describe_strays,
    files_under,
    outside,
    own_files,
    sample_folders,
    stray_links,
    unwrapped,
)
from mudabench.data.settings import SETTINGS_FILE, SPELLINGS_ADVICE

Suffixes = tuple[str, ...]  # of the files that are samples

_UNREAD_IMAGES = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".dcm", ".dng", ".cr2", ".nef", ".psd", ".svg")


def read_folders(
    reading: Reading, folders: Sequence[Path], suffixes: Suffixes = IMAGE_SUFFIXES
) -> dict[str, FoundDomain]:
    """Read each folder as a domain, and leave out those that have no samples."""
    strays = stray_links(reading.root, folders)
    reading.warnings.extend(describe_strays(reading.root, strays))
    domains = {}
    for folder in (folder for folder in folders if folder not in strays):
        part_folders = _parts(reading, unwrapped(folder, suffixes), suffixes)
        parts = {part: _split(reading, inner, strays, suffixes) for part, inner in part_folders.items()}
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


def _parts(reading: Reading, folder: Path, suffixes: Suffixes) -> dict[PartName, Path]:
    """Return the folders of a domain's training and test parts. An undivided domain is all training part."""
    inner = {path.name.casefold().strip(): path for path in sample_folders(folder, suffixes)}
    train = [inner[name] for name in TRAIN_NAMES if name in inner]
    tests = [inner[name] for name in TEST_NAMES if name in inner]
    # Beside other folders, and with no class folders of its own, "train" is a class of vehicle.
    if len(train) != 1 or not tests or (len(inner) > 1 + len(tests) and not sample_folders(train[0], suffixes)):
        return {"train": folder}
    _refuse_loose_samples(folder, suffixes)
    parts = f"the parts are {train[0].name} and {tests[0].name}"
    unused = [path for path in inner.values() if path not in (train[0], tests[0])]
    reading.warnings.extend(f"{reading.name(path)} is not used: {parts}." for path in unused)
    return {"train": unwrapped(train[0], suffixes), "test": unwrapped(tests[0], suffixes)}


def _split(reading: Reading, folder: Path, strays: dict[Path, str], suffixes: Suffixes) -> FoundSplit:
    """Read one part's files, each labelled by its class folder. Links in `strays` are not followed."""
    classes = [inner for inner in sample_folders(folder, suffixes) if inner not in strays]
    if not classes:
        return image_split(reading.root, [(path, "") for path in outside(strays, files_under(folder, suffixes))])
    _refuse_loose_samples(folder, suffixes)
    if reading.settings.spellings is None:
        _refuse_similar_names(folder, classes)
    if reading.settings.subfolders is None:
        _refuse_further_level(reading, folder, classes, suffixes)
    labelled = [(path, inner.name) for inner in classes for path in outside(strays, files_under(inner, suffixes))]
    return image_split(reading.root, labelled)


def _refuse_similar_names(folder: Path, classes: list[Path]) -> None:
    seen: dict[str, Path] = {}
    for inner in classes:
        earlier = seen.setdefault(name_key(inner.name), inner)
        if earlier != inner:
            raise MudabenchError(f"{folder} has both {earlier.name!r} and {inner.name!r}. {SPELLINGS_ADVICE}")


def _refuse_further_level(reading: Reading, folder: Path, classes: list[Path], suffixes: Suffixes) -> None:
    """Refuse a layout such as `train/<domain>/<class>/`, where the domains would be taken for classes."""
    below = [sample_folders(unwrapped(inner, suffixes), suffixes) for inner in classes]
    uses = Counter(name_key(path.name) for paths in below for path in paths)
    is_part = folder.parent == reading.root and folder.name.casefold() in PART_NAMES
    if 2 * sum(map(bool, below)) > len(classes) and (is_part or sum(count > 1 for count in uses.values()) > 1):
        raise MudabenchError(
            f"{folder} has folders inside {some_of([inner.name for inner in classes])}, such as "
            f"{some_of(list(uses), 3)}, so which are the classes is not plain. Lay them out as <domain>/<class>/ "
            f'or <domain>/train/<class>/. If the outer ones are classes, write subfolders = "merge" in {SETTINGS_FILE}.'
        )


def _refuse_loose_samples(folder: Path, suffixes: Suffixes) -> None:
    if loose := own_files(folder, suffixes):
        raise MudabenchError(
            f"{folder} has subfolders, but also samples outside them: {some_of(loose)}. "
            "Move each into its class's folder, or take all out of their folders if the domain has no labels."
        )
