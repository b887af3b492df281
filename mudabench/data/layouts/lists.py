"""Reads lists of `<path> <label>` lines.

A domain has one list, or one for its training part and one for its test part.
"""

import re
from itertools import permutations
from pathlib import Path
from typing import NamedTuple

from mudabench.core.errors import MudabenchError
from mudabench.core.spelling import name_key
from mudabench.core.text import some_of
from mudabench.data.layouts.folders import read_folders
from mudabench.data.layouts.found import (
    TEST_NAMES,
    TRAIN_NAMES,
    Found,
    FoundDomain,
    PartName,
    Reading,
    choose_files,
    image_split,
)
from mudabench.data.layouts.list_classes import Filed, class_names, is_number
from mudabench.data.layouts.list_files import ENTRY, SEPARATORS, SEVERAL_LABELS, find_lists, trimmed
from mudabench.data.layouts.paths import PathFinder, written_parts
from mudabench.data.layouts.text import MOST_LIST_BYTES, read_lines
from mudabench.data.settings import SETTINGS_FILE

_MISTYPED_ENTRY = re.compile(rf"[/\\]\S*[{SEPARATORS}]+\d+$|\w\.[a-z]\w+[{SEPARATORS}]+\d+$", re.IGNORECASE)


class _ListLine(NamedTuple):
    line: int
    path: str
    label: str  # a number is given its usual spelling
    written: str  # the label as the file has it


_Paths = dict[str, dict[PartName, list[Path]]]


def read_lists(reading: Reading, texts: list[Path]) -> Found | None:
    """Read the domains' lists among `texts`, or return None if there are none.

    If no list names an image in some domain's folder, that domain is read from its folder.
    """
    root = reading.root
    finder = PathFinder(root)
    named = _without_divisions(find_lists(reading, texts, finder), reading)
    if not named:
        return None
    files = {name: choose_files(name, own, reading) for name, own in named.items()}
    lists = {name: {part: _entries(file, reading) for part, file in parts.items()} for name, parts in files.items()}
    paths: _Paths = {name: {} for name in lists}
    for name, parts in lists.items():
        for part, entries in parts.items():
            lines = [(entry.line, entry.path) for entry in entries]
            paths[name][part] = finder.find_all(files[name][part], name, lines)
    for name in _repeated(paths, files, finder, reading):
        del files[name], lists[name], paths[name]

    domains = _read_unlisted_folders(reading, finder, paths)
    filed = {
        name: [Filed(_folder_of(entry.path), entry.label) for entries in parts.values() for entry in entries]
        for name, parts in lists.items()
    }
    folder_classes = [set(split.labels) for domain in domains.values() for split in domain.values()]
    for name, classes in class_names(filed, folder_classes, reading.settings, reading.warnings).items():
        for part, entries in lists[name].items():
            labels = [classes.get(entry.label, entry.label) for entry in entries]
            split = image_split(root, list(zip(paths[name][part], labels, strict=True)))
            split.written = [entry.written for entry in entries]
            domains.setdefault(name, {})[part] = split
    example = next(iter(files.values()))["train"]
    return Found(reading=reading, layout=f"lists such as {reading.name(example)}", domains=domains)


def _read_unlisted_folders(reading: Reading, finder: PathFinder, paths: _Paths) -> dict[str, FoundDomain]:
    """Read the domains whose folders hold no listed image. Such a folder inside a wrapper only gets a warning."""
    parents = {path.parent for parts in paths.values() for listed in parts.values() for path in listed}
    listed_folders = parents.union(*(folder.parents for folder in parents))
    unlisted = [
        folder
        for key, folder in finder.domain_folders.items()
        if reading.wanted(folder.name) and key not in map(name_key, paths) and folder not in listed_folders
    ]
    domains = read_folders(reading, [folder for folder in unlisted if folder.parent == reading.root])
    wrapped = [reading.name(folder) for folder in unlisted if folder.parent != reading.root]
    if wrapped:
        reading.warnings.append(f"No list names an image in {some_of(wrapped)}, so those are not used.")
    return domains


def _folder_of(written: str) -> str:
    """Return the name of the last folder in a path, or "" if it has none."""
    parts = written_parts(written)
    return parts[-2] if len(parts) > 1 else ""


def _without_divisions(named: dict[str, list[tuple[str, Path]]], reading: Reading) -> dict[str, list[tuple[str, Path]]]:
    """Keep only a domain's test list if it has all images of the training and validation lists, as in PACS."""
    unused: list[str] = []
    for name, files in named.items():
        tests = [file for part, file in files if part in TEST_NAMES[:2]]
        pieces = [file for part, file in files if part in (*TRAIN_NAMES, *TEST_NAMES[2:])]
        if len(tests) == 1 and len(pieces) == len(files) - 1 > 1:
            whole = {entry.path for entry in _entries(tests[0], reading)}
            divided = {entry.path for file in pieces for entry in _entries(file, reading)}
            if divided <= whole:
                named[name] = [("", tests[0])]
                unused += map(reading.name, pieces)
    if unused:
        reading.warnings.append(
            f"{some_of(unused, 12)} are not used: each domain's test list has all their images, and is read as the "
            "whole domain."
        )
    return named


def _repeated(paths: _Paths, files: dict[str, dict[PartName, Path]], finder: PathFinder, reading: Reading) -> list[str]:
    """Return the lists that mostly repeat a domain's images.

    As domains, they would put the target among the sources.
    """
    images = {name: {path for listed in parts.values() for path in listed} for name, parts in paths.items()}
    repeated: list[str] = []
    pairs = [(a, b) for a, b in permutations(images, 2) if 2 * len(images[a] & images[b]) > len(images[a])]
    for pair in pairs:
        without_folder = [name for name in pair if name_key(name) not in finder.domain_folders]
        if len(without_folder) == 1:
            repeated += without_folder
    for pair in pairs:
        if not set(pair) & set(repeated):
            first, second = (reading.name(files[name]["train"]) for name in pair)
            raise MudabenchError(
                f"{first} and {second} list mostly the same images, so they cannot be two domains. Remove one or, to "
                f'read the folders and no list, write lists = "" in {SETTINGS_FILE}.'
            )
    repeated = list(dict.fromkeys(repeated))
    for file in (file for name in repeated for file in files[name].values()):
        reading.warnings.append(f"{reading.name(file)} is not used: it repeats the images of a domain's list.")
    return repeated


def _entries(file: Path, reading: Reading) -> list[_ListLine]:
    """Read the path and the label on each line of a list."""
    entries: list[_ListLine] = []
    for number, line in enumerate(map(trimmed, read_lines(file, MOST_LIST_BYTES)), start=1):
        if not line or line.startswith("#"):
            continue
        if match := ENTRY.fullmatch(line):
            label = trimmed(match["label"] or "")
            if SEVERAL_LABELS.fullmatch(label):
                raise MudabenchError(f"{file}, line {number}: {label!r} is more than one label. Keep only the class.")
            tidied = reading.settings.class_key(label) if is_number(label) else label
            entries.append(_ListLine(number, match["path"], tidied, label))
        elif entries or _MISTYPED_ENTRY.search(line):  # other text above the first entry is a title
            raise MudabenchError(f"{file}, line {number}: expected an image's path and its label, not {line[:80]!r}.")
    if not entries:
        raise MudabenchError(f"{file} names no image. Write a line such as `mug/1.jpg 0` for each, or remove the file.")
    return entries
