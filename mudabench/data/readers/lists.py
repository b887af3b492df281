"""Lists of `<path> <label>` lines, one list for each domain or for each of its training and test parts."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mudabench.data.images import IMAGE_SUFFIXES
from mudabench.data.readers.folders import read_folders
from mudabench.data.readers.found import PART_ENDING, TEST_NAMES, TRAIN_NAMES, Found, Part, image_split, read_text
from mudabench.data.readers.paths import PathFinder, written_parts
from mudabench.data.readers.tree import children
from mudabench.errors import MudabenchError
from mudabench.spelling import name_key

_LIST_FOLDERS = ("list", "lists", "image_list")
_FILE_NAME = re.compile(rf"(?i:(?P<domain>.+?)(?:{PART_ENDING})?)(?:(?i:[_-]list)|List)?(?i:\.txt)")
_NOT_DOMAINS = ("readme", "license", "licence", "notes", "train", "test", "val", "all")
_SEPARATORS = " \t\u00a0,;|"
_SUFFIX = "|".join(re.escape(suffix) for suffix in IMAGE_SUFFIXES)
_ENTRY = re.compile(rf"(?P<path>.+(?:{_SUFFIX}))[\"']?(?:[{_SEPARATORS}]+(?P<label>.*))?", re.IGNORECASE)
_MISTYPED_ENTRY = re.compile(rf"[/\\]\S*[{_SEPARATORS}]+\d+$|\w\.[a-z]\w+[{_SEPARATORS}]+\d+$", re.IGNORECASE)


class _Entry(NamedTuple):
    line: int
    path: str
    label: str


_Lists = dict[str, dict[Part, list[_Entry]]]


def read_lists(root: Path, wanted: Callable[[str], bool]) -> Found | None:
    """None if there are no lists. A domain's folder that no list draws on is read as a folder."""
    finder = PathFinder(root)
    warnings: list[str] = []
    files = _list_files(root, finder, wanted, warnings)
    if not files:
        return None
    lists = {name: {part: _entries(file) for part, file in parts.items()} for name, parts in files.items()}
    paths = {
        (name, part): finder.find_all(files[name][part], name, [(entry.line, entry.path) for entry in entries])
        for name, parts in lists.items()
        for part, entries in parts.items()
    }
    depth = len(root.parts)
    used = {name_key(top) for listed in paths.values() for path in listed for top in path.parts[depth : depth + 1]}
    used |= set(map(name_key, lists))
    found = read_folders(root, [f for key, f in finder.domain_folders.items() if key not in used and wanted(f.name)])
    found.warnings += warnings
    for name, classes in _class_names(lists, found).items():
        found.domains[name] = {
            part: image_split(
                root,
                [(path, classes.get(e.label, e.label)) for path, e in zip(paths[name, part], entries, strict=True)],
            )
            for part, entries in lists[name].items()
        }
    return found


def _list_files(
    root: Path, finder: PathFinder, wanted: Callable[[str], bool], warnings: list[str]
) -> dict[str, dict[Part, Path]]:
    folders, files = children(root)
    files += [file for folder in folders if folder.name.casefold() in _LIST_FOLDERS for file in children(folder)[1]]
    candidates: defaultdict[str, dict[str, Path]] = defaultdict(dict)
    for file in files:
        if not (match := _FILE_NAME.fullmatch(file.name)) or not wanted(match["domain"]):
            continue
        folder = finder.domain_folders.get(name_key(match["domain"]))
        if folder is None and (match["domain"].casefold() in _NOT_DOMAINS or not reads_as_list(file)):
            continue
        parts = candidates[folder.name if folder else match["domain"]]
        if (twin := parts.setdefault((match["part"] or "whole").lower(), file)) != file:
            raise MudabenchError(f"{twin} and {file} are lists of the same domain. Keep one.")

    chosen: dict[str, dict[Part, Path]] = {}
    for name, parts in candidates.items():
        train, tests = ([parts[part] for part in names if part in parts] for names in (TRAIN_NAMES, TEST_NAMES))
        if len(train) == 1 and tests:
            chosen[name] = {"train": train[0], "test": tests[0]}
            warnings += [f"{unused.name} is not used: {tests[0].name} is the test part." for unused in tests[1:]]
        elif len(parts) == 1 and not tests:
            chosen[name] = {"train": next(iter(parts.values()))}
        else:
            raise MudabenchError(f"{name} needs both {name}_train.txt and {name}_test.txt, or else {name}.txt alone.")
    return chosen


