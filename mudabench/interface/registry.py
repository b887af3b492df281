"""The registry, which finds methods and the backbones of plug-ins by name."""

import functools
import importlib
import logging
import pkgutil
import re
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar, cast

from mudabench.core.errors import MudabenchError, UsageError, unknown_name
from mudabench.core.names import CONTROLS, METHOD_ALIASES
from mudabench.core.unloading import on_unload
from mudabench.interface.base import DeepMethod, ShallowMethod
from mudabench.nn import Backbone
from mudabench.nn.digits import DIGITS_NETWORKS
from mudabench.plugins.edits import is_being_imported, is_current, superseded, watch
from mudabench.plugins.identity import is_live, is_typed_in, mark_live, source_digest
from mudabench.plugins.live_digest import live_digest
from mudabench.plugins.loading import load_plugins, loadable_name

MethodClass = type[DeepMethod] | type[ShallowMethod]
_Class = TypeVar("_Class", bound=MethodClass | type[Backbone])


@dataclass(frozen=True, kw_only=True)
class Registered:
    """A method's entry in the registry."""

    name: str
    method: MethodClass
    file: str
    source_digest: str | None  # None for a built-in method, which has its version instead
    unregistered: bool = False  # True if it was given as a class with no `@register`, and has that class's name

    @property
    def defined(self) -> type:
        return self.method

    @property
    def title(self) -> str:
        # An inherited title would show a subclass under its parent's name.
        return str(vars(self.method).get("title") or self.name)

    @property
    def built_in_bases(self) -> list[str]:
        """Return the names of the built-in methods that its class is or derives from."""
        _import_built_ins()
        return [name for name, entry in _built_ins.items() if issubclass(self.method, entry.method)]

    @property
    def warnings(self) -> list[str]:
        if self.source_digest is None or find_built_in(self.name) is None:
            return []
        advice = "The plug-in is used. To run both, register it under another name."
        return [f"{self.name} is a built-in method, and also a plug-in from {self.file}. {advice}"]

    def log_warnings(self) -> None:
        for warning in self.warnings:
            logging.getLogger(__name__).warning("Warning: %s", warning)


@dataclass(frozen=True, kw_only=True)
class RegisteredBackbone:
    backbone: type[Backbone]
    file: str
    source_digest: str

    @property
    def defined(self) -> type:
        return self.backbone


_Registration = TypeVar("_Registration", Registered, RegisteredBackbone)

_BUILT_IN_PACKAGE = "mudabench.methods"  # It imports this module, so it is imported later, by name.
_BUILT_IN_BACKBONES = ("alexnet", "cnn-1d", "kernels", "none", "pixels", "words", *DIGITS_NETWORKS)

_backbones: dict[str, RegisteredBackbone] = {}
_built_ins: dict[str, Registered] = {}
_plugins: dict[str, Registered] = {}
# The name that each class was registered under, even if another class has replaced it since.
_names: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()
# The spec that each class's module had at registration. Reloading a module gives it a new spec.
_module_specs: weakref.WeakKeyDictionary[type, object] = weakref.WeakKeyDictionary()


def register(name: str) -> Callable[[_Class], _Class]:
    """Make a subclass of `DeepMethod`, `ShallowMethod` or `nn.Backbone` available under `name`, in any letter case.

    name: what `--method` or `--backbone` calls it.

    >>> @mudabench.register("mine")
    ... class Mine(mudabench.DeepMethod): ...
    """
    if not isinstance(name, str) or not re.fullmatch(r"[^\s,/:@]+", name):
        raise MudabenchError(f'A method needs a name with no spaces or , / : @, as in @register("my-method"): {name!r}')

    def add(defined: _Class) -> _Class:
        file = _file(defined)
        if issubclass(defined, DeepMethod | ShallowMethod):
            _add_method(name, cast(MethodClass, defined), file)
            _names[defined] = name.lower()
        elif issubclass(defined, Backbone):
            _add_backbone(name, cast(type[Backbone], defined), file)
        else:
            raise MudabenchError(f"{file}: {defined.__name__} must derive from DeepMethod, ShallowMethod or Backbone.")
        if not (defined.__module__.startswith(f"{_BUILT_IN_PACKAGE}.") or is_typed_in(defined)):
            module = sys.modules[defined.__module__]
            _module_specs[defined] = vars(module).get("__spec__")
            if not watch(module, just_read=is_being_imported(module)):
                mark_live(defined)
        return defined

    return add


def find_methods(methods: Sequence[object], plugins: Iterable[str | Path]) -> list[Registered]:
    """Load the plug-ins, and return the entry of each method, which may be given by name or as a class."""
    for method in methods:
        if not isinstance(method, str):
            _watch_its_file(_method_class(method))
    load_plugins(plugins)
    given = [method if isinstance(method, str) else _newest(_method_class(method)) for method in methods]
    names = [method if isinstance(method, str) else _enter_class(method) for method in given]
    entries = [find_method(name) for name in names]
    for entry, wanted in zip(entries, given, strict=True):
        if not isinstance(wanted, str) and entry.method is not wanted:
            raise UsageError(f'Two classes are called {entry.name}. Give one another name, with @register("...").')
    return entries


def plugin_of(entry: Registered) -> str | None:
    """Return what another process must load to find a plug-in method, or None if no plug-in would provide it."""
    module = entry.method.__module__
    if entry.source_digest is None or entry.unregistered or module == "__main__" or is_live(entry.method):
        return None
    return loadable_name(sys.modules[module])


