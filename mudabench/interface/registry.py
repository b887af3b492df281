"""Methods, and the backbones of plug-ins, by name."""

import importlib
import logging
import pkgutil
import re
import sys
import traceback
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from types import ModuleType
from typing import TypeVar, cast

from mudabench.core.errors import MudabenchError, unknown_name
from mudabench.core.names import CONTROLS, METHOD_ALIASES
from mudabench.core.unloading import on_unload
from mudabench.interface.base import DeepMethod, ShallowMethod
from mudabench.interface.edits import is_current, watch
from mudabench.interface.live_digest import live_digest
from mudabench.interface.source_digest import is_live, is_typed_in, source_digest, unsettled
from mudabench.nn import Backbone
from mudabench.nn.digits import DIGITS_NETWORKS

MethodClass = type[DeepMethod] | type[ShallowMethod]
_Class = TypeVar("_Class", bound=MethodClass | type[Backbone])


@dataclass(frozen=True, kw_only=True)
class Registered:
    name: str
    method: MethodClass
    file: str
    source_digest: str | None  # None for a built-in method, which has its version instead
    unregistered: bool = False  # it was given as a class, and goes by that class's name

    @property
    def defined(self) -> type:
        return self.method

    @property
    def title(self) -> str:
        # An inherited title would show a subclass under its parent's name.
        return str(vars(self.method).get("title") or self.name)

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

_BUILT_IN_PACKAGE = "mudabench.methods"  # by name, since it imports this module
_BUILT_IN_BACKBONES = ("alexnet", "none", "pixels", *DIGITS_NETWORKS)

_backbones: dict[str, RegisteredBackbone] = {}
_built_ins: dict[str, Registered] = {}
_plugins: dict[str, Registered] = {}
_names: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()  # also of classes since replaced
_imports: weakref.WeakKeyDictionary[type, object] = weakref.WeakKeyDictionary()  # the spec of its module at the time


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
            _imports[defined] = vars(module).get("__spec__")
            if not watch(module, just_read=_is_being_imported(module)):
                unsettled.add(defined)
        return defined

    return add


def enter_class(method: MethodClass) -> str:
    """Make a class the one that its name finds, and return that name. With no `@register`, it is the class's own."""
    name, file = _names.get(method, method.__name__.lower()), _file(method)
    earlier = _by_name().get(name)
    if (earlier and earlier.method is method) or method.__module__.startswith(f"{_BUILT_IN_PACKAGE}."):
        return name
    _add_method(name, method, file)
    _plugins[name] = replace(_plugins[name], unregistered=method not in _names)
    module = sys.modules.get(method.__module__)
    _imports[method] = getattr(module, "__spec__", None)
    if not (module and getattr(module, method.__qualname__, None) is method and is_current(module)):
        unsettled.add(method)
    return name


def _file(defined: type) -> str:
    return getattr(sys.modules.get(defined.__module__), "__file__", None) or defined.__module__


def _is_being_imported(module: ModuleType) -> bool:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(frame.f_locals is vars(module) for frame in frames if frame.f_code.co_name == "<module>")


def _forget(module: str) -> None:
    for entries in (_plugins, _backbones):
        for name in [name for name, entry in entries.items() if entry.defined.__module__ == module]:
            del entries[name]


on_unload.append(_forget)


def _add_method(name: str, method: MethodClass, file: str) -> None:
    key = name.lower()
    if method.__module__.startswith(f"{_BUILT_IN_PACKAGE}."):
        _claim(name, method, _built_ins)
        _built_ins[key] = Registered(name=key, method=method, file=file, source_digest=None)
        return
    # Gains are measured against the controls, and an alias always leads to its built-in method.
    if key in CONTROLS or key in METHOD_ALIASES:
        raise _name_in_use(name, file, "a built-in method")
    _claim(name, method, _plugins)
    _plugins[key] = Registered(name=key, method=method, file=file, source_digest=source_digest(method))


def _add_backbone(name: str, backbone: type[Backbone], file: str) -> None:
    if name.lower() in _BUILT_IN_BACKBONES:
        raise _name_in_use(name, file, "a built-in backbone")
    _claim(name, backbone, _backbones)
    _backbones[name.lower()] = RegisteredBackbone(backbone=backbone, file=file, source_digest=source_digest(backbone))


def _claim(name: str, defined: type, taken: Mapping[str, Registered | RegisteredBackbone]) -> None:
    """A name passes to a later version of its class, from a cell that was run again or a file that was read again."""
    earlier, file = taken.get(name.lower()), _file(defined)
    if earlier is None or earlier.file == earlier.defined.__module__:  # it had no file
        return
    same_file = earlier.file == file
    spec = getattr(sys.modules.get(defined.__module__), "__spec__", None)
    if same_file and _imports.get(earlier.defined, spec) is not spec:  # reloading gives a module a new spec
        return
    if same_file and earlier.source_digest not in (None, source_digest(defined)):  # as by %run, after an edit
        return
    same_class = same_file and earlier.defined.__qualname__ == defined.__qualname__
    if same_class:  # one text made both, as in a loop, so the text cannot tell them apart
        unsettled.add(defined)
    elif not (isinstance(earlier, Registered) and earlier.unregistered):
        raise _name_in_use(name, file, earlier.file)


def _name_in_use(name: str, file: str, owner: str) -> MudabenchError:
    return MudabenchError(f"{file}: the name {name!r} is already used by {owner}. Register another name.")


def find_backbone(name: str) -> RegisteredBackbone | None:
    entry = _backbones.get(name.lower())
    return None if entry is None else _as_it_is_now(entry)


def _as_it_is_now(entry: _Registration) -> _Registration:
    """What a typed-in class does changes with each later cell, so its hash at registration soon means nothing."""
    if entry.source_digest is None or not is_live(entry.defined):
        return entry
    return replace(entry, source_digest=live_digest(entry.defined))


def registered_methods() -> list[Registered]:
    return [entry for _, entry in sorted(_by_name().items())]


def find_method(name: str) -> Registered:
    methods, key = _by_name(), name.strip().lower()
    key = METHOD_ALIASES.get(key, key)
    if key not in methods:
        raise unknown_name("method", name, sorted(methods))
    return _as_it_is_now(methods[key])


def find_built_in(name: str) -> Registered | None:
    """Even where a plug-in has its name."""
    _import_built_ins()
    return _built_ins.get(name)


def _by_name() -> dict[str, Registered]:
    _import_built_ins()
    return _built_ins | _plugins


def _import_built_ins() -> None:
    for module in pkgutil.walk_packages(importlib.import_module(_BUILT_IN_PACKAGE).__path__, f"{_BUILT_IN_PACKAGE}."):
        importlib.import_module(module.name)
