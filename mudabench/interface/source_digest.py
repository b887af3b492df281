"""A hash of a plug-in's code, so that an edit never reuses the old code's runs."""

import hashlib
import sys
import weakref
from pathlib import Path

from mudabench.interface.edits import superseded
from mudabench.interface.live_digest import live_digest
from mudabench.interface.own_files import own_sources
from mudabench.interface.rebinding import is_rebound

# Classes that their file's text does not settle, such as those that a function or a loop makes.
unsettled: weakref.WeakSet[type] = weakref.WeakSet()


def is_typed_in(defined: type) -> bool:
    """Whether a class, or a method that was patched onto it, has no file to hash, as in a notebook."""
    members = (getattr(member, "fget", member) for base in defined.__mro__ for member in vars(base).values())
    patched = any(getattr(member, "__module__", None) == "__main__" for member in members)
    return not _has_file(defined.__module__) or (patched and not _has_file("__main__"))


def is_live(defined: type) -> bool:
    """Whether its runs are known by `live_digest` just now, and not by its files."""
    return defined in unsettled or defined in superseded or is_typed_in(defined) or is_rebound(defined)


def _has_file(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__file__", None)
    return file is not None and Path(file).is_file()


def source_digest(method: type) -> str:
    """Hash the file that defines `method`, and every file of the author's own that it imports."""
    if is_typed_in(method):
        return live_digest(method)
    texts = sorted(source.text for source in own_sources(sys.modules[method.__module__]).values())
    return hashlib.sha256(b"\0".join(texts)).hexdigest()
