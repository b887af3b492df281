"""Which hash identifies a plug-in's class.

A class usually has the hash of its file. It is *live* if that file does not say what it does: it was typed into a
notebook, or changed after its import. A live class is hashed as it is in memory.
"""

import sys
import weakref
from collections.abc import Iterator
from pathlib import Path
from types import FunctionType, ModuleType

from mudabench.plugins.edits import superseded
from mudabench.plugins.file_digest import file_digest, module_sources
from mudabench.plugins.live_digest import live_digest
from mudabench.plugins.live_parts import instructions
from mudabench.plugins.own_modules import is_library

_Name = tuple[str, str]  # a module or class, and a name in it

_WATCHED_CONSTANTS = (bool, int, float, str)  # Anything else may be a cache or a log that the method fills as it runs.
_first_bindings: weakref.WeakKeyDictionary[type, dict[_Name, object]] = weakref.WeakKeyDictionary()
_marked_live: weakref.WeakSet[type] = weakref.WeakSet()


def source_digest(defined: type) -> str:
    """Return the hash of a class's files as they are on disk now, or its live hash if it has no file."""
    if is_typed_in(defined):
        return live_digest(defined)
    return file_digest(module_sources(sys.modules[defined.__module__]))


def is_live(defined: type) -> bool:
    """Return whether a class must now be hashed as it is in memory, and not by its files."""
    return defined in _marked_live or defined in superseded or is_typed_in(defined) or _is_rebound(defined)


def mark_live(defined: type) -> None:
    """Record that a file's text does not determine this class, as when a function or a loop made it."""
    _marked_live.add(defined)


def is_typed_in(defined: type) -> bool:
    """Return whether a class, or a method that was patched onto it, has no file to hash, as in a notebook."""
    if not _has_file(defined.__module__):
        return True
    for base in defined.__mro__:
        for member in vars(base).values():
            function = getattr(member, "fget", member)  # A property holds its function.
            if getattr(function, "__module__", None) == "__main__":
                return not _has_file("__main__")
    return False


def _has_file(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    return file is not None and Path(file).is_file()


def _is_rebound(defined: type) -> bool:
    """Return whether a function or constant that the class uses was replaced.

    That shows as a change since the first call, or as a script's or notebook's function in another module's class.
    """
    now = _bindings(defined)
    first = _first_bindings.setdefault(defined, now)
    modules = {value.__module__ for value in now.values() if isinstance(value, FunctionType)}
    if "__main__" in modules and defined.__module__ != "__main__":
        return True
    return any(first[name] is not now[name] and first[name] != now[name] for name in first.keys() & now.keys())


def _bindings(defined: type) -> dict[_Name, object]:
    """Return the functions and constants that a class reaches, except the globals that its own code assigns."""
    bindings: dict[_Name, object] = {}
    assigned: set[_Name] = set()
    reached: list[object] = list(defined.__mro__)
    for holder in reached:  # The list grows as the loop goes.
        for name, value in _names_in(holder, assigned):
            if isinstance(value, (FunctionType, *_WATCHED_CONSTANTS)):
                bindings[name] = value
            if isinstance(value, FunctionType | type | ModuleType) and not any(value is each for each in reached):
                reached.append(value)
    return {name: value for name, value in bindings.items() if name not in assigned}


def _names_in(holder: object, assigned: set[_Name]) -> Iterator[tuple[_Name, object]]:
    """Yield what one of the author's functions uses, or what one of their classes or modules holds.

    The globals that a function assigns are added to `assigned`.
    """
    if isinstance(holder, FunctionType):
        module = holder.__globals__.get("__name__", "")
        if is_library(module):
            return
        for instruction in instructions(holder.__code__):
            if instruction.opname == "STORE_GLOBAL":
                assigned.add((module, instruction.argval))
            elif instruction.opname == "LOAD_GLOBAL":
                yield (module, instruction.argval), holder.__globals__.get(instruction.argval)
    elif isinstance(holder, ModuleType) and not is_library(holder.__name__):
        for name, value in vars(holder).items():
            yield (holder.__name__, name), value
    elif isinstance(holder, type) and not is_library(holder.__module__):
        for name, value in vars(holder).items():
            is_own_constant = isinstance(value, _WATCHED_CONSTANTS) and not name.startswith("__")
            if isinstance(value, FunctionType) or is_own_constant:
                yield (holder.__qualname__, name), value
