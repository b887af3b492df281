"""Files that each hold many samples, as arrays, svmlight lines or a table, and the domains that their names give."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.spelling import name_key
from mudabench.core.text import some_of
from mudabench.data.arrays.array_files import ARRAY_SUFFIXES, read_array_file
from mudabench.data.arrays.svmlight import read_svmlight, reads_as_svmlight
from mudabench.data.layouts.found import (
    PART_NAMES,
    Found,
    FoundDomain,
    PartName,
    Reading,
    choose_files,
    domain_and_part,
)
from mudabench.data.layouts.text import first_lines
from mudabench.data.layouts.tree import children, images_under, is_image
from mudabench.data.table_files.frames import FRAME_SUFFIXES
from mudabench.data.table_files.table_file import TABLES
from mudabench.data.tables.domains import read_tables, reads_as_table

_Contents = dict[Path, dict[str, FoundDomain]]

_TABLE_SUFFIXES = (*TABLES, ".tab", ".txt", ".dat", ".data", *(f".{part}" for part in PART_NAMES))
_AFTER_TEXT = (".parquet", ".xlsx", ".dta", ".jsonl", ".arff")  # of tables with one name, the order of preference
_NEVER_DATA = ("readme", "licen", "~$")  # how their names begin; the last is Excel's mark of an open workbook
# Any other file may be meant as data. There are fewer kinds of notes and code than there are formats of data.
_NOTES_AND_CODE = re.compile(
    r"(?i)(\.(txt|md|rst|names|log|html?|pdf|docx?|odt|rtf|pptx?|tex|bib|cff|svg|toml|ya?ml|ini|cfg|lock"
    r"|py|ipynb|sh|bat|r|rmd|qmd|rproj|m|do|sas|sps|jl))?"
)
UNREAD_REASON = "that format is not read. If it holds samples, save them as CSV"


def _read_arrays(reading: Reading, domains: Mapping[Path, str]) -> _Contents:
    return {file: {domain: read_array_file(reading, file, domain)} for file, domain in domains.items()}


def _read_svmlight(reading: Reading, domains: Mapping[Path, str]) -> _Contents:
    return {file: {domains[file]: {"train": split}} for file, split in read_svmlight(reading, domains).items()}


# If a folder has several formats, the first wins.
_READERS: dict[str, Callable[[Reading, Mapping[Path, str]], _Contents]] = {
    "array files": _read_arrays,
    "svmlight files": _read_svmlight,
    "tables": read_tables,
}


def format_of(file: Path) -> str | None:
    if file.suffix.lower() in ARRAY_SUFFIXES:
        return "array files"
    if is_image(file):
        return None
    if file.suffix.lower() not in FRAME_SUFFIXES and reads_as_svmlight(file):
        return "svmlight files"
    return "tables" if file.suffix.lower() in _TABLE_SUFFIXES and reads_as_table(file) else None


def is_unread_format(file: Path) -> bool:
    """Return whether a file may be meant as data, and is in a format that has no reader."""
    has_reader = is_image(file) or file.suffix.lower() in TABLES or format_of(file)
    return not (has_reader or _NOTES_AND_CODE.fullmatch(file.suffix) or file.name.casefold().startswith(_NEVER_DATA))


def read_sample_file(reading: Reading, file: Path, domain: str) -> list[FoundDomain]:
    """Return the samples of one file: a workbook's by sheet, and any other's as one domain."""
    return list(_READERS[format_of(file) or "tables"](reading, {file: domain})[file].values())


def read_sample_files(reading: Reading) -> Found | None:
    """None if there are no such files."""
    by_format = _by_format(reading.root)
    layout = next((name for name in _READERS if name in by_format), "")
    files = by_format.pop(layout, [])
    files = _without_copies(files, reading.warnings)
    left_out = list(_left_out(by_format, files, layout))
    reading.warnings.extend(left_out)
    if not files:
        return None

    named = _by_domain(files, reading)
    named = {name: parts for name, parts in named.items() if reading.wanted(name) or layout == "tables"}
    names = {file: name for name, parts in named.items() for file in parts.values()}
    contents = _READERS[layout](reading, names) if names else {}
    if len(files) == 1 and reading.questions:
        # A lone table is asked for its domain column, though the other domains may be in the files that were left out.
        first = reading.questions[0]
        reading.questions[0] = replace(first, finding=" ".join([*left_out, first.finding]))
    domains: dict[str, FoundDomain] = {}
    for file_part, file in (item for parts in named.values() for item in parts.items()):
        for name, parts in contents[file].items():
            for part, split in parts.items() if reading.wanted(name) else ():
                split.alias = file.stem if name == names[file] else ""
                if domains.setdefault(name, {}).setdefault(file_part if part == "train" else part, split) is not split:
                    raise MudabenchError(f"{file} and another file hold the same part of {name}. Keep one.")
    if reading.settings.columns.split == "":  # a domain that is only in the file of tests is whole there
        domains = {name: parts if "train" in parts else {"train": parts["test"]} for name, parts in domains.items()}
    example = f"such as {next(iter(names), files[0]).name}"
    if _shared_ending([file.stem for file in files]) and domains.keys() == named.keys():
        example = f"({', '.join(f'{name} is {file.name}' for file, name in names.items())})"
    return Found(reading=reading, layout=f"{layout} {example}", domains=domains)


def _without_copies(files: list[Path], warnings: list[str]) -> list[Path]:
    """Keep the preferred format of a table that is saved in several."""

    def rank(file: Path) -> int:
        return _AFTER_TEXT.index(file.suffix.lower()) if file.suffix.lower() in _AFTER_TEXT else -1

    best = {stem: min(alike, key=rank) for stem, alike in group_by(files, lambda file: file.stem).items()}
    copies = [file for file in files if rank(file) > rank(best[file.stem])]
    if copies:
        used = list(dict.fromkeys(best[file.stem].name for file in copies))
        warnings.append(f"{some_of([file.name for file in copies])} not used, in favour of {some_of(used)}.")
    return [file for file in files if file not in copies]


def _by_format(root: Path) -> dict[str | None, list[Path]]:
    """A table that shows no rows of numbers counts if it has another's columns, or if there is no other data."""
    formats = {file: format_of(file) for file in children(root)[1]}
    if not any(formats.values()) and not any(images_under(root)):
        formats |= {file: "tables" for file in formats if file.suffix.lower() in TABLES}
    tables = [file for file in formats if file.suffix.lower() in _TABLE_SUFFIXES]
    tops = {file: {name for line in first_lines(file)[:1] for name in re.split(r"[,;|\t]", line)} for file in tables}
    headers = [tops[file] for file in tables if formats[file] and len(tops[file]) > 1]
    for file in (file for file in tables if not formats[file]):
        if any(tops[file] and tops[file] <= header and len(header - tops[file]) <= 1 for header in headers):
            formats[file] = "tables"
    return group_by(formats, formats.get)


