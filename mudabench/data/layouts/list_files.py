"""Finds the text files that are lists of images, and the domain and the part that each list holds."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.spelling import name_key
from mudabench.core.text import some_of
from mudabench.data.layouts.found import PART_NAME, PART_NAMES, Reading, domain_and_part
from mudabench.data.layouts.paths import PathFinder, written_parts
from mudabench.data.layouts.text import first_lines
from mudabench.data.layouts.tree import IMAGE_SUFFIXES, children, files_under, is_image, sample_folders
from mudabench.data.settings import SETTINGS_FILE, quoted

SEPARATORS = " \t\u00a0,;|"
_IMAGE = "|".join(re.escape(suffix) for suffix in IMAGE_SUFFIXES)
ENTRY = re.compile(rf"(?P<path>.+(?:{_IMAGE}))[\"']?(?:[{SEPARATORS}]+(?P<label>.*))?", re.IGNORECASE)
SEVERAL_LABELS = re.compile(rf"-?\d+[{SEPARATORS}]+[-\d.{SEPARATORS}]+")

TEXT_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv", *(f".{part}" for part in PART_NAMES))
_USUAL_FOLDERS = ("list", "lists", "image_list")
_NOT_DOMAINS = ("readme", "license", "licence", "notes", "all", *PART_NAMES)
_MOST_TEXTS_AMONG_IMAGES = 8  # if a folder has more, they are notes on single images


class _List(NamedTuple):
    """A list file, with the domain and the part that its path gives."""

    file: Path
    domain: str
    part: str  # as its name has it, or empty
    pattern: str = ""  # its path, with {domain} and {part} in their places


def trimmed(line: str) -> str:
    """Return a line without separators and quotes at its ends."""
    return line.strip(SEPARATORS + "\"'\x1a")


def reads_as_list(file: Path) -> bool:
    """Return whether most of a file's first lines name images. Those of notes or class names do not."""
    lines = [line for line in map(trimmed, first_lines(file)) if line and not line.startswith("#")]
    return 2 * sum(bool(ENTRY.fullmatch(line)) for line in lines) > len(lines)


def text_files(reading: Reading) -> list[Path]:
    """Return the files at any depth that could be lists or manifests.

    Other data sets beside a benchmark are skipped.
    """
    folders, files = children(reading.root)
    with_images = sample_folders(reading.root)
    texts = [file for file in files if file.name.lower().endswith(TEXT_SUFFIXES)]
    for folder in folders:
        if folder not in with_images or len(with_images) == 1 or reading.wanted(folder.name):
            for parent, own in group_by(files_under(folder, TEXT_SUFFIXES), lambda file: file.parent).items():
                if len(own) <= _MOST_TEXTS_AMONG_IMAGES or not any(map(is_image, children(parent)[1])):
                    texts += own
    return texts


def find_lists(reading: Reading, texts: list[Path], finder: PathFinder) -> dict[str, list[tuple[str, Path]]]:
    """Return each domain's lists, each with the part in its name. A warning names the lists that are left over."""
    if reading.settings.lists == "":
        return {}
    lists = [file for file in texts if reads_as_list(file) or _must_be_list(file, reading, finder)]
    chosen = _from_settings(reading) if reading.settings.lists else _from_file_names(reading, lists, finder)
    chosen = [entry._replace(domain=_spelling(entry.domain, finder)) for entry in chosen]
    # A benchmark leaves some domains out on purpose, so their lists need no warning.
    settled = {e.file for e in chosen if reading.wanted(e.domain) or name_key(e.domain) in finder.domain_folders}
    unused = [file for file in lists if file not in settled]
    if unused:
        reading.warnings.append(_unused_warning(unused, reading, finder))
    places = {(entry.file.parent, entry.file.suffix) for entry in chosen}
    beside = [file for file in texts if (file.parent, file.suffix) in places and file not in settled]
    empty = [file.name for file in beside if not first_lines(file)]
    if empty:
        reading.warnings.append(f"Empty, and not used: {some_of(empty)}.")
    wanted = [entry for entry in chosen if reading.wanted(entry.domain)]
    domains = group_by(wanted, lambda entry: name_key(entry.domain))
    return {own[0].domain: [(entry.part, entry.file) for entry in own] for own in domains.values()}


