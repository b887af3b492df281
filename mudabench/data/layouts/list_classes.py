"""Names the numbered classes in lists of images, after the folders that those images lie in."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.spelling import name_key
from mudabench.core.text import some_of
from mudabench.data.settings import SETTINGS_FILE, DatasetSettings, for_domain, quoted


class Filed(NamedTuple):
    """The folder and the label of one listed image."""

    folder: str
    label: str


class _Renamed(NamedTuple):
    """A class number whose folder in one domain differs from the usual folder of that number."""

    domain: str
    number: str
    folder: str
    usual_domain: str
    usual_folder: str


def is_number(label: str) -> bool:
    return name_key(label).isdecimal()


def class_names(
    lists: Mapping[str, list[Filed]], other_classes: Iterable[set[str]], settings: DatasetSettings, warnings: list[str]
) -> dict[str, dict[str, str]]:
    """Return each list's names for its class numbers, where the images' folders give them.

    Public lists of one data set number its classes in different orders, so a folder's name identifies a class more
    safely than its number. But ImageCLEF-DA names its folders differently in each domain, and there only the numbers
    agree.
    """
    namings = {name: _folder_names(entries) for name, entries in lists.items()}
    numbered = [name for name, entries in lists.items() if any(is_number(entry.label) for entry in entries)]
    named = [{entry.label for entry in entries} for name, entries in lists.items() if name not in numbered]
    every = (*other_classes, *named, *(naming.values() for naming in namings.values()))
    seen = Counter(name_key(name) for classes in every for name in classes)

    def pairs(names: list[str]) -> set[tuple[str, str]]:
        return {(number, name_key(folder)) for name in names for number, folder in namings[name].items()}

    used = pairs(numbered)
    is_one_to_one = _one_number_each(used) and len(dict(used)) == len(used)
    if is_one_to_one and all(namings[name] for name in numbered):
        return namings
    filings = {frozenset((name_key(folder), label) for folder, label in lists[name]) for name in numbered}
    if len(filings) == 1:  # all lists pair folders and labels alike, though one class may merge several folders
        return dict.fromkeys(lists, namings[numbered[0]])
    # A list's folder names are trusted if one of them is a class elsewhere too.
    trusted = [name for name in numbered if any(seen[name_key(folder)] > 1 for folder in namings[name].values())]
    if _one_number_each(pairs(trusted)):
        _refuse_renamed_folders({name: namings[name] for name in trusted}, settings)
    elif others := [name for name in numbered if name not in trusted]:
        raise MudabenchError(
            f"The lists of {' and '.join(trusted)} number their classes differently, so the numbers in the list of "
            f"{others[0]} are ambiguous. Number all lists alike, or write class names."
        )
    else:
        warnings.append("The lists number their classes differently, so classes are matched by folder name.")
    shared = {}
    for name in trusted:
        for number, folder in namings[name].items():
            if not _is_relabelled(name, folder, settings):
                shared[number] = folder
    return {name: namings[name] if name in trusted else shared for name in lists}


def _one_number_each(pairs: set[tuple[str, str]]) -> bool:
    """Return whether each folder has only one number among these (number, folder) pairs."""
    return len({folder for _, folder in pairs}) == len(pairs)


def _folder_names(entries: list[Filed]) -> dict[str, str]:
    """Return each number's folder if most of every number's images lie in a folder of its own, or else nothing."""
    folders: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for entry in entries:
        if is_number(entry.label):
            folders[entry.label][entry.folder] += 1
    names = {number: counts.most_common(1)[0][0] for number, counts in folders.items()}
    clear = all(folder and 2 * folders[number][folder] > folders[number].total() for number, folder in names.items())
    return names if clear and len(set(names.values())) == len(names) else {}


def _is_relabelled(domain: str, label: str, settings: DatasetSettings) -> bool:
    return settings.class_key(label) in map(settings.class_key, for_domain(settings.relabel, domain) or {})


def _refuse_renamed_folders(namings: dict[str, dict[str, str]], settings: DatasetSettings) -> None:
    """Refuse two folders that have one number. They may be one class or two, and `relabel` must say which."""
    filed = [(domain, number, folder) for domain, naming in namings.items() for number, folder in naming.items()]
    uses = Counter(name_key(folder) for _, _, folder in filed)
    usual: dict[str, tuple[str, str]] = {}
    renamed = []
    for domain, number, folder in sorted(filed, key=lambda entry: -uses[name_key(entry[2])]):
        if not _is_relabelled(domain, folder, settings):
            usual_domain, usual_folder = usual.setdefault(number, (domain, folder))
            if name_key(folder) != name_key(usual_folder):
                renamed.append(_Renamed(domain, number, folder, usual_domain, usual_folder))
    if renamed:
        clashes = [
            f"{r.number} is {r.folder!r} in {r.domain} and {r.usual_folder!r} in {r.usual_domain}" for r in renamed
        ]
        merging = _relabel_line([(r.domain, r.folder, r.usual_folder) for r in renamed], settings)
        keeping = _relabel_line([(r.domain, r.folder, r.folder) for r in renamed], settings)
        raise MudabenchError(
            f"The lists number their classes alike, but name their folders differently: {some_of(clashes)}. If such "
            f"folders are one class, write in {SETTINGS_FILE}:\n  {merging}\nIf they are two:\n  {keeping}"
        )


def _relabel_line(changes: list[tuple[str, str, str]], settings: DatasetSettings) -> str:
    """Return a `relabel` setting with each (domain, old label, new label).

    The line replaces the one in the settings, so it repeats what that one holds.
    """
    given = [(domain, old, str(new)) for domain, labels in settings.relabel.items() for old, new in labels.items()]
    tables = []
    for entries in group_by([*given, *changes], lambda entry: name_key(entry[0])).values():
        pairs = ", ".join(f"{quoted(old)} = {quoted(new)}" for _, old, new in entries)
        tables.append(f"{quoted(entries[0][0])} = {{ {pairs} }}")
    return f"relabel = {{ {', '.join(tables)} }}"