def _left_out(by_format: Mapping[str | None, list[Path]], used: list[Path], layout: str) -> Iterator[str]:
    """A warning for the files that may be meant as domains, and are not read."""
    suffixes = {file.suffix.lower() for file in used}
    stems = {name for file in used for name in (file.stem, file.name)}  # of north.sav, and of north.csv.gz
    labels = tuple(f"{file.stem}_" for file in used if file.suffix.lower() == ".npz")  # beside a sparse matrix

    def reason(kind: str | None, file: Path) -> str:
        suffix = file.suffix.lower()
        if kind:
            return f"the data set is read from its {layout}"
        if suffix in (*TABLES, *suffixes):
            return "" if file.name.casefold().startswith(_NEVER_DATA) else "no rows of features were found there"
        is_converted = file.stem in stems
        holds_labels = suffix == ".npy" and file.name.startswith(labels)
        return UNREAD_REASON if is_unread_format(file) and not is_converted and not holds_labels else ""

    reasons = {file.name: reason(kind, file) for kind, files in by_format.items() for file in files}
    yield from (
        f"{some_of(names, 20)} not used: {why}." for why, names in group_by(reasons, reasons.get).items() if why
    )


def _by_domain(files: Sequence[Path], reading: Reading) -> dict[str, dict[PartName, Path]]:
    stems = [file.name if file.suffix[1:].lower() in PART_NAMES else file.stem for file in files]
    stems = [stem.removesuffix(_shared_ending(stems)) or stem for stem in stems]
    named = [(*domain_and_part(stem), file) for stem, file in zip(stems, files, strict=True)]
    if {stem.casefold() for stem in stems} <= set(PART_NAMES) and files[0].suffix.lower() not in ARRAY_SUFFIXES:
        named = [(reading.root.name, stem.casefold(), file) for stem, file in zip(stems, files, strict=True)]
    groups = group_by(named, lambda entry: name_key(entry[0]))
    if len(groups) == len(files):  # with no domain in two files, a word such as "test" is only part of a name
        return {stem: {"train": file} for stem, file in zip(stems, files, strict=True)}
    return {own[0][0]: choose_files(own[0][0], [entry[1:] for entry in own], reading) for own in groups.values()}


def _shared_ending(stems: Sequence[str]) -> str:
    """`amazon_SURF_L10` is amazon, if all end so."""
    endings = [stems[0][cut.start() :] for cut in re.finditer("_", stems[0])]
    return next((end for end in endings if len(stems) > 1 and all(stem.endswith(end) for stem in stems)), "")
