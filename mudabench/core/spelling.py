"""Comparing and sorting the names of classes and domains, whatever their spelling."""

import difflib
import functools
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

_Value = TypeVar("_Value")


@functools.lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """Return a key that is the same for all spellings of a name.

    `Back Pack`, `back_pack` and `backpack` have one key, as do `3`, `03` and `3.0`. `1-1`, `11` and `-11` do not.
    """
    key = unicodedata.normalize("NFKC", name).casefold().strip()
    if number := re.fullmatch(r"0*([0-9]+)(\.0*)?", key):
        return number[1]
    # Spaces, underscores and hyphens are dropped between two characters, unless both are digits.
    return re.sub(r"(?<=[^\W\d_])[\s_-]+(?=[^\W_])|(?<=\d)[\s_-]+(?=[^\W\d_])", "", key)


def key_order(key: str) -> tuple[bool, int, str]:
    """Return a sort key that puts numbers first, by value, and then the other names alphabetically."""
    if key.isascii() and key.isdecimal():
        return False, len(key), key
    return True, 0, key


def usual_spellings(names: Iterable[str], key: Callable[[str], str] = name_key) -> dict[str, str]:
    """Return the commonest spelling of each key."""
    commonest_last = sorted(Counter(names).items(), key=lambda item: (item[1], item[0]))
    return {key(name): name for name, _ in commonest_last}


def close_key(key: str, others: Iterable[str]) -> str | None:
    """Return the one of `others` that may be the same name mistyped, or None. It must have the same digits."""
    digits = re.findall(r"\d+", key)
    with_same_digits = [other for other in others if re.findall(r"\d+", other) == digits]
    close = difflib.get_close_matches(key, with_same_digits, n=1, cutoff=0.75)
    return close[0] if close else None


def abbreviations(names: Sequence[str]) -> list[str]:
    """Return the initials if they are all different letters, and otherwise the names themselves."""
    initials = [name[0].upper() for name in names]
    return initials if len(set(initials)) == len(names) and all(map(str.isalpha, initials)) else list(names)


def look_up(by_name: Mapping[str, _Value], name: str) -> _Value | None:
    """Return the value under any spelling of a name, or None."""
    return next((value for other, value in by_name.items() if name_key(other) == name_key(name)), None)
