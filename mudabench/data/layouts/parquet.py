"""Reads Parquet files with images inside, as the Hugging Face hub keeps them."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.spelling import name_key, usual_spellings
from mudabench.core.text import some_of
from mudabench.data.layouts.found import (
    PART_NAMES,
    Found,
    FoundDomain,
    FoundSplit,
    Reading,
    choose_rows,
    domain_and_part,
)
from mudabench.data.layouts.parquet_columns import Shard
from mudabench.data.layouts.sample_files import format_of
from mudabench.data.layouts.tree import children, files_under, images_under
from mudabench.data.parquet_images import ParquetImage, UnreadableParquet
from mudabench.data.settings import SETTINGS_FILE

MOST_FIGURES = 5  # more image files than these are samples

_SUFFIX = ".parquet"
# As in train-00000-of-00003, which may end in a hash, and in 0000.
_SHARD_NUMBER = re.compile(r"(?:^|[-_])(?:(?P<number>\d+)-of-(?P<total>\d+)(?:-[0-9a-f]+)?|0\d{3,})$")


class _Row(NamedTuple):
    image: ParquetImage
    name: str
    id: str
    label: str = ""
    domain: str = ""
    split: str = ""


def shards_to_read(reading: Reading, path: Path) -> list[Shard]:
    """Return the Parquet files with images inside, given one file or a folder that has them at any depth.

    A folder that also has its samples in another layout gives none. A warning names what is left out.
    """
    if not path.is_dir():
        return _open_shards(reading, [path]) if path.suffix.lower() == _SUFFIX else []
    files = list(files_under(path, _SUFFIX))
    shards = _open_shards(reading, files)
    if not shards:
        return []
    used = [shard.file for shard in shards]
    others = [file for file in children(path)[1] if file not in used and format_of(file)]
    images = list(islice(images_under(path), MOST_FIGURES + 1))
    if len(others) > 1 or len(images) > MOST_FIGURES:
        reading.warnings.append(
            f"{some_of([file.name for file in used])} not used, since there are other samples, such as "
            f"{[*others, *images][0].name}. To read the Parquet files, give them a folder of their own."
        )
        return []
    if unused := sorted({*others, *files}.difference(used)):
        reading.warnings.append(f"{some_of([file.name for file in unused])} not used: no images are inside.")
    return shards


def _open_shards(reading: Reading, files: Sequence[Path]) -> list[Shard]:
    """Return those of the Parquet files that have images inside."""
    opened = []
    failures = {}
    for file in files:
        try:
            opened.append(Shard.open(file, reading.settings.columns))
        except UnreadableParquet as error:
            failures[file] = error
    shards = [shard for shard in opened if shard]
    for file, failure in failures.items():
        if shards or _SHARD_NUMBER.search(file.stem):  # any other may be a table, or no part of the data set
            raise failure
    return shards


def read_shards(reading: Reading, shards: Sequence[Shard]) -> Found:
    """Read the shards as a data set. Where a file has no column for the domain or the split, its path gives them."""
    _refuse_missing_shards([shard.file for shard in shards])
    _refuse_missing_columns(reading, shards)
    places = _places(reading, [shard.file for shard in shards])
    rows = [row for shard in shards for row in _described_rows(reading, shard, *places[shard.file])]
    spellings = usual_spellings(row.domain for row in rows)
    domains: dict[str, FoundDomain] = {}
    for domain, members in group_by(rows, lambda row: spellings[name_key(row.domain)]).items():
        if reading.wanted(domain):
            splits = [(row.image.row, row.split) for row in members]
            for part, positions in choose_rows(members[0].image.file, domain, splits, reading).items():
                chosen = [members[at] for at in positions]
                _refuse_several_folders(domain, chosen)
                domains.setdefault(domain, {})[part] = _split(chosen)
    if not domains:
        found = some_of(sorted(spellings.values())) or "none"
        raise MudabenchError(f"{reading.root} has no rows for this data set. The domains of its rows are: {found}.")
    layout = f"Parquet files of images, such as {reading.name(shards[0].file)}"
    return Found(reading=reading, layout=layout, domains=domains)


def all_images(reading: Reading, shards: Sequence[Shard], folder: Path) -> FoundSplit:
    """Return every image of the shards, with no label, and named by its file's path within `folder`."""
    return _split([row for shard in shards for row in _rows(reading, shard, folder)])


def _rows(reading: Reading, shard: Shard, folder: Path) -> Iterator[_Row]:
    shard.require_images()
    file_name = shard.file.relative_to(folder).as_posix()
    digits = len(str(shard.row_count))
    ids = shard.ids(reading.settings.columns)
    for row in range(shard.row_count):
        image = ParquetImage(shard.file, shard.image_column, row)
        yield _Row(image, f"{file_name}:{row:0{digits}}", ids[row] if ids else "")


