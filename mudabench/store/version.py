"""The versions of the software. mudabench's own is written here, since a checkout has no metadata to ask."""

import importlib.metadata

__version__ = "0.3.0"


def version_of(distribution: str) -> str:
    """Return the version of an installed package, or "unknown"."""
    if distribution == "mudabench":
        return __version__
    try:
        return importlib.metadata.version(distribution)
    except importlib.metadata.PackageNotFoundError:  # This run does not need it, or it was built under another name.
        return "unknown"
