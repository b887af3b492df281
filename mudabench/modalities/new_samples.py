"""Reading the samples that a saved model is asked to predict. They are read once, so nothing is cached."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mudabench.core.errors import UsageError
from mudabench.data.arrays.rows import ArrayPlace, array_split
from mudabench.data.assemble import refuse_open_questions
from mudabench.data.layouts.folders import unread_images
from mudabench.data.layouts.found import FoundSplit, Reading, domain_and_part, image_split
from mudabench.data.layouts.joining import joined
from mudabench.data.layouts.parquet import all_images, shards_to_read
from mudabench.data.layouts.sample_files import format_of, read_sample_file
from mudabench.data.layouts.tree import children, describe_strays, images_under, outside, stray_links
from mudabench.data.modality_lookup import modality_of_split
from mudabench.data.recordings.recording import RecordingFormat
from mudabench.data.settings import SETTINGS_FILE, DatasetSettings, DeclaredCodes, PixelRange, for_domain, read_settings
from mudabench.data.tables.schema import Schema
from mudabench.modalities.modality import Modality

log = logging.getLogger(__name__)

_LEVELS_ABOVE_AN_IMAGE = 5  # As in <data set>/<domain>/images/train/<class>/.
_ROWS_AT_ONCE = 128


class InputFormat(NamedTuple):
    """What a saved model takes, and how its own data was read.

    `pixel_range` and `codes` hold unless a `dataset.toml` beside or above the new files gives others.
    """

    modality: Modality
    shape: tuple[int, ...]  # The shape of one sample, as the model's feeder takes it.
    feature_names: Sequence[str] = ()
    pixel_range: PixelRange | None = None
    codes: DeclaredCodes = DeclaredCodes()
    schema: Schema | None = None
    recording: RecordingFormat | None = None
    sites: Sequence[str] = ()  # The model's target, and then its sources.
    # If given, this changes the settings that are found beside new files. It also gets `codes`.
    adjust_settings: Callable[[DatasetSettings, DeclaredCodes], DatasetSettings] | None = None


@dataclass
class NewSamples:
    """A reader that gives new samples in batches. `names`, `ids` and `bad_files` fill as the batches are taken.

    It reads arrays and files of arrays. A modality whose samples come in other forms has a subclass.
    """

    expected: InputFormat
    names: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)  # These stay empty unless a table has the model's id column.
    bad_files: dict[str, str] = field(default_factory=dict)

    def batches(self, given: Any) -> Iterator[NDArray[Any]]:
        """Read a path, or one or more samples in memory. A sample that has no path is named by its position."""
        if isinstance(given, str | os.PathLike):
            return self.from_split(self.find(Path(given)), given)
        if isinstance(given, Image.Image):
            given = [given]
        if not isinstance(given, Iterable) or isinstance(given, bytes):
            raise UsageError(f"Give a path, a PIL image or an array, or a list of them, not {type(given).__name__}.")
        return self.from_memory(given)

    def from_memory(self, given: Any) -> Iterator[NDArray[Any]]:
        """Return the batches of an array or a list."""
        try:
            x = given if hasattr(given, "tocsr") else np.asarray(given)
        except ValueError as error:
            raise UsageError("The rows differ in length. Give each all of its features.") from error
        return self.from_split(self.checked_array(self.as_batch(x)), "the array")

    def as_batch(self, x: Any) -> Any:
        """Return the array with a first axis of samples, which a single sample lacks."""
        return x[None] if x.ndim == len(self.expected.shape) else x

    def checked_array(self, x: Any) -> FoundSplit:
        """Check an array in memory as an array in a file is checked."""
        reading = self.reading(Path())
        split = array_split(reading, ArrayPlace(Path("The array"), ""), x, None)
        refuse_open_questions(reading, {"": [split]})
        warn_once_each(reading.warnings)
        return replace(split, names=list(map(str, range(len(split.names)))))

    def from_split(self, split: FoundSplit, given: object) -> Iterator[NDArray[Any]]:
        """Yield the batches of what a reader found. `given` names it in a refusal."""
        self.require_match(split, given)
        content = split.content
        assert not isinstance(content, list)
        self.names += split.names
        self.ids += split.ids
        for start in range(0, len(content), _ROWS_AT_ONCE):
            end = min(start + _ROWS_AT_ONCE, len(content))
            yield content[np.arange(start, end)]

    def require_match(self, split: FoundSplit, given: object) -> None:
        """Refuse samples of another modality or shape than the model takes."""
        shape = () if isinstance(split.content, list) else split.content.shape[1:]
        held = modality_of_split(split).describe_sample(shape)
        wanted = self.expected.modality.describe_sample(self.expected.shape)
        if held != wanted:
            raise UsageError(f"This model takes {wanted}, but {given} holds {held}.{self.advice_on_mismatch(shape)}")

    def advice_on_mismatch(self, shape: tuple[int, ...]) -> str:
        """Return any sentence to add, after a space, when samples of this shape are refused."""
        return ""

    def find(self, path: Path) -> FoundSplit:
        """Return one image, all the images under a folder, or the samples of a file (its test part, if it has one)."""
        if not path.exists():
            raise UsageError(f"{path} does not exist. Give a file of samples, or a folder of images or recordings.")
        path = path.absolute()
        reading, domain = self.reading_near(path)
        if shards := shards_to_read(reading, path):
            split = all_images(reading, shards, path if path.is_dir() else path.parent)
        elif not path.is_dir() and self.holds_many_samples(path):
            sheets = read_sample_file(reading, path, domain)
            split = joined([parts.get("test", parts["train"]) for parts in sheets])
            refuse_open_questions(reading, {"": [split]})
        else:
            split = self.read_single_files(path, reading, domain)
        warn_once_each(reading.warnings)
        return replace(split, pixel_range=for_domain(reading.settings.pixel_range, domain))

    def read_single_files(self, path: Path, reading: Reading, domain: str) -> FoundSplit:
        """Return the sample in a file, or the samples in all files under a folder."""
        return _images_in_folder(path, reading) if path.is_dir() else image_split(path.parent, [(path, "")])

    def holds_many_samples(self, file: Path) -> bool:
        """Return whether the file is an array or a table. Any other file is taken for one image."""
        return bool(format_of(file))

    def reading_near(self, path: Path) -> tuple[Reading, str]:
        """Return a reading with the settings nearest to the path, and the domain that the path is in under them."""
        for settings_file in settings_near(path):
            folder = settings_file.parent
            if settings := read_settings(folder):
                top = Path(*path.relative_to(folder).parts[:1])
                named = domain_and_part(top.stem)[0] if (folder / top).is_file() else top.name
                domain = named or path.name
                return self.reading(folder, settings, domain), domain
        return self.reading(path), path.stem

    def reading(self, root: Path, settings: DatasetSettings | None = None, domain: str = "") -> Reading:
        """Return how to read new files: by their own `settings`, and by the model's where those say nothing."""
        expected = self.expected
        settings = settings or DatasetSettings()
        if expected.adjust_settings:
            settings = expected.adjust_settings(settings, expected.codes)
        codes = {
            "missing": settings.columns.missing or expected.codes.missing,
            "real": settings.columns.real or expected.codes.real,
        }
        merged = {
            "pixel_range": for_domain(settings.pixel_range, domain) or expected.pixel_range,
            "columns": settings.columns.model_copy(update=codes),
            "recode": expected.codes.recode | settings.recode,
        }
        return Reading(
            root=root,
            settings=settings.model_copy(update=merged),
            modality=expected.modality.name,
            feature_count=expected.shape[0] if expected.modality.has_columns and expected.shape else None,
            feature_names=expected.feature_names,
            schema=expected.schema,
            model_sites=expected.sites,
            divides_rows=False,
        )


def _images_in_folder(folder: Path, reading: Reading) -> FoundSplit:
    strays = stray_links(folder, children(folder)[0])
    images = outside(strays, images_under(folder))
    split = image_split(folder, [(image, "") for image in images])
    if not split.names:
        raise UsageError(f"{folder} holds no images.")
    reading.warnings.extend([*unread_images(folder), *describe_strays(folder, strays)])
    return split


def settings_near(path: Path) -> list[Path]:
    """Return where a `dataset.toml` is looked for, the nearest place first."""
    return [folder / SETTINGS_FILE for folder in (path, *path.parents[:_LEVELS_ABOVE_AN_IMAGE])]


def warn_once_each(warnings: Iterable[str]) -> None:
    for warning in dict.fromkeys(filter(None, warnings)):
        log.warning("Warning: %s", warning)
