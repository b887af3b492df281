"""Importing plug-ins, which register their methods as they load."""

import contextlib
import functools
import hashlib
import importlib
import importlib.metadata
import importlib.util
import sys
import traceback
from bdb import BdbQuit
from collections.abc import Callable, Iterable
from pathlib import Path

from mudabench.core.errors import MudabenchError, UsageError
from mudabench.interface.edits import unload, unload_edited, watch
from mudabench.interface.own_files import file_of

ENTRY_POINT_GROUP = "mudabench.methods"

_unloaded: dict[str, Path] = {}  # edited modules by name, until they import again without an error


def load_plugins(plugins: Iterable[str | Path], *, follow_edits: bool = True) -> tuple[str, ...]:
    """Import the installed plug-ins and these files, folders or modules. Return names that work from any folder.

    follow_edits: import again each plug-in of this process whose files were edited, whether or not it is named here.
    """
    if follow_edits:
        _import_edited()
    _load_installed()
    names = tuple(_load(str(plugin)) for plugin in plugins)
    if follow_edits:  # a new plug-in may have met an outdated import of one of its helpers
        _import_edited()
    return names


def _import_edited() -> None:
    _unloaded.update(unload_edited())
    for name, file in list(_unloaded.items()):
        if file.is_file():
            in_package = "." in name or file.name == "__init__.py"
            load = functools.partial(_import_module, name) if in_package else functools.partial(_import_file, file)
            _explain_failure(str(file), load)
        del _unloaded[name]


@functools.cache
def _load_installed() -> None:
    for entry_point in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        _explain_failure(entry_point.value, entry_point.load)


def _load(plugin: str) -> str:
    path = Path(plugin).expanduser().resolve()
    if path.is_dir():
        files = sorted(file for file in path.glob("*.py") if not file.name.startswith(("_", ".")))
        if not files:
            raise UsageError(f"The plug-in folder {plugin} holds no .py file.")
    elif path.is_file():
        files = [path]
    elif plugin.endswith(".py") or not all(part.isidentifier() for part in plugin.split(".")):
        raise UsageError(f"The plug-in {plugin} does not exist. Give a .py file, a folder of them, or a module's name.")
    else:
        _explain_failure(plugin, functools.partial(_import_module, plugin))
        return plugin
    for file in files:
        _explain_failure(str(file), functools.partial(_import_file, file))
    return str(path)


def _import_module(name: str) -> None:
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(name)
    except BaseException:
        unload(name)  # with whatever it registered before the error
        raise
    if (file := file_of(module)) and file.suffix == ".py":
        watch(module, just_read=False)


def _import_file(file: Path, *, retry: bool = True) -> None:
    if loaded := [module for module in list(sys.modules.values()) if file_of(module) == file]:
        watch(loaded[0], just_read=False)
        return
    # Last on the path: a plug-in can import its neighbours, but they cannot hide an installed module.
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    importlib.invalidate_caches()
    # Under its own name if that is free, so that a neighbour's import does not register its methods a second time.
    name = file.stem
    by_name = importlib.util.find_spec(name) if name.isidentifier() and name not in sys.modules else None
    if by_name is None or by_name.origin != str(file):
        name = f"mudabench_plugin_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None:
        raise UsageError(f"The plug-in {file} is not a .py file.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # Compiled from the text: cached bytecode can miss a quick edit, and would then run under the new hash.
        text = file.read_bytes()
        exec(compile(text, file, "exec"), vars(module))
        if file.read_bytes() != text:  # its classes were hashed by the new text
            raise MudabenchError(f"The plug-in {file} changed while it was being imported. Repeat the command.")
    except BaseException as error:
        # An outdated import of a helper may be the cause. If so it is unloaded here, and there is one more try.
        outdated = {}
        if retry and isinstance(error, Exception):
            with contextlib.suppress(Exception):  # looking for its helpers can meet the same error
                watch(module, just_read=True)
                outdated = unload_edited()
        unload(name)
        helper_was_outdated = outdated.pop(name, None) is not None
        _unloaded.update(outdated)
        if not helper_was_outdated:
            raise
        _import_file(file, retry=False)
    else:
        watch(module, just_read=True)


def _explain_failure(plugin: str, load: Callable[[], object]) -> None:
    try:
        load()
    except MudabenchError:
        raise
    except BdbQuit:
        raise KeyboardInterrupt from None
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
        where = f" ({frames[0].filename}, line {frames[0].lineno})" if frames else ""
        if isinstance(error, SyntaxError):
            where = f" ({error.filename}, line {error.lineno})"
        cause = f"{type(error).__name__}: {getattr(error, 'msg', None) or error}"
        raise MudabenchError(f"The plug-in {plugin} failed to import{where}: {cause}") from error