def _unused_warning(unused: list[Path], reading: Reading, finder: PathFinder) -> str:
    """Return a warning that names the unused lists, and a setting that would read them."""
    entries = [_by_folder(file, reading, finder) for file in unused]
    patterns = [entry.pattern for entry in entries if entry]
    lines = [f"lists = {quoted(pattern)}" for pattern in patterns if pattern != reading.settings.lists]
    lines += [f"manifest = {quoted(reading.name(file))}" for file in unused if file.suffix in (".csv", ".tsv")]
    advice = f" To read from there, write a line such as {lines[0]} in {SETTINGS_FILE}." if lines else ""
    return f"Found and not used: {some_of([reading.name(file) for file in unused], 12)}.{advice}"


def _spelling(domain: str, finder: PathFinder) -> str:
    """Return a domain's name as its folder spells it, if it has a folder."""
    folder = finder.domain_folders.get(name_key(domain))
    return folder.name if folder else domain


def _in_usual_place(file: Path, reading: Reading) -> bool:
    """Return whether a file is a .txt in the root, or in a folder such as `lists/`."""
    folders = reading.name(file).casefold().split("/")[:-1]
    return file.suffix.lower() == ".txt" and (not folders or (len(folders) == 1 and folders[0] in _USUAL_FOLDERS))


def _must_be_list(file: Path, reading: Reading, finder: PathFinder) -> bool:
    """Return whether a file is named after a domain's folder. It is then always read, so that its faults are named."""
    return _in_usual_place(file, reading) and name_key(_bare_name(file)) in finder.top_folders


def _stem(file: Path) -> str:
    """Return a list's name without its suffix, and without an ending such as `_list`."""
    stem = file.name if file.suffix[1:].lower() in PART_NAMES else file.stem
    return re.sub(r"(?<=.)((?i:[_-]list)|List)$", "", stem)


def _bare_name(file: Path) -> str:
    """Return a list's stem without an ending such as `_train`."""
    return re.sub(rf"(?i)(?<=.)[\s_-]({PART_NAME})$", "", _stem(file))


def _from_settings(reading: Reading) -> list[_List]:
    """Return the lists that match the pattern in the `lists` setting."""
    pattern = (reading.settings.lists or "").replace("\\", "/").removeprefix("./")
    if pattern.count("{domain}") == 0:
        raise MudabenchError(f'{SETTINGS_FILE}: lists must hold {{domain}}, as in "splits/{{domain}}_{{part}}.txt".')
    expression = re.escape(pattern).replace(r"\{domain\}", "(?P<domain>[^/]+)", 1).replace(r"\{domain\}", "(?P=domain)")
    expression = expression.replace(r"\{part\}", f"(?P<part>{PART_NAME})", 1).replace(r"\{part\}", "(?P=part)")
    chosen = []
    for file in files_under(reading.root, pattern.rpartition("}")[2].rpartition("/")[2].lower()):
        match = re.fullmatch(expression, reading.name(file), re.IGNORECASE)
        if match and reads_as_list(file):
            chosen.append(_List(file, match["domain"], match.groupdict().get("part", "").lower()))
    if not chosen:
        raise MudabenchError(
            f"{SETTINGS_FILE} has lists = {quoted(pattern)}, and no list in {reading.root} is so named."
        )
    return chosen


def _from_file_names(reading: Reading, lists: list[Path], finder: PathFinder) -> list[_List]:
    """Choose the lists to read by their paths.

    A list in the usual place is a domain's. Other lists count if they form a family, which is a set of lists for
    several domains whose paths follow one pattern.
    """
    usual = [file for file in lists if _in_usual_place(file, reading)]
    exact = [file for file in usual if name_key(_bare_name(file)) in finder.domain_folders]
    families = _families([file for file in lists if file not in exact], reading, finder)
    related = {entry.file for family in families for entry in family}
    chosen = _by_name((file for file in usual if file not in related), finder)
    taken = {name_key(entry.domain) for entry in chosen}
    families = [
        family
        for family in families
        if not any(name_key(entry.domain) in taken for entry in family) and any(_has_labels(e.file) for e in family)
    ]
    if len(families) > 1 and any(entry.file in usual for family in families for entry in family):
        choices = some_of([quoted(family[0].pattern) for family in families], 8)
        raise MudabenchError(
            f"{reading.root} has several lists for each domain. Say which to read with lists in {SETTINGS_FILE}: one "
            f'of {choices}; or "{{domain}}.txt" if each list is a domain of its own; or "" for none.'
        )
    if len(families) == 1:
        own_names = [_List(entry.file, _bare_name(entry.file), "") for entry in families[0]]
        keep = _stand_alone(families[0], usual) and all(reading.wanted(entry.domain) for entry in own_names)
        chosen += own_names if keep else families[0]
    if chosen or len(finder.top_folders.keys() - set(PART_NAMES)) > 1 or len({file.parent for file in lists}) != 1:
        return chosen
    # The folders do not tell the domains apart, so only the lists' names can.
    chosen = _by_name(lists, finder)
    return chosen if len({entry.domain for entry in chosen}) > 1 and not families else []


