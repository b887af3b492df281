"""Attaching a handler to a logger for the length of a block."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def listening(logger: str, handler: logging.Handler) -> Iterator[None]:
    """Give the handler that logger's lines from INFO up, and then leave the logger as it was."""
    log = logging.getLogger(logger)
    level = log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
