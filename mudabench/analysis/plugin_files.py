"""The hashes that a folder's plug-ins give their runs, worked out without running a line of them."""

import hashlib
import sys
from pathlib import Path

from mudabench.interface.own_files import imported_names


def plugin_digests(folder: Path) -> dict[str, Path]:
    """Each `source_digest` that a file there can have, whether it is loaded as a file or as part of a package."""
    digests = {}
    for file in sorted(folder.rglob("*.py")):
        for root in dict.fromkeys([file.parent, folder]):
            try:
                digests[_digest(file, root)] = file
            except (OSError, ValueError, ImportError, RecursionError, MemoryError):
                continue  # it could not have been imported either
    return digests


def _digest(file: Path, root: Path) -> str:
    """Of the file, and of every file under `root` that it imports."""
    contents: dict[Path, bytes] = {}
    waiting = [file]
    while waiting:
        if (path := waiting.pop()) not in contents:
            contents[path] = path.read_bytes().replace(b"\r\n", b"\n")
            package = ".".join(path.parent.relative_to(root).parts)
            waiting += filter(None, (_file_of(name, root) for name in imported_names(contents[path], package)))
    return hashlib.sha256(b"\0".join(sorted(contents.values()))).hexdigest()


def _file_of(module: str, root: Path) -> Path | None:
    if module.partition(".")[0] in sys.stdlib_module_names:  # a neighbour cannot hide these
        return None
    path = root.joinpath(*module.split("."))
    return next(filter(Path.is_file, (path / "__init__.py", path.with_suffix(".py"))), None)
