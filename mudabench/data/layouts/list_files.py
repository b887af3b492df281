"""Which text files are lists of images, and of which domain and part each is."""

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
from mudabench.data.layouts.tree import IMAGE_SUFFIXES, children, files_under, image_folders, is_image
from mudabench.data.settings import SETTINGS_FILE, quoted

SEPARATORS = " \t\u00a0,;|"
_IMAGE = "|".join(re.escape(suffix) for suffix in IMAGE_SUFFIXES)
ENTRY = re.compile(rf"(?P<path>.+(?:{_IMAGE}))[\"']?(?:[{SEPARATORS}]+(?P<label>.*))?", re.IGNORECASE)
SEVERAL_LABELS = re.compile(rf"-?\d+[{SEPARATORS}]+[-\d.{SEPARATORS}]+")

TEXT_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv", *(f".{part}" for part in PART_NAMES))
_USUAL_FOLDERS = ("list", "lists", "image_list")
_NOT_DOMAINS = ("readme", "license", "licence", "notes", "all", *PART_NAMES)
_MOST_TEXTS_AMONG_IMAGES = 8  # more are notes on single images


class _List(NamedTuple):
    file: Path
    domain: str
    part: str  # as its name has it, or empty
    pattern: str = ""  # its path, with {domain} and {part} in their places


def trimmed(line: str) -> str:
    return line.strip(SEPARATORS + "\"'\x1a")


def reads_as_list(file: Path) -> bool:
    """Whether most of its first lines name images, as those of a file of notes or class names do not."""
    lines = [line for line in map(trimmed, first_lines(file)) if line and not line.startswith("#")]
    return 2 * sum(bool(ENTRY.fullmatch(line)) for line in lines) > len(lines)


def text_files(reading: Reading) -> list[Path]:
    """All that could be lists or manifests, at any depth. Other data sets beside a benchmark are not searched."""
    folders, files = children(reading.root)
    pictured = image_folders(reading.root)
    texts = [file for file in files if file.name.lower().endswith(TEXT_SUFFIXES)]
    for folder in folders:
        if folder not in pictured or len(pictured) == 1 or reading.wanted(folder.name):
            for parent, own in group_by(files_under(folder, TEXT_SUFFIXES), lambda file: file.parent).items():
                if len(own) <= _MOST_TEXTS_AMONG_IMAGES or not any(map(is_image, children(parent)[1])):
                    texts += own
    return texts


def find_lists(reading: Reading, texts: list[Path], finder: PathFinder) -> dict[str, list[tuple[str, Path]]]:
    """Each domain's lists, with the part in their names. The lists that are left over are named in a warning."""
    if reading.settings.lists == "":
        return {}
    lists = [file for file in texts if reads_as_list(file) or _must_be_list(file, reading, finder)]
    chosen = _as_set(reading) if reading.settings.lists else _as_named(reading, lists, finder)
    chosen = [entry._replace(domain=_spelling(entry.domain, finder)) for entry in chosen]
    # A benchmark leaves some domains out on purpose.
    settled = {e.file for e in chosen if reading.wanted(e.domain) or name_key(e.domain) in finder.domain_folders}
    if unused := [file for file in lists if file not in settled]:
        patterns = (entry.pattern for file in unused if (entry := _by_folder(file, reading, finder)))
        lines = [f"lists = {quoted(pattern)}" for pattern in patterns if pattern != reading.settings.lists]
        lines += [f"manifest = {quoted(reading.name(file))}" for file in unused if file.suffix in (".csv", ".tsv")]
        advice = f" To read from there, write a line such as {lines[0]} in {SETTINGS_FILE}." if lines else ""
        reading.warnings.append(f"Found and not used: {some_of([reading.name(file) for file in unused], 12)}.{advice}")
    places = {(entry.file.parent, entry.file.suffix) for entry in chosen}
    if empty := [f.name for f in texts if (f.parent, f.suffix) in places and f not in settled and not first_lines(f)]:
        reading.warnings.append(f"Empty, and not used: {some_of(empty)}.")
    domains = group_by((entry for entry in chosen if reading.wanted(entry.domain)), lambda e: name_key(e.domain))
    return {own[0].domain: [(entry.part, entry.file) for entry in own] for own in domains.values()}


def _spelling(domain: str, finder: PathFinder) -> str:
    return folder.name if (folder := finder.domain_folders.get(name_key(domain))) else domain


def _in_usual_place(file: Path, reading: Reading) -> bool:
    folders = reading.name(file).casefold().split("/")[:-1]
    return file.suffix.lower() == ".txt" and (not folders or (len(folders) == 1 and folders[0] in _USUAL_FOLDERS))


