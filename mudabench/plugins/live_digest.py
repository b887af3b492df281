"""The hash of a class or function as it is in memory, together with the code and values that it uses.

It serves classes that have no file, such as a notebook's, and selection rules. One walk hashes both.
`live_parts.py` says which parts of each value the walk follows.
"""

import hashlib
import pickle
import uuid
from collections import ChainMap
from collections.abc import Iterator, MutableMapping
from types import CodeType
from typing import Any, NamedTuple

from mudabench.plugins.live_parts import CONSTANTS, all_parts, portable_parts

# A hash that covers memory addresses means nothing to another process, so it must never match there.
_THIS_PROCESS = uuid.uuid4().bytes
_PORTABLE_CONSTANTS = (type(None), bool, int, float, str)

# By id, each object's number in the walk and the object itself, which is kept so that nothing else takes its id.
_Seen = MutableMapping[int, tuple[int, object]]


class _Text(NamedTuple):
    """Text that goes into the hash as it is."""

    text: str


def live_digest(defined: object, *, portable: bool = False) -> str:
    """Return the SHA-256 of a class or function and of all that it reaches.

    By default the hash covers the present state of every object, and holds only within this process.
    A portable hash leaves out state that can change while the code runs, and is the same in every process.
    Stored runs hold their rules' portable hashes, so the bytes that go into those must not change.
    """
    digest = hashlib.sha256(b"" if portable else _THIS_PROCESS)
    for piece in _walk(defined, portable, seen={}):
        digest.update(piece)
    return digest.hexdigest()


def _walk(start: object, portable: bool, seen: _Seen) -> Iterator[bytes]:
    """Yield a value as nested lists of its parts. It keeps its own stack, since objects can nest very deeply."""

    def is_a(value: object, *kinds: type) -> bool:
        # A subclass can have code and state of its own, which only a portable hash leaves out.
        return isinstance(value, kinds) if portable else type(value) in kinds

    waiting: list[Any] = [start]
    while waiting:
        value = waiting.pop()
        if type(value) is _Text:
            yield value.text.encode()
        elif portable and isinstance(value, _PORTABLE_CONSTANTS):
            yield repr(value).encode()
        elif not portable and type(value) in CONSTANTS:
            yield pickle.dumps(value)
        elif is_a(value, tuple):
            waiting += reversed(_as_list(value))
        elif is_a(value, frozenset):
            # The members' order differs between processes, so each is walked alone and the results are sorted.
            members = [b"".join(_walk(member, portable, ChainMap({}, seen))) for member in value]
            yield repr(sorted(member.decode(errors="backslashreplace") for member in members)).encode()
        elif is_a(value, CodeType):
            # The file and the line numbers are left out, since they differ from cell to cell.
            yield f"({value.co_code!r}, {value.co_names!r}, ".encode()
            waiting += [_Text(")"), value.co_consts]
        elif id(value) in seen:
            yield b"None" if portable else f"object {seen[id(value)][0]}".encode()
        else:
            is_first = not seen
            seen[id(value)] = len(seen), value
            if portable:
                waiting.append(portable_parts(value, follow_library=is_first))
            else:
                waiting.append((type(value).__name__, *all_parts(value)))


def _as_list(items: tuple[object, ...]) -> list[object]:
    """Return the items with brackets around them and commas between them."""
    pieces: list[object] = [_Text("[")]
    for position, item in enumerate(items):
        if position:
            pieces.append(_Text(", "))
        pieces.append(item)
    pieces.append(_Text("]"))
    return pieces
