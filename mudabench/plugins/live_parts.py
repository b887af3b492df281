"""The parts of a value in memory that decide how it behaves. `live_digest` follows them."""

import contextlib
import copy
import dis
import functools
import importlib
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from pydantic import BaseModel

from mudabench.plugins.own_modules import is_library, own_module

CONSTANTS = (type(None), bool, int, float, complex, str, bytes, type(...))

_READS_ANY_GLOBAL = {"globals", "eval", "exec"}  # Code that calls these may use a name that it does not spell out.
_hashed_by_address: dict[int, object] = {}  # They are kept alive, so that no other object takes the address.
_first_contents: dict[int, tuple[object, Any]] = {}  # By id, each list, set or dict with a copy from its first hashing.


def all_parts(value: Any) -> list[object]:
    """Return the code and the present state of a value. A library's module, class or function is only named."""
    if type(value) in (list, set):
        return list(value)
    if type(value) in (dict, MappingProxyType):
        return list(value.items())
    if isinstance(value, ModuleType):
        if is_library(value.__name__):
            return [value.__name__]
        return _definitions(vars(value)) if value.__name__ == "__main__" else _members(vars(value))
    if isinstance(value, type | FunctionType) and _is_from_library(value):
        return [value.__module__, value.__qualname__]
    if isinstance(value, type):
        fields = value.model_fields if issubclass(value, BaseModel) else {}
        defaults = [field.default for field in fields.values()]
        return [value.__bases__, *_members(vars(value)), *defaults]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget, value.fset, value.fdel]
    if isinstance(value, functools.cached_property):
        return [value.func]
    try:
        return _object_parts(value)
    except Exception:  # It cannot be copied, like a lock, an open file or a generator.
        _hashed_by_address[id(value)] = value
        return [type(value), id(value), getattr(value, "__dict__", None)]


def portable_parts(value: object, *, follow_library: bool) -> tuple[object, ...] | frozenset[object] | None:
    """Return the parts of a value that are the same in every process, or None for what belongs to a library.

    follow_library: follow a function even if it is installed, as the rule that is being hashed may be.
    """
    if isinstance(value, list | set | dict):
        # A rule may keep notes in a container. They are not an edit, so only its first contents count.
        _, contents = _first_contents.setdefault(id(value), (value, copy.copy(value)))
        if isinstance(contents, set):
            return frozenset(contents)
        return tuple(contents.items() if isinstance(contents, dict) else contents)
    if isinstance(value, functools.partial):
        return value.func, value.args, value.keywords
    if isinstance(value, FunctionType):
        if is_library(value.__globals__.get("__name__", "")) and not follow_library:
            return None
        return _portable_function_parts(value)
    if isinstance(value, type):
        if is_library(value.__module__):
            return None
        members = [each for name, each in vars(value).items() if isinstance(each, FunctionType) or name[0] != "_"]
        return *members, *value.__bases__
    if is_library(type(value).__module__):
        return None
    return type(value), getattr(value, "__dict__", None)


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the bytecode of a function and of the functions inside it."""
    for each in _with_nested(code):
        yield from dis.get_instructions(each)


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _closure(function: FunctionType) -> list[object]:
    values = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The variable is not assigned yet.
            values.append(cell.cell_contents)
    return values


def _function_parts(function: FunctionType) -> list[object]:
    """Return a function's code, defaults and closure, and the globals and modules that it loads."""
    parts: list[object] = [function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)]
    for code in _with_nested(function.__code__):
        parts += [code.co_varnames, code.co_freevars, code.co_argcount, code.co_kwonlyargcount]
        parts += [code.co_exceptiontable, code.co_flags]
    parts += _closure(function)
    namespace = function.__globals__
    if is_library(namespace.get("__name__", "")):
        return parts
    for instruction in instructions(function.__code__):
        name = instruction.argval
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            parts += _definitions(namespace) if name in _READS_ANY_GLOBAL else [namespace.get(name)]
        elif instruction.opname == "IMPORT_NAME" and own_module(name, own_package=""):
            with contextlib.suppress(Exception):  # The run will meet the same error, and report it.
                parts.append(importlib.import_module(name))
    return parts


def _portable_function_parts(function: FunctionType) -> tuple[object, ...]:
    """Return a function's code, defaults and closure, and what it names in its own module or its author's others.

    The rest of those modules is left out. Otherwise, editing a method would discard the scores of a rule in its file.
    """
    names: list[str] = []
    for code in _with_nested(function.__code__):
        names += code.co_names
    in_globals = [function.__globals__.get(name) for name in names]
    in_modules = []
    for value in in_globals:
        if isinstance(value, ModuleType) and not is_library(value.__name__):
            in_modules += [vars(value).get(name) for name in names]
    keyword_defaults = (function.__kwdefaults__ or {}).values()
    return function.__code__, function.__defaults__, *keyword_defaults, *in_globals, *in_modules, *_closure(function)


def _object_parts(value: Any) -> list[object]:
    """Return all that a copy of the object would be made from."""
    torch = sys.modules.get("torch")  # No value can be a tensor before torch is imported.
    if torch and isinstance(value, torch.Tensor):
        content = value.detach().cpu().to_dense().contiguous().reshape(-1).view(torch.uint8)
        return [str(value.dtype), tuple(value.shape), value.requires_grad, content.numpy().tobytes()]
    if hasattr(value, "__wrapped__"):  # staticmethod and functools.cache wrap a function in this way.
        return [type(value), value.__wrapped__, getattr(value, "__dict__", None)]
    pickled = value.__reduce_ex__(4)
    if isinstance(pickled, str):
        return [getattr(value, "__module__", None), pickled]
    return [type(value), *(list(part) if isinstance(part, Iterator) else part for part in pickled)]


def _is_from_library(value: type | FunctionType) -> bool:
    """Return whether a library defines it under this name.

    The module alone is not enough, since a library's decorator returns a function that holds the author's.
    """
    named: object = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        named = getattr(named, name, None)
    return named is value and is_library(value.__module__)


def _members(namespace: Mapping[str, Any]) -> list[object]:
    """Return a class's or module's members, without those that Python adds, some only once the code has run."""
    return [
        (name, value)
        for name, value in namespace.items()
        if name != "_abc_impl" and (not name.startswith("__") or isinstance(value, FunctionType))
    ]


def _definitions(namespace: Mapping[str, Any]) -> list[object]:
    """Return a notebook's code and constants, without its history and results."""
    kinds = (type, FunctionType, *CONSTANTS)
    return [(name, value) for name, value in namespace.items() if not name.startswith("_") and isinstance(value, kinds)]
