"""Writing a file so that readers see all of it or none of it."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mudabench.errors import UsageError

PARTIAL_SUFFIX = ".partial"


def writable_file(output: str | Path) -> Path:
    if Path(output).is_dir():
        raise UsageError(f"{output} is a folder. Give -o the name of a file.")
    return Path(output)


@contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """Yield a scratch path beside `destination`, which replaces it only if the block succeeds."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    scratch = destination.with_name(f".{destination.name}.{uuid.uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(destination)
    finally:
        scratch.unlink(missing_ok=True)
