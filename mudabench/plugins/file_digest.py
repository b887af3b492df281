"""The hash of a plug-in's file, which covers every file of the same author that it imports.

Stored runs hold this hash in their ids, so the way it is computed must never change.
"""

import ast
import functools
import hashlib
import importlib.util
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from mudabench.plugins.own_modules import own_module


class SourceFile(NamedTuple):
    text: bytes
    imports: frozenset[Path]  # only the author's own files


class _Location(NamedTuple):
    file: Path
    package: str | None  # what the file's relative imports start from


def file_digest(sources: Mapping[Path, SourceFile]) -> str:
    """Return the SHA-256 of the files' texts. Their names and folders do not count."""
    texts = sorted(source.text for source in sources.values())
    return hashlib.sha256(b"\0".join(texts)).hexdigest()


def module_sources(module: ModuleType) -> dict[Path, SourceFile]:
    """Read a loaded module's file and the author's files that it imports, as they are on disk now."""
    start = _Location(Path(str(module.__file__)), vars(module).get("__package__"))
    own_package = module.__name__.partition(".")[0]
    return _read_sources(start, functools.partial(_find_on_import_path, own_package))


def plugin_digests(folder: Path) -> dict[str, Path]:
    """Return every hash that a file in the folder can have, with that file. None of the code is run.

    A file can have two hashes: one when it is loaded by its path, and one when it is loaded as part of a package.
    """
    digests = {}
    for file in sorted(folder.rglob("*.py")):
        for root in dict.fromkeys([file.parent, folder]):
            try:
                sources = _read_sources(_location_under(root, file), functools.partial(_find_under, root))
            except (OSError, ValueError, ImportError, RecursionError, MemoryError):
                continue  # Python could not have imported it either.
            digests[file_digest(sources)] = file
    return digests


def read_text(file: Path) -> bytes:
    """Return a file's bytes with Unix line endings, so that a checkout on Windows has the same hash."""
    return file.read_bytes().replace(b"\r\n", b"\n")


def _read_sources(start: _Location, find: Callable[[str], _Location | None]) -> dict[Path, SourceFile]:
    """Read a file and all that it imports. `find` locates a module by name, or returns None to leave it out."""
    sources: dict[Path, SourceFile] = {}
    waiting = [start]
    while waiting:
        file, package = waiting.pop()
        if file in sources:
            continue
        text = read_text(file)
        found = map(find, _imported_names(text, package))
        imported = [location for location in found if location is not None]
        sources[file] = SourceFile(text, frozenset(location.file for location in imported))
        waiting += imported
    return sources


def _imported_names(text: bytes, package: str | None) -> Iterator[str]:
    """Yield the full name of everything that the text imports. Some are functions or classes, not modules."""
    try:
        tree = ast.parse(text)
    except SyntaxError:  # Importing the file will report it.
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield parent
            yield from (f"{parent}.{alias.name}" for alias in node.names)


def _find_on_import_path(own_package: str, module: str) -> _Location | None:
    """Ask Python where one of the author's modules is. That may import the packages above it."""
    spec = own_module(module, own_package)
    if spec and spec.origin and spec.origin.endswith(".py"):
        return _Location(Path(spec.origin), spec.parent)
    return None


def _find_under(root: Path, module: str) -> _Location | None:
    """Look for a module's file under a folder, without importing anything."""
    if module.partition(".")[0] in sys.stdlib_module_names:  # A file next to a plug-in cannot hide these.
        return None
    path = root.joinpath(*module.split("."))
    for file in (path / "__init__.py", path.with_suffix(".py")):
        if file.is_file():
            return _location_under(root, file)
    return None


def _location_under(root: Path, file: Path) -> _Location:
    return _Location(file, ".".join(file.parent.relative_to(root).parts))
