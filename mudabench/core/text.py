"""Small pieces of messages."""

from collections.abc import Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(items: Sequence[str], most: int = 5, *, separator: str = ", ") -> str:
    return separator.join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")


def printable(text: str) -> str:
    """Spell out line breaks and control characters, which would act on a terminal or break a table."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
