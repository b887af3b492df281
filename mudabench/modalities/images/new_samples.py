"""Reading new images for a saved model: from files, PIL images or arrays."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mudabench.core.errors import UsageError
from mudabench.data.layouts.found import FoundSplit
from mudabench.data.parquet_images import ParquetImage, with_bytes
from mudabench.data.settings import PixelRange, for_domain
from mudabench.modalities.images.checks import pixel_misfit
from mudabench.modalities.images.decoding import BadImage, Facts, decode, read_file, resized
from mudabench.modalities.images.samples import in_blocks
from mudabench.modalities.new_samples import NewSamples, warn_once_each


class _Picture(NamedTuple):
    name: str
    content: Path | ParquetImage | Image.Image | NDArray[Any]
    scale: PixelRange | None


class NewImages(NewSamples):
    """A reader that gives batches of uint8 images, resized for the model."""

    def from_memory(self, given: Any) -> Iterator[NDArray[Any]]:
        if hasattr(given, "shape"):
            return super().from_memory(given)
        pictures = [self._picture(position, item) for position, item in enumerate(given)]
        return self._decoded(pictures, "the list")

    def as_batch(self, x: Any) -> Any:
        has_channels_last = x.ndim == 3 and x.shape[2] in (1, 3, 4)
        if x.ndim == 2 or has_channels_last:
            return x[None]
        if x.ndim == 3 and len(x) == 3:
            raise UsageError(f"The shape {x.shape} may be one colour image or three grey ones. Give [x] or list(x).")
        return x

    def checked_array(self, x: Any) -> FoundSplit:
        if x.ndim == 4 and x.shape[3] == 4 and x.dtype == np.uint8:
            x = np.array([decode(Image.fromarray(transparent))[0] for transparent in x])
        return super().checked_array(x)

    def from_split(self, split: FoundSplit, given: object) -> Iterator[NDArray[Any]]:
        self.require_match(split, given)
        pictures = [_Picture(name, split.content[row], split.pixel_range) for row, name in enumerate(split.names)]
        yield from self._decoded(pictures, Path(str(given)).name)
        self.ids += [own for name, own in zip(split.names, split.ids, strict=False) if name not in self.bad_files]

    def _picture(self, position: int, item: Any) -> _Picture:
        """Return one item of a list, with its name and the pixel range that applies to it."""
        if isinstance(item, str | os.PathLike):
            reading, domain = self.reading_near(Path(item).absolute())
            return _Picture(os.fspath(item), Path(item), for_domain(reading.settings.pixel_range, domain))
        if isinstance(item, Image.Image):
            return _Picture(str(position), item, self.expected.pixel_range)
        batch = self.checked_array(np.asarray(item)[None]).content
        return _Picture(str(position), np.asarray(batch)[0], None)

    def _decoded(self, pictures: Sequence[_Picture], place: str) -> Iterator[NDArray[Any]]:
        """Yield the readable pictures in batches, and then warn if their pixels do not fit their range."""
        all_facts = []
        contents = with_bytes(picture.content for picture in pictures)
        for block in in_blocks(self._read, pictures, contents):
            batch = []
            for name, pixels, facts in filter(None, block):
                self.names.append(name)
                all_facts.append(facts)
                batch.append(pixels)
            if batch:
                yield np.stack(batch)
        if all_facts:
            warning, _ = pixel_misfit(place, self.names, np.array(all_facts, float), pictures[0].scale)
            warn_once_each([warning])

    def _read(self, picture: _Picture, content: Any) -> tuple[str, NDArray[np.uint8], Facts] | None:
        """Return a picture's name, resized pixels and facts. If it is unreadable, note why and return None."""
        try:
            if isinstance(content, np.ndarray):
                content = Image.fromarray(content)
            image, facts = decode(read_file(content) if isinstance(content, Path | bytes) else content, picture.scale)
        except BadImage as error:
            self.bad_files[picture.name] = str(error)
            return None
        return picture.name, resized(image, self.expected.shape[0]), facts
