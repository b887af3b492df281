"""A hash of a plug-in's code, so that an edit never reuses the old code's runs."""

import ast
import hashlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path

from mudabench.interface.live_digest import live_digest
from mudabench.interface.own_modules import own_module
from mudabench.interface.rebinding import is_rebound


def is_typed_in(defined: type) -> bool:
    """Whether a class, or a method that was patched onto it, has no file to hash, as in a notebook."""
    members = (getattr(member, "fget", member) for base in defined.__mro__ for member in vars(base).values())
    patched = any(getattr(member, "__module__", None) == "__main__" for member in members)
    return not _has_file(defined.__module__) or (patched and not _has_file("__main__"))


def is_live(defined: type) -> bool:
    """Whether its runs are known by `live_digest` just now, and not by its files."""
    return is_typed_in(defined) or is_rebound(defined)


def _has_file(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    return file is not None and Path(file).is_file()


def source_digest(method: type) -> str:
    """Hash the file that defines `method`, and every file of the author's own that it imports."""
    if is_typed_in(method):
        return live_digest(method)
    module = sys.modules[method.__module__]
    own_package = method.__module__.partition(".")[0]
    contents: dict[Path, bytes] = {}
    waiting = [(Path(str(module.__file__)), module.__package__)]
    while waiting:
        path, package = waiting.pop()
        if path not in contents:
            contents[path] = path.read_bytes().replace(b"\r\n", b"\n")
            for name in _imported_names(contents[path], package):
                if (spec := own_module(name, own_package)) and spec.origin and spec.origin.endswith(".py"):
                    waiting.append((Path(spec.origin), spec.parent))
    return hashlib.sha256(b"\0".join(sorted(contents.values()))).hexdigest()


def _imported_names(source: bytes, package: str | None) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield parent
            yield from (f"{parent}.{alias.name}" for alias in node.names)
