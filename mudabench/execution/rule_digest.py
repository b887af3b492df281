"""A hash of a plug-in rule's code, so that a table never mixes the picks of two versions."""

import hashlib
from types import CodeType, FunctionType

from mudabench.interface.own_modules import is_library
from mudabench.protocols.rules import plugin_rules

_CONSTANTS = (bool, int, float, str, type(None))


def rule_digests() -> dict[str, str]:
    return {
        name: hashlib.sha256(repr(_parts(score, set())).encode()).hexdigest()[:16]
        for name, score in plugin_rules().items()
    }


def _parts(value: object, seen: set[FunctionType]) -> object:
    """Not the whole file, where an edit of a method would set aside every rival's scores. Nor a rule's own notes."""
    if isinstance(value, _CONSTANTS):
        return value
    if isinstance(value, tuple):
        return [_parts(each, seen) for each in value]
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, _parts(value.co_consts, seen)
    if not isinstance(value, FunctionType) or value in seen:
        return None
    if seen and is_library(value.__globals__.get("__name__", "")):  # the rule itself may be an installed one
        return None
    seen.add(value)
    reached = [value.__globals__.get(name) for name in _names(value.__code__)]
    reached += [cell.cell_contents for cell in value.__closure__ or ()]
    return _parts((value.__code__, value.__defaults__, *(value.__kwdefaults__ or {}).values(), *reached), seen)


def _names(code: CodeType) -> list[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names(each))]