def _described_rows(reading: Reading, shard: Shard, file_domain: str, file_part: str) -> Iterator[_Row]:
    """Yield a shard's rows with their labels, domains and splits."""
    settings = reading.settings.columns
    labels = shard.texts(shard.column_of("label", settings))
    domain_column = shard.column_of("domain", settings)
    if not domain_column and not file_domain:
        raise _no_column(shard, "domain", "Or name each file after its domain.")
    domains = shard.texts(domain_column) if domain_column else [file_domain] * shard.row_count
    if "" in domains:
        raise MudabenchError(f"{shard.file}, row {domains.index('')} has no domain. Fill it in, or remove the row.")
    splits = shard.texts(shard.column_of("split", settings))
    if settings.split == "":
        file_part = ""
    for row, label, domain, split in zip(_rows(reading, shard, reading.root), labels, domains, splits, strict=True):
        yield row._replace(label=label, domain=domain, split=split or file_part)


def _split(rows: Sequence[_Row]) -> FoundSplit:
    ids = [row.id for row in rows]
    return FoundSplit(
        content=[row.image for row in rows],
        names=[row.name for row in rows],
        labels=[row.label for row in rows],
        ids=ids if all(ids) else [],
        modality="images",
    )


def _places(reading: Reading, files: Sequence[Path]) -> dict[Path, tuple[str, str]]:
    """Return the domain and the part that each file's path names. Either may be empty.

    The hub keeps a domain as `photo/train-00000-of-00001`, `data/photo-00000-of-00001` or `photo/train/0000`.
    """
    stems = {file: _SHARD_NUMBER.sub("", file.stem) for file in files}
    divided = {stem: domain_and_part(stem) for stem in stems.values()}
    # With no domain under two names, a word such as "test" in `test_site` is only part of a name.
    has_parts = len({name_key(domain) for domain, _ in divided.values()}) < len(divided)
    words = {}
    for file, stem in stems.items():
        folders = file.parent.relative_to(reading.root).parts
        words[file] = [word for word in (*folders, *(divided[stem] if has_parts else [stem])) if word]
    shared = set.intersection(*map(set, words.values()))  # such as data/
    places = {}
    for file, own in words.items():
        parts = [word for word in own if word.casefold() in PART_NAMES]
        domain = "_".join(dict.fromkeys(word for word in own if word not in shared and word not in parts))
        places[file] = (domain, parts[-1] if parts else "")
    return places


def _refuse_missing_shards(files: Sequence[Path]) -> None:
    """Refuse a series such as train-00000-of-00003 that lacks a file, or that lies beside another of its name."""
    matches = {file: _SHARD_NUMBER.search(file.stem) for file in files}
    numbered = [(file, match) for file, match in matches.items() if match and match["total"]]
    for series, members in group_by(numbered, lambda pair: pair[0].parent / pair[0].stem[: pair[1].start()]).items():
        totals = sorted({int(match["total"]) for _, match in members})
        numbers = {int(match["number"]) for _, match in members}
        if len(totals) > 1 or len(numbers) < len(members):
            names = some_of([file.name for file, _ in members])
            raise MudabenchError(f"{series} has the shards of several versions: {names}. Keep those of one.")
        if len(members) < totals[0]:
            first = 1 if totals[0] in numbers else 0  # some writers count from 1
            missing = islice((n for n in range(first, first + totals[0]) if n not in numbers), 5)
            raise MudabenchError(
                f"{series} has only {len(members)} of its {totals[0]} shards. Get the others, such as number "
                f"{', '.join(map(str, missing))}."
            )


def _refuse_missing_columns(reading: Reading, shards: Sequence[Shard]) -> None:
    """Refuse shards that all lack the labels, or all lack a column that the settings name."""
    settings = reading.settings.columns
    for role in ("label", "domain", "split", "id"):
        is_needed = role == "label" or getattr(settings, role)
        if is_needed and not any(shard.column_of(role, settings) for shard in shards):
            raise _no_column(shards[0], role)


def _no_column(shard: Shard, role: str, advice: str = "") -> MudabenchError:
    return MudabenchError(
        f"{shard.file} has no column for the {role}: its columns are {some_of(shard.names, 20)}. Say which it is in "
        f'{SETTINGS_FILE}, as in columns.{role} = "NAME". {advice}'.strip()
    )


def _refuse_several_folders(domain: str, rows: Sequence[_Row]) -> None:
    """Refuse a part that is in several folders. The hub's folders are often versions of the same images."""
    parents = {file.parent for file in {row.image.file for row in rows}}
    folders = sorted({str(parent.parent if parent.name.casefold() in PART_NAMES else parent) for parent in parents})
    if len(folders) > 1:
        raise MudabenchError(
            f"{domain} has rows in {some_of(folders)}, which may be versions of the same images. Give one of those "
            "folders, or move the files into one."
        )
