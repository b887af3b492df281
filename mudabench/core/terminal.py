"""Making text fit to show: names from a user's files must not act on the terminal, and no warning should repeat."""

import logging
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

from mudabench.core.grouping import group_by
from mudabench.core.text import printable

# Control characters other than the tab and the line feed, and the marks that reverse the direction of text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_MOST_ALIKE = 3  # up to this many warnings of one form are shown in full
# A number that is no part of a class's or column's name.
_FIGURE = re.compile(r"(?<![\w.'])(?<!column )-?\d+([.,]\d+)*(?![\w'])")
# A list of samples of any length, once \0 stands for each domain and # for each number.
_EXAMPLES = re.compile(r"(\S*\0\S*(?: = \S+)?)(?:, \1)*(?: and # more)?(?=\.)")


def harmless(text: str) -> str:
    """Spell out the characters that would act on a terminal. Lines and spaces of all kinds stay as they are."""
    return _CONTROLS.sub(lambda control: printable(control[0]), text)


def content_for(stream: IO[Any], content: bytes) -> bytes:
    """Return a result unchanged for a file or a pipe, where it is data, and made harmless for a terminal."""
    return harmless(content.decode(errors="backslashreplace")).encode() if stream.isatty() else content


def fold_warnings(warnings: Sequence[str], domains: Iterable[str]) -> list[str]:
    """Merge warnings that differ only in their domain and figures. The first is kept, and names the other domains."""
    names = "|".join(re.escape(name) for name in sorted(domains, key=len, reverse=True))
    a_domain = re.compile(rf"(?<!\w)(?:{names})(?!\w)")

    def form(warning: str) -> str:
        """Return a warning with placeholders for all that may differ between domains."""
        if not a_domain.search(warning):
            return warning
        without_domains = a_domain.sub("\0", warning)
        without_figures = _FIGURE.sub("#", without_domains)
        return _EXAMPLES.sub(r"\1", without_figures)

    folded = []
    for alike in group_by(dict.fromkeys(warnings), form).values():
        named_first = a_domain.findall(alike[0])
        named_anywhere = dict.fromkeys(a_domain.findall("\n".join(alike)))
        others = [name for name in named_anywhere if name not in named_first]
        if len(alike) > _MOST_ALIKE and others:
            folded.append(f"{alike[0]} The same, with their own figures, goes for {', '.join(others)}.")
        else:
            folded += alike
    return folded


class _EachOnce(logging.Handler):
    """A handler that passes over any warning that it has shown before."""

    def __init__(self, say: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._say = say
        self._said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        message = self.format(record)
        if message not in self._said:
            self._said.add(message)
            self._say(harmless(message))


def _to_stderr(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def each_warning_once(say: Callable[[str], None] = _to_stderr) -> Iterator[None]:
    """Show each logged warning only once, with its control characters spelled out.

    A program that has set up logging itself still gets them all.
    """
    usual = logging.lastResort
    if not isinstance(usual, _EachOnce):  # An outer block's handler is kept, since it knows what has been shown.
        logging.lastResort = _EachOnce(say)
    try:
        yield
    finally:
        logging.lastResort = usual
