"""Noticing that a plug-in's files were edited after Python read them, and unloading the outdated modules."""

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
from mudabench.plugins.file_digest import SourceFile, module_sources, read_text

_BYTECODE_SECONDS = 2  # Cached bytecode recognises its file only by the size and by a time in whole seconds.


class _Watched(NamedTuple):
    sources: dict[Path, SourceFile]
    uncertain: set[Path]  # imported at an unknown time, and perhaps edited since


_watched: weakref.WeakKeyDictionary[ModuleType, _Watched] = weakref.WeakKeyDictionary()
_imported_text: dict[Path, bytes] = {}

superseded: weakref.WeakSet[type] = weakref.WeakSet()  # the classes of unloaded modules


def file_of(module: object) -> Path | None:
    file = getattr(module, "__dict__", {}).get("__file__")  # getattr would make a lazy module load itself.
    return Path(file) if isinstance(file, str) else None


def is_being_imported(module: ModuleType) -> bool:
    """Return whether the module's top-level code is running now."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(frame.f_locals is vars(module) for frame in frames if frame.f_code.co_name == "<module>")


def watch(module: ModuleType, *, just_read: bool) -> bool:
    """Record the text of a module's files, and return whether Python certainly ran that text.

    just_read: the module is being imported now, or has just been.
    """
    if not just_read and module in _watched:
        return not _edited(_watched[module])
    sources = module_sources(module)
    modules = list(sys.modules.values())
    # sys.modules is in order of arrival, so all that follows a module was read while that one was being imported.
    if just_read:
        modules = modules[: modules.index(module)]
    read_earlier = set(map(file_of, modules))
    uncertain = set()
    for file, source in sources.items():
        modified = file.stat().st_mtime
        if file in read_earlier and modified > _process_start() and _imported_text.get(file) != source.text:
            uncertain.add(file)
        else:
            _imported_text[file] = source.text
        if time.time() - modified < _BYTECODE_SECONDS:
            _remove_bytecode(file)
    _watched[module] = _Watched(sources, uncertain)
    return not uncertain


def is_current(module: ModuleType) -> bool:
    """Return whether a module is watched, and its files are still as Python read them."""
    return module in _watched and not _edited(_watched[module])


def watched_files() -> set[Path]:
    """Return the files of the loaded plug-ins, with those of the user's own modules that they import."""
    return {file for watched in _watched.values() for file in watched.sources}


def unload_edited() -> dict[str, Path]:
    """Unload the modules that an edit outdates. Return the watched ones among them, to be imported again."""
    outdated = _outdated_files()
    if not outdated:
        return {}
    loaded = {name: module for name, module in list(sys.modules.items()) if file_of(module) in outdated}
    loaded.pop("__main__", None)
    # A package's submodules go with it, since the new package would lack them as attributes.
    packages = tuple(f"{name}." for name in loaded)
    loaded |= {name: module for name, module in list(sys.modules.items()) if name.startswith(packages)}
    to_import = {name: Path(str(module.__file__)) for name, module in loaded.items() if module in _watched}
    for file in outdated:
        _imported_text.pop(file, None)
        _remove_bytecode(file)
    for name in loaded:
        unload(name)
    return to_import


def unload(name: str) -> None:
    """Remove a module from Python, and make each registry forget what the module registered."""
    module = sys.modules.pop(name, None)
    if module is not None:
        superseded.update(each for each in vars(module).values() if isinstance(each, type) and each.__module__ == name)
        package, _, child = name.rpartition(".")
        if getattr(sys.modules.get(package), child, None) is module:
            delattr(sys.modules[package], child)  # `from package import child` would still find it.
    for forget in on_unload:
        forget(name)


def _outdated_files() -> set[Path]:
    """Return the edited files of watched modules, and the files that import those."""
    # A script, or any module that made this call, cannot be started again.
    running = {Path(frame.f_code.co_filename) for frame, _ in traceback.walk_stack(sys._getframe())}
    outdated: set[Path] = set()
    for module, watched in list(_watched.items()):
        name = vars(module).get("__name__", "__main__")  # IPython empties the module of a script that it has run.
        if name != "__main__" and sys.modules.get(name) is module:
            affected = _with_importers(_edited(watched) - running, watched.sources)
            if not affected & running and Path(str(module.__file__)).is_file():
                outdated |= affected
    return outdated


def _with_importers(files: set[Path], sources: dict[Path, SourceFile]) -> set[Path]:
    """Return these files and all that import one of them, however indirectly."""
    while True:
        importers = {file for file, source in sources.items() if source.imports & files}
        if importers <= files:
            return files
        files = files | importers


def _edited(watched: _Watched) -> set[Path]:
    """Return the files that have changed, or may have, since Python read them."""
    edited = set(watched.uncertain)
    for file, source in watched.sources.items():
        try:
            if read_text(file) != source.text:
                edited.add(file)
        except OSError:  # It was moved or deleted.
            edited.add(file)
    return edited


def _remove_bytecode(file: Path) -> None:
    """Delete a file's cached bytecode. It can miss a quick edit, and old code would then run under the new hash."""
    with contextlib.suppress(OSError):
        Path(importlib.util.cache_from_source(str(file))).unlink()


def _process_start() -> float:
    """Return roughly when this process started.

    The standard library knows only when `logging` was imported, which a notebook's kernel does first.
    """
    record = logging.makeLogRecord({})
    return record.created - record.relativeCreated / 1000
