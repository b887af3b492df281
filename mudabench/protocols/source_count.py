"""Source counts, which keep only some of a task's sources.

A count is `K`, or `K:DRAW` for another random draw.
"""

import re
from collections.abc import Sequence

from mudabench.core.errors import UsageError
from mudabench.core.seeds import derive_seed
from mudabench.core.spelling import name_key

_VALUE = re.compile(r"(?P<count>\d{1,9})(?::(?P<draw>\d{1,9}))?", re.ASCII)


def parse(text: str) -> tuple[int, int]:
    """Return the count and the number of the draw, or raise `UsageError`. `none` has the count 0."""
    value = text.strip().lower()
    if value == "none":
        return 0, 0
    match = _VALUE.fullmatch(value)
    if not match or int(match["count"]) == 0:
        raise UsageError(
            f"--source-count takes how many sources to keep, from 1, and not {text!r}. "
            "For another draw of the sources, add its number, as in 4:2. For several counts, run once for each."
        )
    return int(match["count"]), int(match["draw"] or 0)


def spelled(text: str) -> str:
    """Return a source count as it is stored."""
    count, draw = parse(text)
    if count == 0:
        return "none"
    return f"{count}:{draw}" if draw else str(count)


def choose_sources(value: str, target: str, sources: Sequence[str]) -> list[str]:
    """Return the sources that a count keeps, in the order in which they were given.

    Each source's lot depends only on its name, the target's name and the draw's number. So a larger count holds a
    smaller one's sources, and drawing again from the kept sources keeps them all.
    """
    count, draw = parse(value)
    if count > len(sources):
        raise UsageError(
            f"--source-count {value} asks for more sources than the {len(sources)} that {target} has. "
            "Lower it, or leave it out to keep them all."
        )
    by_lot = sorted(sources, key=lambda source: derive_seed("source count", name_key(target), name_key(source), draw))
    kept = set(by_lot[:count])
    return [source for source in sources if source in kept]
