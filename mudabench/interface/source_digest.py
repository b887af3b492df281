"""A hash of a plug-in's code, so that an edit never reuses the old code's runs."""

import ast
import hashlib
import importlib.util
import symtable
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from mudabench.interface.live_digest import live_digest
from mudabench.interface.own_modules import own_module


def is_typed_in(defined: type) -> bool:
    """Whether files do not say what a class does: in a notebook, after a patch, or where a script rebinds a name."""
    if not _has_file(defined.__module__):
        return True
    modules = _author_modules(defined)
    if defined.__module__ == "__main__":
        return _rebinds_what_it_calls(modules["__main__"])
    imported = (sys.modules[name] for name in modules if name in sys.modules)
    members = (member for home in (*defined.__mro__, *imported) for member in vars(home).values())
    functions = (member.fget if isinstance(member, property) else member for member in members)
    return any(callable(each) and getattr(each, "__module__", None) == "__main__" for each in functions)


def source_digest(method: type) -> str:
    """Hash the file that defines `method`, and every file of the author's own that it imports."""
    if is_typed_in(method):
        return live_digest(method)
    return hashlib.sha256(b"\0".join(sorted(_author_modules(method).values()))).hexdigest()


def _has_file(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    return file is not None and Path(file).is_file()


def _author_modules(defined: type) -> dict[str, bytes]:
    """The source of each, by name."""
    module = sys.modules[defined.__module__]
    own_package = defined.__module__.partition(".")[0]
    sources: dict[str, bytes] = {}
    read: set[Path] = set()
    waiting = [(defined.__module__, Path(str(module.__file__)), module.__package__)]
    while waiting:
        name, path, package = waiting.pop()
        if path not in read:
            read.add(path)
            sources[name] = path.read_bytes().replace(b"\r\n", b"\n")
            for imported in _imported_names(sources[name], package):
                if (spec := own_module(imported, own_package)) and spec.origin and spec.origin.endswith(".py"):
                    waiting.append((imported, Path(spec.origin), spec.parent))
    return sources


def _rebinds_what_it_calls(script: bytes) -> bool:
    """Whether a global that its functions use can have several values, and so another at each call of `run`."""
    bound = Counter(_bindings(ast.parse(script)))
    scopes = symtable.symtable(importlib.util.decode_source(script), "script", "exec").get_children()
    for scope in scopes:
        scopes += scope.get_children()
        for symbol in scope.get_symbols():
            if symbol.is_global() and (bound[symbol.get_name()] > 1 or symbol.is_assigned()):
                return True
    return False


def _bindings(node: ast.AST) -> list[str]:
    """The names that a module's own statements bind or assign into, and twice each in a loop."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
        return [next(part.id for part in (*ast.walk(node), ast.Name("")) if isinstance(part, ast.Name))]
    if isinstance(node, ast.comprehension):
        return []
    names = [name for child in ast.iter_child_nodes(node) for name in _bindings(child)]
    return names * 2 if isinstance(node, ast.For | ast.While) else names


def _imported_names(source: bytes, package: str | None) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            parent = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield parent
            yield from (f"{parent}.{alias.name}" for alias in node.names)
