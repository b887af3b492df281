"""What a reader is given and what it returns. The samples that it found are hashed, ordered and checked later."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray

from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.spelling import look_up, name_key
from mudabench.data.arrays.sparse import SparseRows
from mudabench.data.parquet_images import ParquetImage
from mudabench.data.recordings.recording import RecordingFormat
from mudabench.data.settings import SETTINGS_FILE, DatasetSettings, PixelRange, Recodes
from mudabench.data.tables.questions import Question
from mudabench.data.tables.schema import Schema

PartName = Literal["train", "test"]

TRAIN_NAMES = ("train", "training")
TEST_NAMES = ("test", "testing", "val", "valid", "validation", "crossval")  # in order of preference
PART_NAMES = (*TRAIN_NAMES, *TEST_NAMES)
PART_NAME = "|".join(PART_NAMES)
PART_ENDING = rf"[\s_-](?P<part>{PART_NAME})"


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The context of reading one data set: its folder and settings, and the warnings and questions so far."""

    root: Path
    settings: DatasetSettings = field(default_factory=DatasetSettings)
    wanted: Callable[[str], bool] = lambda domain: True  # whether to read the domain with this name
    warnings: list[str] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)  # the reading goes on, so that all are asked at once
    new_site: str | None = None  # for `adapt`: this site, and any with no labels, is not divided into parts
    # What the caller already knows of the samples, so that a reader need not guess it.
    modality: str | None = None
    feature_count: int | None = None
    feature_names: Sequence[str] = ()
    schema: Schema | None = None
    recording: RecordingFormat | None = None
    channel_count: int | None = None
    model_sites: Sequence[str] = ()  # a saved model's target, and then its sources
    divides_rows: bool = True  # whether a table's rows are divided by its domain and split columns

    def name(self, path: Path) -> str:
        """Return a path as messages show it, relative to the data set's folder."""
        return path.relative_to(self.root).as_posix()

    def recodes(self, site: str) -> Recodes:
        """Return the recodings for a site. A saved model treats a site that it does not know as its own target."""
        known = (*self.model_sites, *self.settings.recode)
        if self.model_sites and name_key(site) not in map(name_key, known):
            site = self.model_sites[0]
        return look_up(self.settings.recode, site) or {}


@dataclass(kw_only=True)
class FoundSplit:
    """The samples of one part of one domain, in the order in which they were read."""

    content: list[Path] | list[ParquetImage] | NDArray[Any] | SparseRows
    names: list[str]
    labels: list[str]  # empty where a sample has none
    modality: str  # its name
    written: list[str] | None = None  # the labels as the file has them, if the reader tidied them
    ids: list[str] = field(default_factory=list)  # from a table's id column
    digests: list[bytes] = field(default_factory=list)  # where the samples are not to be hashed as they are held
    alias: str = ""  # its file's stem, if that names its domain
    pixel_range: PixelRange | None = None
    feature_names: tuple[str, ...] = ()
    schema: Schema | None = None  # of a table
    recording: RecordingFormat | None = None  # of signals
    shape: tuple[int, ...] = ()  # of one sample in an array, as it is stored
    extremes: tuple[float, float] = (0, 0)  # of an array's values, as they are stored


FoundDomain = dict[PartName, FoundSplit]


@dataclass(frozen=True, kw_only=True)
class Found:
    """The domains that a reader found."""

    reading: Reading
    layout: str  # completes "Read from ..."
    domains: dict[str, FoundDomain]
    takes_settings: bool = True  # whether a `dataset.toml` could change how these files are read


def image_split(root: Path, labelled_paths: list[tuple[Path, str]]) -> FoundSplit:
    """Return a split of image files, each named by its path within `root`."""
    prefix = f"{root.as_posix().rstrip('/')}/"
    return FoundSplit(
        content=[path for path, _ in labelled_paths],
        names=[path.as_posix().removeprefix(prefix) for path, _ in labelled_paths],
        labels=[label for _, label in labelled_paths],
        modality="images",
    )


def domain_and_part(stem: str) -> tuple[str, str]:
    """Split a file's stem into its domain and its part, which is empty if the stem names none.

    `north_train`, `north_train_v2` and `train_north` are all the training part of north.
    """
    match = re.fullmatch(rf"(?i)(?P<domain>.+?)[\s_.-](?P<part>{PART_NAME})(?:[\s_.-].*)?", stem)
    match = match or re.fullmatch(rf"(?i)(?P<part>{PART_NAME})[\s_.-](?P<domain>.+)", stem)
    return (match["domain"], match["part"].lower()) if match else (stem, "")


def choose_files(domain: str, files: Iterable[tuple[str, Path]], reading: Reading) -> dict[PartName, Path]:
    """Choose the file of a domain's training part, and of any test part. Each file comes with its name's part."""
    by_part: dict[str, Path] = {}
    for part, file in files:
        if (twin := by_part.setdefault(part, file)) != file:
            raise MudabenchError(f"{twin} and {file} hold the same domain. Keep one.")
    train = [by_part[part] for part in TRAIN_NAMES if part in by_part]
    tests = [by_part[part] for part in TEST_NAMES if part in by_part]
    if len(train) == 1 and tests:
        for unused in (file for file in by_part.values() if file not in (train[0], tests[0])):
            reading.warnings.append(f"{unused.name} is not used: the parts are {train[0].name} and {tests[0].name}.")
        return {"train": train[0], "test": tests[0]}
    first, *others = by_part.values()
    if others or tests:
        raise MudabenchError(
            f"{' and '.join(file.name for file in by_part.values())}: to hold the parts of one domain, {domain} needs "
            f"both {domain}_train{first.suffix} and {domain}_test{first.suffix}, or else {domain}{first.suffix} alone."
        )
    return {"train": first}


def choose_rows(
    file: Path, domain: str, splits: Sequence[tuple[int, str]], reading: Reading
) -> dict[PartName, list[int]]:
    """Return the positions of each part's rows, given the line number and the split of each row of a domain."""
    for line, split in splits:
        if split and split.casefold() not in PART_NAMES:
            raise MudabenchError(
                f"{file}, line {line}: the split must be train, val or test, not {split!r}. "
                f'To use all rows as one part, write columns.split = "" in {SETTINGS_FILE}.'
            )
    words = [split.casefold() if split.casefold() in TEST_NAMES else "train" for _, split in splits]
    if reading.new_site is not None:  # every row of a new site is predicted, so none may be dropped
        words = ["train" if word == "train" else "test" for word in words]
    rows = group_by(range(len(words)), words.__getitem__)
    tests = [word for word in TEST_NAMES if word in rows]
    for unused in tests[1:]:
        reading.warnings.append(
            f"{file.name}: the {unused} rows of {domain} are not used, since it has {tests[0]} rows."
        )
    chosen: dict[PartName, str] = {"train": "train", "test": tests[0] if tests else ""}
    return {part: rows[word] for part, word in chosen.items() if word in rows}