def _must_be_list(file: Path, reading: Reading, finder: PathFinder) -> bool:
    """One that is called after a domain's folder is read whatever it holds, so that its faults are named."""
    return _in_usual_place(file, reading) and name_key(_bare_name(file)) in finder.top_folders


def _stem(file: Path) -> str:
    stem = file.name if file.suffix[1:].lower() in PART_NAMES else file.stem
    return re.sub(r"(?<=.)((?i:[_-]list)|List)$", "", stem)


def _bare_name(file: Path) -> str:
    return re.sub(rf"(?i)(?<=.)[\s_-]({PART_NAME})$", "", _stem(file))


def _as_set(reading: Reading) -> list[_List]:
    pattern = (reading.settings.lists or "").replace("\\", "/").removeprefix("./")
    if pattern.count("{domain}") == 0:
        raise MudabenchError(f'{SETTINGS_FILE}: lists must hold {{domain}}, as in "splits/{{domain}}_{{part}}.txt".')
    expression = re.escape(pattern).replace(r"\{domain\}", "(?P<domain>[^/]+)", 1).replace(r"\{domain\}", "(?P=domain)")
    expression = expression.replace(r"\{part\}", f"(?P<part>{PART_NAME})", 1).replace(r"\{part\}", "(?P=part)")
    chosen = []
    for file in files_under(reading.root, pattern.rpartition("}")[2].rpartition("/")[2].lower()):
        if (match := re.fullmatch(expression, reading.name(file), re.IGNORECASE)) and reads_as_list(file):
            chosen.append(_List(file, match["domain"], match.groupdict().get("part", "").lower()))
    if not chosen:
        raise MudabenchError(
            f"{SETTINGS_FILE} has lists = {quoted(pattern)}, and no list in {reading.root} is so named."
        )
    return chosen


def _as_named(reading: Reading, lists: list[Path], finder: PathFinder) -> list[_List]:
    """A list in the usual place is a domain's. Others count if several domains have theirs named in the same way."""
    usual = [file for file in lists if _in_usual_place(file, reading)]
    exact = [file for file in usual if name_key(_bare_name(file)) in finder.domain_folders]
    named = [entry for file in lists if file not in exact and (entry := _by_folder(file, reading, finder))]
    families = [
        family
        for family in group_by(named, lambda entry: re.sub(r"\{part\}|[\s_./-]", "", entry.pattern.lower())).values()
        if len({entry.domain for entry in family}) > 1
    ]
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


def _stand_alone(family: list[_List], usual: list[Path]) -> bool:
    """One list for each folder, with paths through it. Stored runs know `amazon_31.txt` as the domain amazon_31."""
    return len({entry.domain for entry in family}) == len(family) and all(
        entry.file in usual
        and name_key(entry.domain) in map(name_key, written_parts("/".join(first_lines(entry.file))))
        for entry in family
    )


def _by_name(files: Iterable[Path], finder: PathFinder) -> list[_List]:
    lists = []
    for file in files:
        stem = _stem(file)
        lists.append(_List(file, *((stem, "") if name_key(stem) in finder.domain_folders else domain_and_part(stem))))
    return [e for e in lists if e.domain.casefold() not in _NOT_DOMAINS or name_key(e.domain) in finder.top_folders]


def _by_folder(file: Path, reading: Reading, finder: PathFinder) -> _List | None:
    """If some words of its path are the name of a domain's folder. The longest such name wins, and then the last."""
    path = reading.name(file)
    words = list(re.finditer(r"(?:(?!List\b)[^\s_./-])+", path))
    spans = [
        (last.end() - first.start(), first.start(), folder)
        for start, first in enumerate(words)
        for last in words[start:]
        if (key := name_key(path[first.start() : last.end()])) not in (*PART_NAMES, "images")
        and (folder := finder.domain_folders.get(key))
        and not finder.is_wrapper(folder)
    ]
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
    """Unlike a bare listing of files, or one of their sizes, checksums or captions."""
    lines = [trimmed(line) for line in first_lines(file)]
    entries = [(m["path"], trimmed(m["label"] or "")) for line in lines[:-1] or lines if (m := ENTRY.fullmatch(line))]
    labels = [label for _, label in entries]
    if not any(labels) or any(re.search(r"[,;|\t]", label) or SEVERAL_LABELS.fullmatch(label) for label in labels):
        return False
    if re.search(r"(?i)[,;|\t][\s\"]*(width|height|size|bytes|score|id)$", lines[0]):
        return False
    return (
        all(re.fullmatch(r"-?\d{1,4}(\.0*)?", label) for label in labels)
        or all(name_key(label) in map(name_key, written_parts(path)) for path, label in entries)
        or 2 * len(set(labels)) <= len(labels)
    )
