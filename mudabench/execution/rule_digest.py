"""The code of plug-in rules: where it is, and a hash of it, so that a table never mixes the picks of two versions."""

import copy
import functools
import hashlib
import sys
from types import CodeType, FunctionType, ModuleType
from typing import Any

from mudabench.interface.own_modules import is_library
from mudabench.protocols.rules import plugin_rules

_CONSTANTS = (bool, int, float, str, type(None))

# Each list, set or dict by its id, with what it held before any run: a rule may keep notes in it, which are no edit.
_first_seen: dict[int, tuple[object, Any]] = {}


def rule_plugins() -> list[str]:
    """What another process must load to have the rules that this one has imported."""
    names = {getattr(score, "func", score).__module__ for score in plugin_rules().values()} - {"__main__"}
    modules = [sys.modules[name] for name in sorted(names) if name in sys.modules and not is_library(name)]
    return [module.__name__ if module.__package__ else module.__file__ for module in modules if module.__file__]


def rule_digests() -> dict[str, str]:
    return {
        name: hashlib.sha256(repr(_parts(score, set())).encode()).hexdigest()[:16]
        for name, score in plugin_rules().items()
    }


def _parts(value: object, seen: set[int]) -> object:
    """Not the whole file, where an edit of a method would set aside every rival's scores."""
    if isinstance(value, _CONSTANTS):
        return value
    if isinstance(value, tuple):
        return [_parts(each, seen) for each in value]
    if isinstance(value, frozenset):
        return sorted(repr(_parts(each, set(seen))) for each in value)
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _parts(value.co_consts, seen)
    is_the_rule = not seen  # which may be an installed one
    if id(value) in seen:
        return None
    seen.add(id(value))
    if isinstance(value, list | set | dict):
        held = _first_seen.setdefault(id(value), (value, copy.copy(value)))[1]
        if isinstance(held, set):
            return _parts(frozenset(held), seen)
        return _parts(tuple(held.items() if isinstance(held, dict) else held), seen)
    if isinstance(value, functools.partial):
        return _parts((value.func, value.args, value.keywords), seen)
    if isinstance(value, FunctionType):
        is_own = is_the_rule or not is_library(value.__globals__.get("__name__", ""))
        return _parts(_reached_by(value), seen) if is_own else None
    if isinstance(value, type):
        members = (each for name, each in vars(value).items() if isinstance(each, FunctionType) or name[0] != "_")
        return None if is_library(value.__module__) else _parts((*members, *value.__bases__), seen)
    return None if is_library(type(value).__module__) else _parts((type(value), getattr(value, "__dict__", None)), seen)


def _reached_by(function: FunctionType) -> tuple[object, ...]:
    names = _names(function.__code__)
    reached = [function.__globals__.get(name) for name in names]
    modules = [each for each in reached if isinstance(each, ModuleType) and not is_library(each.__name__)]
    reached += [vars(module).get(name) for module in modules for name in names]
    reached += [cell.cell_contents for cell in function.__closure__ or ()]
    return function.__code__, function.__defaults__, *(function.__kwdefaults__ or {}).values(), *reached


def _names(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]
