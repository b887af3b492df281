"""Classes that the target has and no source does. They are scored as one class, which comes after all the others."""

from collections.abc import Sequence

from mudabench.core.errors import UsageError

UNKNOWN = "unknown"


def spelled(text: str) -> str:
    """Return the value of `--unknown` as it is stored, or raise `UsageError` if it is not a count or `none`."""
    count = text.strip().lower()
    if count == "none":
        return count
    if not (count.isascii() and count.isdecimal() and len(count) < 10):
        raise UsageError(f"--unknown takes how many classes to keep from the sources, such as 11, and not {text!r}.")
    return str(int(count))


def withheld_classes(count: str, classes: Sequence[str]) -> Sequence[str]:
    """Return the last `count` classes, which are taken away from every source."""
    if int(count) > len(classes) - 2:
        raise UsageError(f"--unknown {count} leaves the sources fewer than two of the {len(classes)} classes.")
    return classes[len(classes) - int(count) :]
