"""Methods by name."""

import importlib
import pkgutil
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import mudabench.methods
from mudabench.errors import MudabenchError, unknown_name
from mudabench.methods.base import DeepMethod, ShallowMethod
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


_methods: dict[str, Registered] = {}


def register(name: str) -> Callable[[_Class], _Class]:
    """Make a `DeepMethod` or `ShallowMethod` subclass available under `name`, in any letter case."""
    if not isinstance(name, str) or not re.fullmatch(r"[^\s,/:@]+", name):
        raise MudabenchError(f'A method needs a name with no spaces or , / : @, as in @register("my-method"): {name!r}')

    def add(method: _Class) -> _Class:
        file = getattr(sys.modules.get(method.__module__), "__file__", None) or method.__module__
        if not issubclass(method, DeepMethod | ShallowMethod):
            raise MudabenchError(f"{file}: {method.__name__} must derive from DeepMethod or ShallowMethod.")
        built_in = method.__module__.startswith(f"{mudabench.methods.__name__}.")
        if not built_in:
            _import_built_ins()
        key = name.lower()
        if taken := _methods.get(METHOD_ALIASES.get(key, key)):
            owner = "a built-in method" if taken.source_digest is None else taken.file
            raise MudabenchError(f"{file}: the name {name!r} is already used by {owner}. Register another name.")
        digest = None if built_in else source_digest(method)
        _methods[key] = Registered(name=key, method=method, file=file, source_digest=digest)
        return method

    return add


def registered_methods() -> list[Registered]:
    _import_built_ins()
    return [_methods[name] for name in sorted(_methods)]


def find_method(name: str) -> Registered:
    _import_built_ins()
    key = name.strip().lower()
    key = METHOD_ALIASES.get(key, key)
    if key not in _methods:
        raise unknown_name("method", name, sorted(_methods))
    return _methods[key]


def _import_built_ins() -> None:
    for module in pkgutil.iter_modules(mudabench.methods.__path__):
        importlib.import_module(f"{mudabench.methods.__name__}.{module.name}")
