"""Noticing that a plug-in's files were edited after Python read them, and forgetting what it made of them."""

import contextlib
import importlib.util
import logging
import sys
import time
import traceback
import weakref
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from mudabench.core.unloading import on_unload
from mudabench.interface.own_files import SourceFile, file_of, own_sources, read_text, with_importers

_BYTECODE_SECONDS = 2  # cached bytecode knows its file by the size, and by a time in whole seconds


class _Watched(NamedTuple):
    sources: dict[Path, SourceFile]
    doubtful: set[Path]  # imported at an unknown time, and perhaps edited since


_watched: weakref.WeakKeyDictionary[ModuleType, _Watched] = weakref.WeakKeyDictionary()
_imported_text: dict[Path, bytes] = {}

superseded: weakref.WeakSet[type] = weakref.WeakSet()  # the classes of unloaded modules


def watch(module: ModuleType, *, just_read: bool) -> bool:
    """Note the text that a module stands for, and return whether that is certain. `just_read`: it is being imported."""
    if not just_read and module in _watched:
        return not _edited(_watched[module])
    sources, modules = own_sources(module), list(sys.modules.values())
    # sys.modules is in order of arrival, so all that follows a module was read while that one was being imported.
    earlier = set(map(file_of, modules[: modules.index(module)] if just_read else modules))
    doubtful = set()
    for file, source in sources.items():
        modified = file.stat().st_mtime
        if file in earlier and modified > _process_start() and _imported_text.get(file) != source.text:
            doubtful.add(file)
        else:
            _imported_text[file] = source.text
        if time.time() - modified < _BYTECODE_SECONDS:
            _remove_bytecode(file)
    _watched[module] = _Watched(sources, doubtful)
    return not doubtful


def is_current(module: ModuleType) -> bool:
    """Whether it is watched, and its files are as Python read them."""
    return module in _watched and not _edited(_watched[module])


def unload_edited() -> dict[str, Path]:
    """Forget the modules that an edit outdates. Return the watched ones among them, which are to be imported again."""
    # A script, or any module that made this call, cannot start again.
    running = {Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(sys._getframe())}
    outdated: set[Path] = set()
    for module, watched in list(_watched.items()):
        name = vars(module).get("__name__", "__main__")  # IPython empties the module of a script that it has run
        if name != "__main__" and sys.modules.get(name) is module:
            affected = with_importers(_edited(watched) - running, watched.sources)
            if not affected & running and Path(str(module.__file__)).is_file():
                outdated |= affected
    if not outdated:
        return {}
    loaded = {name: module for name, module in list(sys.modules.items()) if file_of(module) in outdated}
    loaded.pop("__main__", None)
    packages = tuple(f"{name}." for name in loaded)  # a new package would lack the old one's submodules
    loaded |= {name: module for name, module in list(sys.modules.items()) if name.startswith(packages)}
    again = {name: Path(str(module.__file__)) for name, module in loaded.items() if module in _watched}
    for file in outdated:
        _imported_text.pop(file, None)
        _remove_bytecode(file)
    for name in loaded:
        unload(name)
    return again


def unload(name: str) -> None:
    if (module := sys.modules.pop(name, None)) is not None:
        superseded.update(each for each in vars(module).values() if isinstance(each, type) and each.__module__ == name)
        package, _, child = name.rpartition(".")
        if getattr(sys.modules.get(package), child, None) is module:  # `from package import child` would find it
            delattr(sys.modules[package], child)
    for forget in on_unload:
        forget(name)


def _edited(watched: _Watched) -> set[Path]:
    edited = set(watched.doubtful)
    for file, source in watched.sources.items():
        try:
            if read_text(file) != source.text:
                edited.add(file)
        except OSError:  # it was moved or deleted
            edited.add(file)
    return edited


def _remove_bytecode(file: Path) -> None:
    """It can miss a quick edit, and the old code would then run under the new hash."""
    with contextlib.suppress(OSError):
        Path(importlib.util.cache_from_source(str(file))).unlink()


def _process_start() -> float:
    """As near as the standard library knows it: when `logging` was imported, which a notebook's kernel does first."""
    record = logging.makeLogRecord({})
    return record.created - record.relativeCreated / 1000
