"""When two names of a class or domain are one name, and what order names go in."""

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
    """`Back Pack`, `back_pack` and `backpack` have one key, as do `3`, `03` and `3.0`. `1-1`, `11` and `-11` do not."""
    key = unicodedata.normalize("NFKC", name).casefold().strip()
    if number := re.fullmatch(r"0*([0-9]+)(\.0*)?", key):
        return number[1]
    return re.sub(r"(?<=[^\W\d_])[\s_-]+(?=[^\W_])|(?<=\d)[\s_-]+(?=[^\W\d_])", "", key)


def key_order(key: str) -> tuple[bool, int, str]:
    """Numbers by value, then the rest alphabetically."""
    number = key.isascii() and key.isdecimal()
    return not number, len(key) * number, key


def usual_spellings(names: Iterable[str], key: Callable[[str], str] = name_key) -> dict[str, str]:
    """The commonest spelling of each key."""
    ranked = sorted(Counter(names).items(), key=lambda item: (item[1], item[0]))
    return {key(name): name for name, _ in ranked}


def close_key(key: str, others: Iterable[str]) -> str | None:
    """A key that may be the same name mistyped. Those with other digits are other names."""
    digits = re.findall(r"\d+", key)
    close = difflib.get_close_matches(key, [o for o in others if re.findall(r"\d+", o) == digits], n=1, cutoff=0.75)
    return close[0] if close else None


def abbreviations(names: Sequence[str]) -> list[str]:
    """Initials if they tell all the names apart, and otherwise the names."""
    initials = [name[0].upper() for name in names]
    return initials if len(set(initials)) == len(names) and all(map(str.isalpha, initials)) else list(names)


def look_up(by_name: Mapping[str, _Value], name: str) -> _Value | None:
    """The value under any spelling of a name."""
    return next((value for other, value in by_name.items() if name_key(other) == name_key(name)), None)
