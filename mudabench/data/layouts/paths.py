"""Finding the file that a line of a list or manifest means, though it was written on another machine."""

import functools
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from mudabench.core.errors import MudabenchError
from mudabench.core.spelling import name_key
from mudabench.data.layouts.tree import image_folders, images_under

_PathParts = tuple[str, ...]
_SHOWN = 20


def written_parts(written: str) -> list[str]:
    return [part for part in written.replace("\\", "/").split("/") if part not in ("", ".")]


def _comparable(parts: Sequence[str]) -> _PathParts:
    """Copies of a data set differ in letter case, in how they spell folders, and in having `images/`."""
    folders = [key for part in parts[:-1] if (key := name_key(part)) != "images"]
    return (*folders, unicodedata.normalize("NFC", parts[-1]).casefold())


class PathFinder:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.top_folders = {name_key(folder.name): folder for folder in image_folders(root)}
        self.domain_folders = dict(self.top_folders)  # with those inside wrappers
        self._bases, inner = [root], list(self.top_folders.values())
        while len(inner) == 1:
            self._bases.append(inner[0])
            inner = image_folders(inner[0])
            self.domain_folders = {name_key(folder.name): folder for folder in inner} | self.domain_folders

    def is_wrapper(self, folder: Path) -> bool:
        return folder in self._bases

    def find_all(self, origin: Path, domain: str, lines: Sequence[tuple[int, str]]) -> list[Path]:
        """The file for each (line number, path as written). Every line that leads nowhere is named."""
        paths, lost = [], []
        first_spelling: dict[Path, _PathParts] = {}
        as_written = [self._as_written(origin, domain, written) for _, written in lines]
        exact = {
            path: _comparable(written_parts(written)) for path, (_, written) in zip(as_written, lines, strict=True)
        }
        for path, (number, written) in zip(as_written, lines, strict=True):
            if path is None and (path := self._by_ending(domain, written)):
                # Two paths that differ in a folder which this copy lacks cannot both be this file.
                parts = _comparable(written_parts(written))
                earlier = first_spelling.setdefault(path, parts)
                if exact.get(path, parts) != parts or any(
                    a != b for a, b in zip(earlier[::-1], parts[::-1], strict=False)
                ):
                    path = None
            if path is None:
                lost.append(f"  line {number}: {written}")
            else:
                paths.append(path)
        if lost:
            more = [f"  and {len(lost) - _SHOWN:,} more"] if len(lost) > _SHOWN else []
            heading = f"{origin} names {len(lost):,} file(s) that cannot be found under {self._root}:"
            raise MudabenchError("\n".join([heading, *lost[:_SHOWN], *more, "Add the files, or remove the lines."]))
        return paths

    def _as_written(self, origin: Path, domain: str, written: str) -> Path | None:
        key = name_key(domain)
        for base in (self.top_folders.get(key), origin.parent, self._root, self.domain_folders.get(key), *self._bases):
            # os.path.isfile, since it answers False for a name that is too long or holds a NUL.
            if base and os.path.isfile(path := os.path.normpath(base / written.replace("\\", "/"))):  # noqa: PTH113
                return Path(path)
        return None

    def _by_ending(self, domain: str, written: str) -> Path | None:
        """The one file whose whole path, within the domain's folder or the data set's, ends the written path."""
        parts = _comparable(written_parts(written) or [""])
        for start in range(len(parts)):
            for key in ((name_key(domain), *parts[start:]), parts[start:]):
                if matches := self._index.get(key):
                    return matches[0] if len(matches) == 1 else None
        return None

    @functools.cached_property
    def _index(self) -> dict[_PathParts, list[Path]]:
        index: dict[_PathParts, list[Path]] = {}
        for path in images_under(self._root):
            bases = [base for base in self._bases if path.is_relative_to(base)] if self._bases[1:] else self._bases
            for key in {_comparable(path.parts[len(base.parts) :]) for base in bases}:
                index.setdefault(key, []).append(path)
        return index
