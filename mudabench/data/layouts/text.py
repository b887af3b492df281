"""Reads the lines of a text file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from mudabench.core.errors import MudabenchError

MOST_LIST_BYTES = 256 * 2**20
MOST_FEATURE_TEXT_BYTES = 1024 * 2**20
MOST_TITLE_LINES = 50


def refuse_large(path: Path, most_bytes: int) -> None:
    if path.stat().st_size > most_bytes:
        raise MudabenchError(f"{path} is larger than {most_bytes // 2**20:,} MB, the limit for such a file.")


@contextmanager
def open_text(path: Path, newline: str | None = None) -> Iterator[TextIO]:
    """Open a file as UTF-8, and explain the error if it is in another encoding."""
    try:
        with path.open(encoding="utf-8-sig", newline=newline) as text:
            yield text
    except UnicodeDecodeError as error:
        raise MudabenchError(f"{path} is not text in UTF-8. Save it again with that encoding.") from error


def read_lines(path: Path, most_bytes: int) -> list[str]:
    refuse_large(path, most_bytes)
    with open_text(path) as text:
        return text.read().removesuffix("\x1a").split("\n")


def first_lines(path: Path, characters: int = 4096) -> list[str]:
    """Return a file's first lines that are not blank, for telling what kind of file it is.

    Bytes that are not UTF-8 are dropped here. `read_lines` refuses them later.
    """
    if not path.is_file():
        return []
    with path.open(encoding="utf-8-sig", errors="ignore") as text:
        return [line.strip() for line in text.read(characters).replace("\0", "").splitlines() if line.strip()]
