"""`<domain>/[images/][train|test/]<class>/`, or images with no class folder in an unlabelled domain."""

from collections.abc import Iterable
from pathlib import Path

from mudabench.data.readers.found import TEST_NAMES, TRAIN_NAMES, Found, FoundDomain, FoundSplit, image_split
from mudabench.data.readers.tree import children, files_under, image_folders, images_under, is_image, unwrapped
from mudabench.errors import MudabenchError
from mudabench.spelling import name_key
from mudabench.text import some_of

_UNREAD_IMAGES = (".heic", ".heif", ".avif", ".jxl", ".jp2", ".dcm", ".dng", ".cr2", ".nef", ".psd", ".svg")


def read_folders(root: Path, folders: Iterable[Path]) -> Found:
    found = Found()
    for folder in folders:
        found.domains[folder.name] = _domain(root, unwrapped(folder), found.warnings)
    return found


def unread_images(folder: Path) -> list[str]:
    """A warning, if the folder holds pictures in a format that is not read."""
    unread = [file.name for file in files_under(folder) if file.name.lower().endswith(_UNREAD_IMAGES)]
    return [f"{folder.name}: {some_of(unread)} cannot be read, and are left out. Convert them to PNG."] * bool(unread)


def _domain(root: Path, folder: Path, warnings: list[str]) -> FoundDomain:
    inner = {path.name.casefold(): path for path in image_folders(folder)}
    train, tests = ([inner[name] for name in names if name in inner] for names in (TRAIN_NAMES, TEST_NAMES))
    # Beside other folders, and with no class folders of its own, "train" is a class of vehicle.
    if len(train) != 1 or not tests or (len(inner) > 1 + len(tests) and not image_folders(train[0])):
        return {"train": _split(root, folder, warnings)}
    _refuse_loose_images(folder)
    parts = f"the parts are {train[0].name} and {tests[0].name}"
    unused = [path for path in inner.values() if path not in (train[0], tests[0])]
    warnings += [f"{path.relative_to(root)} is not used: {parts}." for path in unused]
    return {"train": _split(root, unwrapped(train[0]), warnings), "test": _split(root, unwrapped(tests[0]), warnings)}


def _split(root: Path, folder: Path, warnings: list[str]) -> FoundSplit:
    classes = image_folders(folder)
    if not classes:
        return image_split(root, [(path, "") for path in images_under(folder)])
    _refuse_loose_images(folder)
    seen: dict[str, Path] = {}
    for inner in classes:
        if (twin := seen.setdefault(name_key(inner.name), inner)) != inner:
            raise MudabenchError(
                f"{folder} has both {twin.name!r} and {inner.name!r}, which count as one name. "
                "Merge the folders if they are one class, or rename one if they are two."
            )
    below = [{name_key(path.name) for path in image_folders(inner)} for inner in classes]
    if len(classes) > 1 and len(shared := set.intersection(*below)) > 1:
        warnings.append(
            f"The classes of {folder.relative_to(root)} are taken to be {some_of([inner.name for inner in classes])}, "
            f"though each has folders such as {some_of(sorted(shared), 3)}. If those are the classes, "
            "lay the images out as <domain>/<class>/ or <domain>/train/<class>/."
        )
    return image_split(root, [(path, inner.name) for inner in classes for path in images_under(inner)])


def _refuse_loose_images(folder: Path) -> None:
    if loose := [file.name for file in children(folder)[1] if is_image(file)]:
        raise MudabenchError(
            f"{folder} has subfolders, but also images outside them: {some_of(loose)}. "
            "Move each into its class's folder, or take all out of their folders if the domain has no labels."
        )