def _method_class(method: object) -> MethodClass:
    """Return the argument, or refuse it if it is not a method's class."""
    if isinstance(method, type) and issubclass(method, DeepMethod | ShallowMethod):
        return method
    given = f"the class {method.__name__}" if isinstance(method, type) else f"an object of type {type(method).__name__}"
    raise UsageError(f"A method is a name, or a class that derives from DeepMethod or ShallowMethod, not {given}.")


def _watch_its_file(method: MethodClass) -> None:
    if not (method.__module__.startswith("mudabench.") or method in superseded or is_typed_in(method)):
        watch(sys.modules[method.__module__], just_read=False)


def _newest(method: MethodClass) -> MethodClass:
    """Return the class as its file defines it now, which is also what its name would find."""
    if method not in superseded or is_typed_in(method):
        return method
    module = sys.modules[method.__module__]
    if not hasattr(module, method.__name__):
        raise UsageError(f"{module.__file__} no longer defines {method.__name__}. Import the class that you mean.")
    return _method_class(getattr(module, method.__name__))


def _enter_class(method: MethodClass) -> str:
    """Make a class the one that its name finds, and return that name. With no `@register`, it is the class's own."""
    name = _names.get(method, method.__name__.lower())
    earlier = _by_name().get(name)
    if (earlier and earlier.method is method) or method.__module__.startswith(f"{_BUILT_IN_PACKAGE}."):
        return name
    _add_method(name, method, _file(method))
    _plugins[name] = replace(_plugins[name], unregistered=method not in _names)
    module = sys.modules.get(method.__module__)
    _module_specs[method] = getattr(module, "__spec__", None)
    if not (module and getattr(module, method.__qualname__, None) is method and is_current(module)):
        mark_live(method)
    return name


def _file(defined: type) -> str:
    """Return the file that defines a class, or its module's name if there is none."""
    return getattr(sys.modules.get(defined.__module__), "__file__", None) or defined.__module__


def _forget(module: str) -> None:
    """Remove what an unloaded module registered."""
    for entries in (_plugins, _backbones):
        for name in [name for name, entry in entries.items() if entry.defined.__module__ == module]:
            del entries[name]


on_unload.append(_forget)


def _add_method(name: str, method: MethodClass, file: str) -> None:
    key = name.lower()
    if method.__module__.startswith(f"{_BUILT_IN_PACKAGE}."):
        _require_free_name(name, method, _built_ins)
        _built_ins[key] = Registered(name=key, method=method, file=file, source_digest=None)
        return
    # Gains are measured against the controls, and an alias always leads to its built-in method.
    if key in CONTROLS or key in METHOD_ALIASES:
        raise _name_in_use(name, file, "a built-in method")
    _require_free_name(name, method, _plugins)
    _plugins[key] = Registered(name=key, method=method, file=file, source_digest=source_digest(method))


def _add_backbone(name: str, backbone: type[Backbone], file: str) -> None:
    if name.lower() in _BUILT_IN_BACKBONES:
        raise _name_in_use(name, file, "a built-in backbone")
    _require_free_name(name, backbone, _backbones)
    _backbones[name.lower()] = RegisteredBackbone(backbone=backbone, file=file, source_digest=source_digest(backbone))


def _require_free_name(name: str, defined: type, taken: Mapping[str, Registered | RegisteredBackbone]) -> None:
    """Refuse a name that another class has.

    A later version of the same class may take it, as when a cell is run again or a file is read again.
    """
    earlier = taken.get(name.lower())
    if earlier is None or earlier.file == earlier.defined.__module__:  # The earlier class had no file.
        return
    file = _file(defined)
    same_file = earlier.file == file
    spec = getattr(sys.modules.get(defined.__module__), "__spec__", None)
    if same_file and _module_specs.get(earlier.defined, spec) is not spec:  # The module was reloaded.
        return
    if same_file and earlier.source_digest not in (None, source_digest(defined)):  # It was edited, and then run again.
        return
    same_class = same_file and earlier.defined.__qualname__ == defined.__qualname__
    if same_class:  # One text made both classes, as in a loop, so its hash cannot tell them apart.
        mark_live(defined)
    elif not (isinstance(earlier, Registered) and earlier.unregistered):
        raise _name_in_use(name, file, earlier.file)


def _name_in_use(name: str, file: str, owner: str) -> MudabenchError:
    return MudabenchError(f"{file}: the name {name!r} is already used by {owner}. Register another name.")


def find_backbone(name: str) -> RegisteredBackbone | None:
    entry = _backbones.get(name.lower())
    return None if entry is None else _with_current_digest(entry)


def _with_current_digest(entry: _Registration) -> _Registration:
    """Return the entry with its hash up to date, since any later cell of a notebook can change a live class."""
    if entry.source_digest is None or not is_live(entry.defined):
        return entry
    return replace(entry, source_digest=live_digest(entry.defined))


def registered_methods() -> list[Registered]:
    return [entry for _, entry in sorted(_by_name().items())]


def find_method(name: str) -> Registered:
    methods = _by_name()
    key = name.strip().lower()
    key = METHOD_ALIASES.get(key, key)
    if key not in methods:
        raise unknown_name("method", name, sorted(methods))
    return _with_current_digest(methods[key])


def find_built_in(name: str) -> Registered | None:
    """Return the built-in method of this name, even if a plug-in has taken the name."""
    _import_built_ins()
    return _built_ins.get(name)


def _by_name() -> dict[str, Registered]:
    _import_built_ins()
    return _built_ins | _plugins


@functools.cache
def _import_built_ins() -> None:
    package = importlib.import_module(_BUILT_IN_PACKAGE)
    for module in pkgutil.walk_packages(package.__path__, f"{_BUILT_IN_PACKAGE}."):
        importlib.import_module(module.name)