def reads_as_list(file: Path) -> bool:
    """Whether most of its first lines name images, as those of a file of notes or class names do not."""
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        lines = [line for line in map(_trimmed, text.read(4096).replace("\0", "").splitlines()) if line]
    return 2 * sum(bool(_ENTRY.fullmatch(line)) for line in lines) > len(lines)


def _trimmed(line: str) -> str:
    return line.strip(_SEPARATORS + "\"'\x1a")


def _entries(file: Path) -> list[_Entry]:
    entries: list[_Entry] = []
    for number, line in enumerate(map(_trimmed, read_text(file).split("\n")), start=1):
        if not line or line.startswith("#"):
            continue
        if match := _ENTRY.fullmatch(line):
            label = _trimmed(match["label"] or "")
            if re.fullmatch(rf"-?\d+[{_SEPARATORS}]+[-\d.{_SEPARATORS}]+", label):
                raise MudabenchError(f"{file}, line {number}: {label!r} is more than one label. Keep only the class.")
            entries.append(_Entry(number, match["path"], name_key(label) if _is_number(label) else label))
        elif entries or _MISTYPED_ENTRY.search(line):  # other text above the first entry is a title
            raise MudabenchError(f"{file}, line {number}: expected an image's path and its label, not {line[:80]!r}.")
    if not entries:
        raise MudabenchError(f"{file} names no image. Write a line such as `mug/1.jpg 0` for each, or remove the file.")
    return entries


def _is_number(label: str) -> bool:
    return name_key(label).isdecimal()


def _class_names(lists: _Lists, found: Found) -> dict[str, dict[str, str]]:
    """For each list, the names of its class numbers, where the images' folders give them.

    Public lists of one data set number its classes in different orders, so a folder's name is the safer identity. But
    ImageCLEF-DA's folders are named differently in each domain, and there only the numbers agree.
    """
    namings = {name: _folder_names([e for part in parts.values() for e in part]) for name, parts in lists.items()}
    numbered = [name for name, parts in lists.items() if any(_is_number(e.label) for e in parts["train"])]
    elsewhere = [set(split.labels) for domain in found.domains.values() for split in domain.values()]
    elsewhere += [{e.label for e in parts["train"]} for name, parts in lists.items() if name not in numbered]
    seen = Counter(name_key(c) for classes in (*elsewhere, *(n.values() for n in namings.values())) for c in classes)

    def agree(names: list[str]) -> bool:
        pairs = {(number, name_key(folder)) for name in names for number, folder in namings[name].items()}
        return len(pairs) == len({number for number, _ in pairs}) == len({folder for _, folder in pairs})

    if all(namings[name] for name in numbered) and agree(numbered):
        return namings
    if len({_filing(lists[name]) for name in numbered}) == 1:  # a class may merge folders, in any proportions
        return dict.fromkeys(lists, namings[numbered[0]])
    trusted = [name for name in numbered if any(seen[name_key(folder)] > 1 for folder in namings[name].values())]
    if not agree(trusted):
        if others := [name for name in numbered if name not in trusted]:
            raise MudabenchError(
                f"The lists of {' and '.join(trusted)} number their classes differently, so the numbers in the list of "
                f"{others[0]} are ambiguous. Number all lists alike, or write class names."
            )
        found.warnings.append("The lists number their classes differently, so classes are matched by folder name.")
    shared = {number: folder for name in trusted for number, folder in namings[name].items()}
    return {name: namings[name] if name in trusted else shared for name in lists}


def _folder(entry: _Entry) -> str:
    return ["", *written_parts(entry.path)][-2]


def _filing(parts: dict[Part, list[_Entry]]) -> frozenset[tuple[str, str]]:
    """Which folders a list gives which labels."""
    return frozenset((name_key(_folder(entry)), entry.label) for part in parts.values() for entry in part)


def _folder_names(entries: list[_Entry]) -> dict[str, str]:
    """Each number's folder, if most of a number's images lie in a folder of its own. Otherwise nothing."""
    folders: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        if _is_number(entry.label):
            folders[entry.label][_folder(entry)] += 1
    names = {number: counts.most_common(1)[0][0] for number, counts in folders.items()}
    clear = all(folder and 2 * folders[number][folder] > folders[number].total() for number, folder in names.items())
    return names if clear and len(set(names.values())) == len(names) else {}
