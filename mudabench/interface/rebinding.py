"""Whether a class from a file still does what the file's hash stands for."""

import weakref
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType

from mudabench.interface.live_digest import instructions
from mudabench.interface.own_modules import is_library

_Bindings = dict[tuple[str, str], object]  # by the name of a module or class, and a name in it

_CONSTANTS = (bool, int, float, str)  # anything else may be a cache or a log, which the method fills as it runs
_first_seen: weakref.WeakKeyDictionary[type, _Bindings] = weakref.WeakKeyDictionary()


def is_rebound(defined: type) -> bool:
    """Whether a function or constant that it uses was replaced since the first call, or by a script or notebook."""
    now = _bindings(defined)
    first = _first_seen.setdefault(defined, now)
    homes = {value.__module__ for value in now.values() if isinstance(value, FunctionType)}
    if "__main__" in homes and defined.__module__ != "__main__":
        return True
    return any(first[name] is not now[name] and first[name] != now[name] for name in first.keys() & now.keys())


def _bindings(defined: type) -> _Bindings:
    bindings: _Bindings = {}
    state: set[tuple[str, str]] = set()  # globals that the code itself assigns
    reached: list[object] = list(defined.__mro__)
    for holder in reached:
        for home, name, value in _names_in(holder, state):
            if isinstance(value, (FunctionType, *_CONSTANTS)):
                bindings[home, name] = value
            if isinstance(value, FunctionType | type | ModuleType) and not any(value is each for each in reached):
                reached.append(value)
    return {key: value for key, value in bindings.items() if key not in state}


def _names_in(holder: object, state: set[tuple[str, str]]) -> Iterator[tuple[str, str, object]]:
    """What one of the author's functions uses, or a class or module of theirs holds."""
    members: Mapping[str, object] = vars(holder)
    if isinstance(holder, FunctionType) and not is_library(home := holder.__globals__.get("__name__", "")):
        for step in instructions(holder.__code__):
            if step.opname == "STORE_GLOBAL":
                state.add((home, step.argval))
            elif step.opname == "LOAD_GLOBAL":
                yield home, step.argval, holder.__globals__.get(step.argval)
    elif isinstance(holder, ModuleType) and not is_library(holder.__name__):
        yield from ((holder.__name__, name, value) for name, value in members.items())
    elif isinstance(holder, type) and not is_library(holder.__module__):
        for name, value in members.items():
            if isinstance(value, FunctionType) or (isinstance(value, _CONSTANTS) and not name.startswith("__")):
                yield holder.__qualname__, name, value
