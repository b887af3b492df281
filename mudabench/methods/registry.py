"""Methods by name."""

import importlib
import logging
import pkgutil
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import mudabench.methods
from mudabench.errors import MudabenchError, unknown_name
from mudabench.methods.base import DeepMethod, ShallowMethod
from mudabench.methods.released import RESERVED_NAMES
from mudabench.methods.source_digest import source_digest
from mudabench.names import METHOD_ALIASES

MethodClass = type[DeepMethod] | type[ShallowMethod]
_Class = TypeVar("_Class", bound=MethodClass)


@dataclass(frozen=True, kw_only=True)
class Registered:
    name: str
    method: MethodClass
    file: str
    source_digest: str | None  # None for a built-in method, which has its version instead

    @property
    def title(self) -> str:
        # An inherited title would show a subclass under its parent's name.
        return str(vars(self.method).get("title") or self.name)

    @property
    def warnings(self) -> list[str]:
        hides = self.source_digest is not None and find_built_in(self.name) is not None
        advice = "The plug-in is used. To run both, register it under another name."
        return [f"{self.name} is a built-in method, and also a plug-in from {self.file}. {advice}"] * hides

    def log_warnings(self) -> None:
        for warning in self.warnings:
            logging.getLogger(__name__).warning("Warning: %s", warning)


_built_ins: dict[str, Registered] = {}
_plugins: dict[str, Registered] = {}


def register(name: str) -> Callable[[_Class], _Class]:
    """Make a `DeepMethod` or `ShallowMethod` subclass available under `name`, in any letter case."""
    if not isinstance(name, str) or not re.fullmatch(r"[^\s,/:@]+", name):
        raise MudabenchError(f'A method needs a name with no spaces or , / : @, as in @register("my-method"): {name!r}')

    def add(method: _Class) -> _Class:
        file = getattr(sys.modules.get(method.__module__), "__file__", None) or method.__module__
        if not issubclass(method, DeepMethod | ShallowMethod):
            raise MudabenchError(f"{file}: {method.__name__} must derive from DeepMethod or ShallowMethod.")
        built_in = method.__module__.startswith(f"{mudabench.methods.__name__}.")
        key, home = name.lower(), _built_ins if built_in else _plugins
        if key in home or (not built_in and METHOD_ALIASES.get(key, key) in RESERVED_NAMES):
            owner = home[key].file if key in home else "a built-in method"
            raise MudabenchError(f"{file}: the name {name!r} is already used by {owner}. Register another name.")
        digest = None if built_in else source_digest(method)
        home[key] = Registered(name=key, method=method, file=file, source_digest=digest)
        return method

    return add


def registered_methods() -> list[Registered]:
    return [entry for _, entry in sorted(_by_name().items())]


def find_method(name: str) -> Registered:
    methods, key = _by_name(), name.strip().lower()
    key = METHOD_ALIASES.get(key, key)
    if key not in methods:
        raise unknown_name("method", name, sorted(methods))
    return methods[key]


def find_built_in(name: str) -> Registered | None:
    """Even where a plug-in has its name."""
    _import_built_ins()
    return _built_ins.get(name)


def _by_name() -> dict[str, Registered]:
    _import_built_ins()
    return _built_ins | _plugins


def _import_built_ins() -> None:
    for module in pkgutil.iter_modules(mudabench.methods.__path__):
        importlib.import_module(f"{mudabench.methods.__name__}.{module.name}")