def _families(lists: list[Path], reading: Reading, finder: PathFinder) -> list[list[_List]]:
    """Group lists by the pattern of their paths, and return the groups that cover several domains."""
    entries = filter(None, (_by_folder(file, reading, finder) for file in lists))
    by_pattern = group_by(entries, lambda entry: re.sub(r"\{part\}|[\s_./-]", "", entry.pattern.lower()))
    return [family for family in by_pattern.values() if len({entry.domain for entry in family}) > 1]


def _stand_alone(family: list[_List], usual: list[Path]) -> bool:
    """Return whether each folder has one list, in the usual place, whose paths go through that folder.

    Such lists keep their own names, because stored runs know `amazon_31.txt` as the domain amazon_31.
    """
    return len({entry.domain for entry in family}) == len(family) and all(
        entry.file in usual
        and name_key(entry.domain) in map(name_key, written_parts("/".join(first_lines(entry.file))))
        for entry in family
    )


def _by_name(files: Iterable[Path], finder: PathFinder) -> list[_List]:
    """Return the lists with the domain and the part that their file names give, without a readme or the like."""
    lists = []
    for file in files:
        stem = _stem(file)
        domain, part = (stem, "") if name_key(stem) in finder.domain_folders else domain_and_part(stem)
        lists.append(_List(file, domain, part))
    return [e for e in lists if e.domain.casefold() not in _NOT_DOMAINS or name_key(e.domain) in finder.top_folders]


def _by_folder(file: Path, reading: Reading, finder: PathFinder) -> _List | None:
    """Return a list with the domain whose folder is named somewhere in the list's path, or None if none is.

    If several are named, the longest name wins, and then the last.
    """
    path = reading.name(file)
    words = list(re.finditer(r"(?:(?!List\b)[^\s_./-])+", path))
    spans = []
    for at, first in enumerate(words):
        for last in words[at:]:
            key = name_key(path[first.start() : last.end()])
            found = finder.domain_folders.get(key)
            if found and key not in (*PART_NAMES, "images") and not finder.is_wrapper(found):
                spans.append((last.end() - first.start(), first.start(), found))
    if not spans:
        return None
    length, start, folder = max(spans)
    pattern = re.sub(rf"(?<![^\s_./-]){re.escape(path[start : start + length])}(?![^\s_./L-])", "{domain}", path)
    parts = list(re.finditer(rf"(?i)(?<![^\s_./-])({PART_NAME})(?![^\s_./-])", pattern))
    if not parts:
        return _List(file, folder.name, "", pattern)
    part = parts[-1]
    return _List(file, folder.name, part[0].lower(), f"{pattern[: part.start()]}{{part}}{pattern[part.end() :]}")


def _has_labels(file: Path) -> bool:
    """Return whether a list gives labels, and not only paths, or sizes, checksums or captions."""
    lines = [trimmed(line) for line in first_lines(file)]
    matches = map(ENTRY.fullmatch, lines[:-1] or lines)  # the last line may be cut short
    entries = [(match["path"], trimmed(match["label"] or "")) for match in matches if match]
    labels = [label for _, label in entries]
    if not any(labels) or any(re.search(r"[,;|\t]", label) or SEVERAL_LABELS.fullmatch(label) for label in labels):
        return False
    if re.search(r"(?i)[,;|\t][\s\"]*(width|height|size|bytes|score|id)$", lines[0]):
        return False
    are_numbers = all(re.fullmatch(r"-?\d{1,4}(\.0*)?", label) for label in labels)
    are_folders = all(name_key(label) in map(name_key, written_parts(path)) for path, label in entries)
    repeat = 2 * len(set(labels)) <= len(labels)
    return are_numbers or are_folders or repeat
