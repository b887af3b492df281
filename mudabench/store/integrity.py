"""Whether a finished run's files are still whole. Every repeated command asks, so the large ones are not read."""

import zipfile
from pathlib import Path

from safetensors import SafetensorError, safe_open

from mudabench.store.folder import CONFIDENCES, CURVES, EMBEDDINGS, MODEL, PREDICTIONS, TARGET, RunFolder
from mudabench.store.record import Curves
from mudabench.store.stored_run import UNREADABLE


def damaged_file(folder: RunFolder) -> str | None:
    """The first fault, in words. A model or embeddings may have been deleted on purpose."""
    for name in (PREDICTIONS, CONFIDENCES, TARGET, CURVES, MODEL, EMBEDDINGS):
        if folder.has(name):
            if not _is_whole(folder.file(name)):
                return f"{name} is damaged"
        elif name not in (MODEL, EMBEDDINGS):
            return f"{name} is missing"
    return None


def _is_whole(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            if path.name == CURVES:
                Curves.model_validate_json(file.read())
                return True
            if path.name == MODEL:
                with safe_open(path, "np"):  # it checks the header against the file's length
                    return True
            with zipfile.ZipFile(file) as archive:  # a zip's directory is at its end
                return path.name == EMBEDDINGS or archive.testzip() is None
    except PermissionError:  # a colleague's run in a shared folder is not to be replaced for that
        return True
    except (SafetensorError, *UNREADABLE):
        return False
