"""The files that a plug-in's module is made of: its own, and those of its author's that it imports."""

import ast
import importlib.util
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from mudabench.interface.own_modules import own_module


class SourceFile(NamedTuple):
    text: bytes
    imports: frozenset[Path]


def file_of(module: object) -> Path | None:
    file = getattr(module, "__dict__", {}).get("__file__")  # not getattr, which a lazy module would act on
    return Path(file) if isinstance(file, str) else None


def read_text(file: Path) -> bytes:
    return file.read_bytes().replace(b"\r\n", b"\n")


def own_sources(module: ModuleType) -> dict[Path, SourceFile]:
    """As they are on disk now."""
    own_package = module.__name__.partition(".")[0]
    sources: dict[Path, SourceFile] = {}
    waiting = [(Path(str(module.__file__)), vars(module).get("__package__"))]
    while waiting:
        file, package = waiting.pop()
        if file in sources:
            continue
        text, imports = read_text(file), set()
        for name in imported_names(text, package):
            if (spec := own_module(name, own_package)) and spec.origin and spec.origin.endswith(".py"):
                imports.add(Path(spec.origin))
                waiting.append((Path(spec.origin), spec.parent))
        sources[file] = SourceFile(text, frozenset(imports))
    return sources


def with_importers(files: set[Path], sources: Mapping[Path, SourceFile]) -> set[Path]:
    """These files, and those that import one of them, however indirectly."""
    while importers := {file for file, source in sources.items() if source.imports & files} - files:
        files = files | importers
    return files


def imported_names(text: bytes, package: str | None) -> Iterator[str]:
    try:
        tree = ast.parse(text)
    except SyntaxError:  # importing the file reports it
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield parent
            yield from (f"{parent}.{alias.name}" for alias in node.names)
