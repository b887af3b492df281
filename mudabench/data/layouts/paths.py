"""Finds the file that a line of a list or manifest means, even if the line was written on another machine."""

import functools
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from mudabench.core.errors import MudabenchError
from mudabench.core.spelling import name_key
from mudabench.data.layouts.tree import images_under, sample_folders

_PathParts = tuple[str, ...]
_SHOWN = 20


def written_parts(written: str) -> list[str]:
    """Split a path at either kind of slash."""
    return [part for part in written.replace("\\", "/").split("/") if part not in ("", ".")]


def _comparable(parts: Sequence[str]) -> _PathParts:
    """Normalise a path's parts. Copies of a data set differ in letter case, spelling and having `images/`."""
    folders = [key for key in map(name_key, parts[:-1]) if key != "images"]
    return (*folders, unicodedata.normalize("NFC", parts[-1]).casefold())


def _end_alike(first: _PathParts, second: _PathParts) -> bool:
    """Return whether the shorter path is the end of the longer."""
    return all(ours == theirs for ours, theirs in zip(first[::-1], second[::-1], strict=False))


class PathFinder:
    """Looks up the paths of lists and manifests among the images under one folder."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.top_folders = {name_key(folder.name): folder for folder in sample_folders(root)}
        self.domain_folders = dict(self.top_folders)  # also gets the folders inside wrappers
        self._bases = [root]  # and each wrapper: a single folder that holds all the images
        inner = list(self.top_folders.values())
        while len(inner) == 1:
            self._bases.append(inner[0])
            inner = sample_folders(inner[0])
            self.domain_folders = {name_key(folder.name): folder for folder in inner} | self.domain_folders

    def is_wrapper(self, folder: Path) -> bool:
        return folder in self._bases

    def find_all(self, origin: Path, domain: str, lines: Sequence[tuple[int, str]]) -> list[Path]:
        """Return the file for each (line number, path as written), or raise an error that names the bad lines."""
        paths = []
        lost = []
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
                if exact.get(path, parts) != parts or not _end_alike(earlier, parts):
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
        """Return the file at exactly this path, trying each folder that the path may start from."""
        key = name_key(domain)
        bases = (self.top_folders.get(key), origin.parent, self._root, self.domain_folders.get(key), *self._bases)
        for base in filter(None, bases):
            path = os.path.normpath(base / written.replace("\\", "/"))
            # Unlike Path.is_file, this answers False for a name that is too long or holds a NUL.
            if os.path.isfile(path):  # noqa: PTH113
                return Path(path)
        return None

    def _by_ending(self, domain: str, written: str) -> Path | None:
        """Return the only file whose path, within the domain's folder or the data set's, ends the written path."""
        parts = _comparable(written_parts(written) or [""])
        for start in range(len(parts)):
            for key in ((name_key(domain), *parts[start:]), parts[start:]):
                if matches := self._index.get(key):
                    return matches[0] if len(matches) == 1 else None
        return None

    @functools.cached_property
    def _index(self) -> dict[_PathParts, list[Path]]:
        """All images, by their normalised path within the root and within each wrapper."""
        index: dict[_PathParts, list[Path]] = {}
        for path in images_under(self._root):
            bases = [base for base in self._bases if path.is_relative_to(base)] if self._bases[1:] else self._bases
            for key in {_comparable(path.parts[len(base.parts) :]) for base in bases}:
                index.setdefault(key, []).append(path)
        return index
