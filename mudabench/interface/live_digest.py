"""A hash of code that has no file, such as a notebook's: of the class as it is now, and of all that it reaches."""

import contextlib
import dis
import functools
import hashlib
import importlib
import pickle
import sys
import uuid
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import torch
from pydantic import BaseModel

from mudabench.interface.own_modules import is_library, own_module

# Bytecode and addresses mean nothing to another process, so such runs are reused only within this one.
_THIS_PROCESS = uuid.uuid4().bytes

_PLAIN = (type(None), bool, int, float, complex, str, bytes, type(...))
_ANY_GLOBAL = {"globals", "eval", "exec"}  # code that uses these may reach a name that it does not spell out
_known_by_address: dict[int, object] = {}  # kept alive, so that no other object takes the address


def live_digest(defined: type) -> str:
    digest = hashlib.sha256(_THIS_PROCESS)
    seen: dict[int, tuple[int, object]] = {}
    waiting: list[object] = [defined]
    while waiting:
        value = waiting.pop()
        if type(value) in _PLAIN:
            digest.update(pickle.dumps(value))
        elif id(value) in seen:
            digest.update(f"as {seen[id(value)][0]};".encode())
        else:
            if not isinstance(value, tuple | frozenset | CodeType):  # Python shares equal constants only by chance
                seen[id(value)] = len(seen), value
            parts = _parts(value)
            digest.update(f"{type(value).__name__} of {len(parts)};".encode())
            waiting += parts
    return digest.hexdigest()


def _parts(value: Any) -> list[object]:
    """What decides how a value behaves."""
    if type(value) in (tuple, list, set, frozenset):
        return list(value)
    if type(value) in (dict, MappingProxyType):
        return list(value.items())
    if isinstance(value, ModuleType):
        if is_library(value.__name__):
            return [value.__name__]
        return _definitions(vars(value)) if value.__name__ == "__main__" else _members(vars(value))
    if isinstance(value, type | FunctionType) and _is_of_library(value):
        return [value.__module__, value.__qualname__]
    if isinstance(value, type):
        fields = value.model_fields if issubclass(value, BaseModel) else {}
        return [value.__bases__, *_members(vars(value)), *(field.default for field in fields.values())]
    if isinstance(value, FunctionType):
        return _function_parts(value)
    if isinstance(value, CodeType):  # without its file and lines, which differ from cell to cell
        names = value.co_names, value.co_varnames, value.co_freevars, value.co_argcount, value.co_kwonlyargcount
        return [value.co_code, value.co_consts, value.co_exceptiontable, value.co_flags, names]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget, value.fset, value.fdel]
    if isinstance(value, functools.cached_property):
        return [value.func]
    try:
        return _object_parts(value)
    except Exception:  # a lock, an open file, a generator
        _known_by_address[id(value)] = value
        return [type(value), id(value), getattr(value, "__dict__", None)]


def _object_parts(value: Any) -> list[object]:
    if isinstance(value, torch.Tensor):
        content = value.detach().cpu().to_dense().contiguous().reshape(-1).view(torch.uint8)
        return [str(value.dtype), tuple(value.shape), value.requires_grad, content.numpy().tobytes()]
    if hasattr(value, "__wrapped__"):  # as by staticmethod or functools.cache
        return [type(value), value.__wrapped__, getattr(value, "__dict__", None)]
    recipe = value.__reduce_ex__(4)  # all that a copy would be made from
    if isinstance(recipe, str):
        return [getattr(value, "__module__", None), recipe]
    return [type(value), *(list(part) if isinstance(part, Iterator) else part for part in recipe)]


def _is_of_library(value: type | FunctionType) -> bool:
    """By its name too, since a library's decorator gives back a function that holds the author's."""
    named: object = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        named = getattr(named, name, None)
    return named is value and is_library(value.__module__)


def _members(namespace: Mapping[str, Any]) -> list[object]:
    """Less Python's own notes, some of which it adds only once the code has run."""
    return [
        (name, value)
        for name, value in namespace.items()
        if name != "_abc_impl" and (not name.startswith("__") or isinstance(value, FunctionType))
    ]


def _definitions(namespace: Mapping[str, Any]) -> list[object]:
    """A notebook's code and constants, without its history and results."""
    kinds = (type, FunctionType, *_PLAIN)
    return [(name, value) for name, value in namespace.items() if not name.startswith("_") and isinstance(value, kinds)]


def _function_parts(function: FunctionType) -> list[object]:
    parts: list[object] = [function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # not assigned yet
            parts.append(cell.cell_contents)
    namespace = function.__globals__
    if is_library(namespace.get("__name__", "")):
        return parts
    for step in instructions(function.__code__):
        name = step.argval
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            parts += _definitions(namespace) if name in _ANY_GLOBAL else [namespace.get(name)]
        elif step.opname == "IMPORT_NAME" and own_module(name, own_package=""):
            with contextlib.suppress(Exception):  # the run will meet it, and report it
                parts.append(importlib.import_module(name))
    return parts


def instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from instructions(constant)
