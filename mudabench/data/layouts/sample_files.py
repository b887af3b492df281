"""Reads files that each hold many samples: arrays, signals, svmlight lines or tables. Their names give the domains."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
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
    FoundSplit,
    PartName,
    Reading,
    choose_files,
    domain_and_part,
)
from mudabench.data.layouts.text import MOST_FEATURE_TEXT_BYTES, first_lines
from mudabench.data.layouts.tree import children, files_under, images_under, is_image
from mudabench.data.recordings.ts_files import read_ts, reads_as_ts
from mudabench.data.table_files.frames import FRAME_SUFFIXES
from mudabench.data.table_files.outline import Outline
from mudabench.data.table_files.table_file import TABLES, outline_file
from mudabench.data.tables.domains import read_tables, reads_as_table
from mudabench.data.tables.roles import marking_names

_Contents = dict[Path, dict[str, FoundDomain]]

_TABLE_SUFFIXES = (*TABLES, ".tab", ".txt", ".dat", ".data", *(f".{part}" for part in PART_NAMES))
_AFTER_TEXT = (".parquet", ".xlsx", ".dta", ".jsonl", ".arff")  # the order of preference among copies of a table
_MOST_FILES_SEARCHED = 20  # in each subfolder, for a site that was put there
_NEVER_DATA = ("readme", "licen", "~$")  # the starts of such names; Excel marks an open workbook with ~$
# Any other file may be meant as data. There are fewer kinds of notes and code than there are formats of data.
_NOTES_AND_CODE = re.compile(
    r"(?i)(\.(txt|md|rst|names|log|html?|pdf|docx?|odt|rtf|pptx?|tex|bib|cff|svg|toml|ya?ml|ini|cfg|lock"
    r"|py|ipynb|sh|bat|r|rmd|qmd|rproj|m|do|sas|sps|jl))"
)
UNREAD_REASON = "that format is not read. If it holds samples, save them as CSV"


def _read_arrays(reading: Reading, domains: Mapping[Path, str]) -> _Contents:
    return {file: {domain: read_array_file(reading, file, domain)} for file, domain in domains.items()}


def _read_svmlight(reading: Reading, domains: Mapping[Path, str]) -> _Contents:
    return {file: {domains[file]: {"train": split}} for file, split in read_svmlight(reading, domains).items()}


def _read_ts(reading: Reading, domains: Mapping[Path, str]) -> _Contents:
    return {file: {domain: {"train": read_ts(file)}} for file, domain in domains.items()}


# If a folder has several formats, the first wins.
_READERS: dict[str, Callable[[Reading, Mapping[Path, str]], _Contents]] = {
    "array files": _read_arrays,
    ".ts files": _read_ts,
    "svmlight files": _read_svmlight,
    "tables": read_tables,
}


def format_of(file: Path) -> str | None:
    """Return which of `_READERS` reads a file, or None if it does not hold samples in any of those formats."""
    if file.suffix.lower() in ARRAY_SUFFIXES:
        return "array files"
    if reads_as_ts(file):
        return ".ts files"
    if is_image(file):
        return None
    if file.suffix.lower() not in FRAME_SUFFIXES and reads_as_svmlight(file):
        return "svmlight files"
    return "tables" if file.suffix.lower() in _TABLE_SUFFIXES and reads_as_table(file) else None


def is_unread_format(file: Path) -> bool:
    """Return whether a file may be meant as data, and is in a format that has no reader."""
    has_reader = is_image(file) or file.suffix.lower() in TABLES or format_of(file)
    if has_reader or file.name.casefold().startswith(_NEVER_DATA):
        return False
    if not file.suffix:  # a Makefile has none either, so only the content can tell
        return reads_as_table(file)
    return not _NOTES_AND_CODE.fullmatch(file.suffix)


def read_sample_file(reading: Reading, file: Path, domain: str) -> list[FoundDomain]:
    """Return the samples of one file: a domain for each sheet of a workbook, and one domain for any other file."""
    return list(_READERS[format_of(file) or "tables"](reading, {file: domain})[file].values())


def read_sample_files(reading: Reading) -> Found | None:
    """Read the files of samples in the root folder, or return None if there are none."""
    by_format = _by_format(reading)
    layout = next((name for name in _READERS if name in by_format), "")
    files = by_format.pop(layout, [])
    files = _without_copies(files, reading.warnings)
    left_out = list(_left_out(by_format, files, layout))
    main_table = None
    if layout == "tables":
        main_table, unrelated = _main_and_unrelated_tables(files, reading)
        files = [file for file in files if file not in unrelated]
        if unrelated:
            left_out.append(
                f"{some_of([file.name for file in unrelated], 20)} not used: almost none of the columns of "
                f"{files[0].name} are there. If that is a domain, give its columns the same names."
            )
    if files:
        left_out += _left_in_subfolders(reading, layout, main_table)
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
    domains = _gather_domains(reading, named, contents)
    if reading.settings.columns.split == "":  # then a domain that is only in the file of test rows is whole there
        domains = {name: parts if "train" in parts else {"train": parts["test"]} for name, parts in domains.items()}
    example = f"such as {next(iter(names), files[0]).name}"
    if _shared_ending([file.stem for file in files]) and domains.keys() == named.keys():
        example = f"({', '.join(f'{name} is {file.name}' for file, name in names.items())})"
    return Found(reading=reading, layout=f"{layout} {example}", domains=domains)


def _gather_domains(
    reading: Reading, named: Mapping[str, Mapping[PartName, Path]], contents: _Contents
) -> dict[str, FoundDomain]:
    """Put the parts of each domain together. `named` has the files by the domain and the part in their names."""
    files = [(name, part, file) for name, parts in named.items() for part, file in parts.items()]
    domains: dict[str, FoundDomain] = {}
    for file_domain, file_part, file in files:
        for name in filter(reading.wanted, contents[file]):
            domain = domains.setdefault(name, {})
            for own_part, split in contents[file][name].items():
                part = file_part if own_part == "train" else own_part
                if part in domain:
                    raise _found_twice(file, name, split)
                split.alias = file.stem if name == file_domain else ""
                domain[part] = split
    return domains


def _found_twice(file: Path, domain: str, split: FoundSplit) -> MudabenchError:
    is_a_sheet = split.names[0].startswith(f"{file.name}:{domain}:")
    if is_a_sheet:
        return MudabenchError(
            f"Each sheet of {file} is taken for a domain, and another file has the domain {domain} too. If each "
            "workbook is one domain, join its sheets in one, or hide all but one."
        )
    return MudabenchError(f"{file} and another file hold the same part of {domain}. Keep one.")


def _outline(file: Path, reading: Reading) -> Outline:
    """Describe a table. One that cannot be read shows no columns, so it is kept, and its fault is named later."""
    known = marking_names(reading.settings.columns)
    try:
        return outline_file(file, MOST_FEATURE_TEXT_BYTES, known, header=reading.settings.header)
    except MudabenchError:
        return Outline.of_rows([], [], known)


def _main_and_unrelated_tables(files: list[Path], reading: Reading) -> tuple[Outline, list[Path]]:
    """Return the likeliest table of samples, and the files with almost none of its columns, such as a codebook."""
    outlines = [_outline(file, reading) for file in files]
    main = max(outlines, key=lambda outline: outline.rank_among(outlines))
    return main, [file for file, outline in zip(files, outlines, strict=True) if outline.is_unrelated_to(main)]


def _left_in_subfolders(reading: Reading, layout: str, main_table: Outline | None) -> Iterator[str]:
    """Yield a warning if subfolders hold files like those that are read, since these may be meant as domains."""

    def may_be_a_domain(file: Path) -> bool:
        if file.with_name("run.json").exists() or format_of(file) != layout:  # a stored run has arrays and tables too
            return False
        return main_table is None or not _outline(file, reading).is_unrelated_to(main_table)

    names = []
    for folder in children(reading.root)[0]:
        if reading.wanted(folder.name) and os.access(folder, os.R_OK):
            searched = islice(files_under(folder), _MOST_FILES_SEARCHED)
            names += [reading.name(file) for file in searched if may_be_a_domain(file)]
    if names:
        yield f"{some_of(names)} not used: subfolders are not read. Move any domain's file up, beside the others."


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


def _by_format(reading: Reading) -> dict[str | None, list[Path]]:
    """Group the files in a folder by `format_of`.

    A table that shows no rows of numbers still counts if it has another table's columns, if another holds texts, or if
    there is no other data.
    """
    root = reading.root
    formats = {file: format_of(file) for file in children(root)[1]}
    if not any(formats.values()) and not any(images_under(root)):
        formats |= {file: "tables" for file in formats if file.suffix.lower() in TABLES}
    tables = [file for file in formats if file.suffix.lower() in _TABLE_SUFFIXES]
    first_rows = {file: _first_row(file) for file in tables}
    headers = [first_rows[file] for file in tables if formats[file] and len(first_rows[file]) > 1]
    for file in tables:
        names = first_rows[file]
        if names and not formats[file] and any(names <= header and len(header - names) <= 1 for header in headers):
            formats[file] = "tables"
    passed_over = [file for file in tables if not formats[file] and file.suffix.lower() in TABLES]
    if passed_over and any(_outline(file, reading).has_sentences for file in tables if formats[file] == "tables"):
        formats |= {file: "tables" for file in passed_over if not file.name.casefold().startswith(_NEVER_DATA)}
    return group_by(formats, formats.get)


def _first_row(file: Path) -> set[str]:
    lines = first_lines(file)
    return set(re.split(r"[,;|\t]", lines[0])) if lines else set()


def _left_out(by_format: Mapping[str | None, list[Path]], used: list[Path], layout: str) -> Iterator[str]:
    """Yield warnings that name the files which may be meant as domains, and are not read."""
    suffixes = {file.suffix.lower() for file in used}
    # Beside north.csv, neither north.sav nor north.csv.gz needs a warning.
    stems = {name for file in used for name in (file.stem, file.name)}
    # The labels of a sparse matrix lie beside it, as north_y.npy.
    labels = tuple(f"{file.stem}_" for file in used if file.suffix.lower() == ".npz")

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
    for why, names in group_by(reasons, reasons.get).items():
        if why:
            yield f"{some_of(names, 20)} not used: {why}."


def _by_domain(files: Sequence[Path], reading: Reading) -> dict[str, dict[PartName, Path]]:
    """Group files by the domain and the part that their names give."""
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
    """Return the ending that all stems share, from an underscore on, such as `_SURF_L10` in `amazon_SURF_L10`."""
    endings = [stems[0][cut.start() :] for cut in re.finditer("_", stems[0])]
    return next((end for end in endings if len(stems) > 1 and all(stem.endswith(end) for stem in stems)), "")
