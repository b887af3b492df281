"""Small pieces of messages."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as `1 run` or `1,200 runs`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(items: Sequence[str], most: int = 5, *, separator: str = ", ") -> str:
    """Return a list of the first items, followed by how many more there are."""
    shown = separator.join(items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def joined_with_and(items: Sequence[str], most: int | None = None) -> str:
    """Return the items as in a sentence, such as `a, b and c`. Those after the first `most` are only counted."""
    if most is not None and len(items) > most:
        return some_of(items, most)
    if len(items) < 2:
        return "".join(items)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def printable(text: str) -> str:
    """Spell out line breaks and control characters, which would act on a terminal or break a table."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
