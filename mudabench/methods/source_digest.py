"""A hash of a plug-in's code, so that an edit never reuses the old code's runs."""

import ast
import hashlib
import importlib.util
import site
import sys
import sysconfig
import uuid
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path

# A class typed into a notebook has no file to hash, so its runs are reused only within the process.
_THIS_PROCESS = uuid.uuid4().bytes


def source_digest(method: type) -> str:
    """Hash the file that defines `method`, and every file of the author's own that it imports."""
    module = sys.modules.get(method.__module__)
    file = getattr(module, "__file__", None)
    if file is None or not Path(file).is_file():
        return hashlib.sha256(_THIS_PROCESS).hexdigest()
    own_package = method.__module__.partition(".")[0]
    contents: dict[Path, bytes] = {}
    waiting = [(Path(file), getattr(module, "__package__", None))]
    while waiting:
        path, package = waiting.pop()
        if path not in contents:
            contents[path] = path.read_bytes().replace(b"\r\n", b"\n")
            for name in _imported_names(contents[path], package):
                if (spec := _own_module(name, own_package)) and spec.origin and spec.origin.endswith(".py"):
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


def _own_module(name: str, own_package: str) -> ModuleSpec | None:
    """Find a module, unless it belongs to mudabench, to Python or to another installed package."""
    top = name.partition(".")[0]
    try:
        spec = importlib.util.find_spec(top)
        if spec is None or top == "mudabench":
            return None
        place = Path(next(iter(spec.submodule_search_locations or ()), spec.origin or ""))
        installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
        if top != own_package and any(place.is_relative_to(folder) for folder in installed):
            return None
        return importlib.util.find_spec(name)
    except (ImportError, ValueError):  # the name is a function or class, not a module
        return None
