"""Methods that a Python call gives as classes, and not by name."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from mudabench.core.errors import UsageError
from mudabench.interface.base import DeepMethod, ShallowMethod
from mudabench.interface.edits import superseded, watch
from mudabench.interface.plugins import load_plugins
from mudabench.interface.registry import MethodClass, Registered, enter_class, find_method
from mudabench.interface.source_digest import is_live, is_typed_in


def find_methods(methods: Sequence[object], plugins: Iterable[str | Path]) -> list[Registered]:
    """The entry of each name or class, once the plug-ins are loaded."""
    for method in methods:
        if not isinstance(method, str):
            _watch_its_file(_checked(method))
    load_plugins(plugins)
    classes = [None if isinstance(method, str) else _newest(_checked(method)) for method in methods]
    names = [enter_class(each) if each else str(method) for method, each in zip(methods, classes, strict=True)]
    entries = [find_method(name) for name in names]
    for entry, defined in zip(entries, classes, strict=True):
        if defined and entry.method is not defined:
            raise UsageError(f'Two classes are called {entry.name}. Give one another name, with @register("...").')
    return entries


def plugin_of(entry: Registered) -> str | None:
    """What another process must load to find a plug-in method, if anything would do."""
    module = entry.method.__module__
    if entry.source_digest is None or entry.unregistered or module == "__main__" or is_live(entry.method):
        return None
    return module if sys.modules[module].__package__ else entry.file


def _checked(method: object) -> MethodClass:
    if isinstance(method, type) and issubclass(method, DeepMethod | ShallowMethod):
        return method
    given = f"the class {method.__name__}" if isinstance(method, type) else f"an object of type {type(method).__name__}"
    raise UsageError(f"A method is a name, or a class that derives from DeepMethod or ShallowMethod, not {given}.")


def _watch_its_file(method: MethodClass) -> None:
    if not (method.__module__.startswith("mudabench.") or method in superseded or is_typed_in(method)):
        watch(sys.modules[method.__module__], just_read=False)


def _newest(method: MethodClass) -> MethodClass:
    """A class from a file stands for what that file says now, as its name would."""
    if method not in superseded or is_typed_in(method):
        return method
    module = sys.modules[method.__module__]
    if not hasattr(module, method.__name__):
        raise UsageError(f"{module.__file__} no longer defines {method.__name__}. Import the class that you mean.")
    return _checked(getattr(module, method.__name__))
