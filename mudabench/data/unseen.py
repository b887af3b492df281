"""Samples for a saved model to predict, from files or from memory. They are read once, so nothing is cached."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from PIL import Image

from mudabench.core.errors import MudabenchError, UsageError
from mudabench.data.arrays.rows import ArrayPlace, array_split
from mudabench.data.assemble import refuse_open_questions
from mudabench.data.checks.summary import pixel_misfit
from mudabench.data.images import BadImage, Facts, decode, read_file, resized
from mudabench.data.layouts.folders import unread_images
from mudabench.data.layouts.found import FoundSplit, Reading, domain_and_part, image_split
from mudabench.data.layouts.joining import joined
from mudabench.data.layouts.sample_files import UNREAD_REASON, format_of, is_unread_format, read_sample_file
from mudabench.data.layouts.tree import children, describe_strays, images_under, outside, stray_links
from mudabench.data.samples import in_blocks
from mudabench.data.settings import SETTINGS_FILE, DatasetSettings, DeclaredCodes, PixelRange, for_domain, read_settings
from mudabench.data.table_files.table_file import TABLES
from mudabench.data.tables.cells import InputTable
from mudabench.data.tables.domains import table_domains
from mudabench.data.tables.schema import Schema

log = logging.getLogger(__name__)

_LEVELS_ABOVE_AN_IMAGE = 5  # as in <data set>/<domain>/images/train/<class>/
_ROWS_AT_ONCE = 128


class Wanted(NamedTuple):
    """What a model takes."""

    width: int = 0  # of a row of features; 0 for images
    feature_names: Sequence[str] = ()
    pixel_range: PixelRange | None = None  # holds unless a `dataset.toml` beside or above the files gives one
    side: int = 0
    codes: DeclaredCodes = DeclaredCodes()  # likewise
    schema: Schema | None = None
    sites: Sequence[str] = ()  # its target, and then its sources

    def reading(self, root: Path, settings: DatasetSettings | None = None, domain: str = "") -> Reading:
        settings = settings or DatasetSettings()
        scale = for_domain(settings.pixel_range, domain) or self.pixel_range
        codes = {name: getattr(settings.columns, name) or getattr(self.codes, name) for name in ("missing", "real")}
        columns = settings.columns.model_copy(update=codes)
        settings = settings.model_copy(
            update={"pixel_range": scale, "columns": columns, "recode": self.codes.recode | settings.recode}
        )
        return Reading(
            root=root,
            settings=settings,
            kind="features" if self.width else "images",
            feature_count=self.width or None,
            feature_names=self.feature_names,
            schema=self.schema,
            model_sites=self.sites,
            divides_rows=False,
        )

    def require(self, width: int, given: object) -> None:
        wanted, held = (f"rows of {count} features" if count else "images" for count in (self.width, width))
        if held == wanted:
            return
        message = f"This model takes {wanted}, but {given} holds {held}."
        if 0 < self.width < width:
            message += (
                " If it was trained with columns.ignore, take those columns out, or put that line in a "
                f"{SETTINGS_FILE} beside the file."
            )
        raise UsageError(message)


class _Picture(NamedTuple):
    name: str
    content: Path | Image.Image | NDArray[Any]
    scale: PixelRange | None


@dataclass
class Unseen:
    """Gives batches of uint8 images or float32 rows. `names` and `bad_files` fill as those are taken."""

    wanted: Wanted
    names: list[str] = field(default_factory=list)
    ids: list[str] = field(default_factory=list)  # if a table has the model's id column
    bad_files: dict[str, str] = field(default_factory=dict)

    def batches(self, given: Any) -> Iterator[NDArray[Any]]:
        """A path, an image or an array, or several. What has no path is named by its position."""
        if isinstance(given, str | os.PathLike):
            return self._from_split(find_unlabelled(Path(given), self.wanted), given)
        if isinstance(given, Image.Image):
            given = [given]
        if not isinstance(given, Iterable) or isinstance(given, bytes):
            raise UsageError(f"Give a path, a PIL image or an array, or a list of them, not {type(given).__name__}.")
        if self.wanted.width or hasattr(given, "shape"):
            return self._from_split(self._array(given), "the array")
        return self._from_pictures([self._picture(place, item) for place, item in enumerate(given)], "the list")

    def _picture(self, place: int, item: Any) -> _Picture:
        if isinstance(item, str | os.PathLike):
            reading, domain = _reading_near(Path(item).absolute(), self.wanted)
            return _Picture(os.fspath(item), Path(item), for_domain(reading.settings.pixel_range, domain))
        if isinstance(item, Image.Image):
            return _Picture(str(place), item, self.wanted.pixel_range)
        return _Picture(str(place), np.asarray(self._checked(np.asarray(item)[None]).content)[0], None)

    def _array(self, given: Any) -> FoundSplit:
        """One sample or a batch of them."""
        if isinstance(given, pd.Series | Mapping) and all(isinstance(name, str) for name in dict(given)):
            given = pd.DataFrame([dict(given)])
        if isinstance(given, pd.DataFrame) and self.wanted.feature_names:
            return self._frame(given)
        try:
            x = given if hasattr(given, "tocsr") else np.asarray(given)
        except ValueError as error:
            raise UsageError("The rows differ in length. Give each all of its features.") from error
        if self.wanted.width:
            return self._checked(x[None] if x.ndim == 1 else x)
        single = x.ndim == 2 or (x.ndim == 3 and x.shape[2] in (1, 3, 4))
        if not single and x.ndim == 3 and len(x) == 3:
            raise UsageError(f"The shape {x.shape} may be one colour image or three grey ones. Give [x] or list(x).")
        return self._checked(x[None] if single else x)

    def _frame(self, frame: pd.DataFrame) -> FoundSplit:
        """As a table in a file is."""
        reading = self.wanted.reading(Path())
        try:
            table = InputTable.of_frame(frame, Path("The table"))
            [domains] = table_domains(reading, [table], [""])
            refuse_open_questions(reading, {"": [domains[""]["train"]]})
        except MudabenchError as error:
            raise UsageError(str(error)) from error
        _warn(reading.warnings)
        return replace(domains[""]["train"], names=list(map(str, table.row_numbers)))

    def _checked(self, x: Any) -> FoundSplit:
        """As an array file is."""
        if not self.wanted.width and x.ndim == 4 and x.shape[3] == 4 and x.dtype == np.uint8:
            x = np.array([decode(Image.fromarray(transparent))[0] for transparent in x])
        reading = self.wanted.reading(Path())
        split = array_split(reading, ArrayPlace(Path("The array"), ""), x, None)
        refuse_open_questions(reading, {"": [split]})
        _warn(reading.warnings)
        return replace(split, names=list(map(str, range(len(split.names)))))

    def _from_split(self, split: FoundSplit, given: object) -> Iterator[NDArray[Any]]:
        content = split.content
        if isinstance(content, list) or content.ndim > 2:
            self.wanted.require(0, given)
            pictures = [_Picture(name, content[row], split.pixel_range) for row, name in enumerate(split.names)]
            yield from self._from_pictures(pictures, Path(str(given)).name)
            return
        self.wanted.require(content.shape[1], given)
        self.names += split.names
        self.ids += split.ids
        for start in range(0, len(content), _ROWS_AT_ONCE):
            yield content[np.arange(start, min(start + _ROWS_AT_ONCE, len(content)))]

    def _from_pictures(self, pictures: Sequence[_Picture], place: str) -> Iterator[NDArray[Any]]:
        def read(row: int) -> tuple[NDArray[np.uint8], Facts] | None:
            name, content, scale = pictures[row]
            try:
                if isinstance(content, np.ndarray):
                    content = Image.fromarray(content)
                image, facts = decode(read_file(content) if isinstance(content, Path) else content, scale)
            except BadImage as error:
                self.bad_files[name] = str(error)
                return None
            return resized(image, self.wanted.side), facts

        names, facts = (picture.name for picture in pictures), []
        for block in in_blocks(read, len(pictures)):
            if good := [(name, *outcome) for outcome, name in zip(block, names, strict=False) if outcome]:
                self.names += [name for name, _, _ in good]
                facts += [image_facts for _, _, image_facts in good]
                yield np.stack([pixels for _, pixels, _ in good])
        if facts:
            _warn([pixel_misfit(place, self.names, np.array(facts, float), pictures[0].scale)[0]])


def find_unlabelled(path: Path, wanted: Wanted) -> FoundSplit:
    """One image, all the images under a folder, or the samples of a file (its test part, if it has one)."""
    if not path.exists():
        raise UsageError(f"{path} does not exist. Give an image, a folder of images, or a file of arrays or features.")
    path = path.absolute()
    reading, domain = _reading_near(path, wanted)
    if path.is_dir():
        strays = stray_links(path, children(path)[0])
        split = image_split(path, [(image, "") for image in outside(strays, images_under(path))])
        if not split.names:
            raise UsageError(f"{path} holds no images.")
        reading.warnings.extend([*unread_images(path), *describe_strays(path, strays)])
    elif format_of(path) or (wanted.width and path.suffix.lower() in TABLES):
        split = joined([parts.get("test", parts["train"]) for parts in read_sample_file(reading, path, domain)])
        refuse_open_questions(reading, {"": [split]})
    elif wanted.width and is_unread_format(path):
        raise UsageError(f"{path} cannot be used: {UNREAD_REASON}.")
    else:
        split = image_split(path.parent, [(path, "")])
    _warn(reading.warnings)
    return replace(split, pixel_range=for_domain(reading.settings.pixel_range, domain))


def settings_near(path: Path) -> list[Path]:
    """Where a `dataset.toml` is looked for, the nearest place first."""
    return [folder / SETTINGS_FILE for folder in (path, *path.parents[:_LEVELS_ABOVE_AN_IMAGE])]


def _reading_near(path: Path, wanted: Wanted) -> tuple[Reading, str]:
    """With the nearest settings, and the domain that the path is in under them."""
    for folder in (file.parent for file in settings_near(path)):
        if settings := read_settings(folder):
            top = Path(*path.relative_to(folder).parts[:1])
            domain = (domain_and_part(top.stem)[0] if (folder / top).is_file() else top.name) or path.name
            return wanted.reading(folder, settings, domain), domain
    return wanted.reading(path), path.stem


def _warn(lines: Iterable[str]) -> None:
    for line in dict.fromkeys(filter(None, lines)):
        log.warning("Warning: %s", line)
