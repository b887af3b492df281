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
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import ModuleType

from mudabench.core.errors import MudabenchError, UsageError
from mudabench.plugins.edits import file_of, unload, unload_edited, watch, watched_files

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
    if follow_edits:  # A new plug-in may import a module that was edited after Python read it.
        _import_edited()
    return names


def plugin_files(plugins: Iterable[str | Path]) -> Iterator[Path]:
    """Yield these plug-ins' files, all the code in their folders, and the files that any loaded plug-in imports."""
    for plugin in plugins:
        path = Path(plugin).expanduser()
        yield path
        yield from path.rglob("*.py")
    yield from watched_files()


def loadable_name(module: ModuleType) -> str:
    """Return what another process passes to `load_plugins` to get this module."""
    return module.__name__ if module.__package__ else str(module.__file__)


def _import_edited() -> None:
    """Unload the plug-ins whose files were edited, and import them again."""
    _unloaded.update(unload_edited())
    for name, file in list(_unloaded.items()):
        if file.is_file():
            in_package = "." in name or file.name == "__init__.py"
            if in_package:
                _explain_failure(str(file), functools.partial(_import_module, name))
            else:
                _explain_failure(str(file), functools.partial(_import_file, file))
        del _unloaded[name]


@functools.cache
def _load_installed() -> None:
    for entry_point in importlib.metadata.entry_points(group=ENTRY_POINT_GROUP):
        _explain_failure(entry_point.value, entry_point.load)


def _load(plugin: str) -> str:
    """Import one file, folder or module. Return its absolute path, or the module's name."""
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
        unload(name)  # This also forgets what it registered before the error.
        raise
    file = file_of(module)
    if file and file.suffix == ".py":
        watch(module, just_read=False)


def _import_file(file: Path, *, retry: bool = True) -> None:
    """Import a file by its path, unless it is loaded already, and watch it for edits."""
    for loaded in list(sys.modules.values()):
        if file_of(loaded) == file:
            watch(loaded, just_read=False)
            return
    # The folder goes last on the path: a plug-in can import its neighbours, but they cannot hide an installed module.
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    importlib.invalidate_caches()
    name = _module_name(file)
    spec = importlib.util.spec_from_file_location(name, file)
    if spec is None:
        raise UsageError(f"The plug-in {file} is not a .py file.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # Cached bytecode can miss a quick edit and would then run under the new hash, so the text is compiled.
        text = file.read_bytes()
        exec(compile(text, file, "exec"), vars(module))
        if file.read_bytes() != text:  # Its classes may have been given the hash of the new text.
            raise MudabenchError(f"The plug-in {file} changed while it was being imported. Repeat the command.")
    except BaseException as error:
        # The cause may be an outdated module that it imports. If so, that is unloaded and there is one more try.
        outdated = {}
        if retry and isinstance(error, Exception):
            with contextlib.suppress(Exception):  # Looking for its imports can meet the same error.
                watch(module, just_read=True)
                outdated = unload_edited()
        unload(name)
        import_was_outdated = outdated.pop(name, None) is not None
        _unloaded.update(outdated)
        if not import_was_outdated:
            raise
        _import_file(file, retry=False)
    else:
        watch(module, just_read=True)


def _module_name(file: Path) -> str:
    """Return the file's own name if that is free, so that a neighbour's import does not register its methods twice."""
    name = file.stem
    if name.isidentifier() and name not in sys.modules:
        found = importlib.util.find_spec(name)
        if found is not None and found.origin == str(file):
            return name
    return f"mudabench_plugin_{hashlib.sha256(bytes(file)).hexdigest()[:12]}"


def _explain_failure(plugin: str, load: Callable[[], object]) -> None:
    """Call `load`, and turn any error into one that names the plug-in and the line."""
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
