"""Checking that a finished run's files are intact. Every repeated command does so, so large files are not read."""

import zipfile
from pathlib import Path

from safetensors import SafetensorError, safe_open

from mudabench.store.folder import CONFIDENCES, CURVES, EMBEDDINGS, MODEL, PREDICTIONS, TARGET, RunFolder
from mudabench.store.record import Curves
from mudabench.store.stored_run import UNREADABLE


def damaged_file(folder: RunFolder) -> str | None:
    """Describe a finished run's first damaged or missing file, or return None.

    A missing model or embeddings file is no fault, since it may have been deleted on purpose.
    """
    for name in (PREDICTIONS, CONFIDENCES, TARGET, CURVES, MODEL, EMBEDDINGS):
        if folder.has(name):
            if not _is_intact(folder.file(name)):
                return f"{name} is damaged"
        elif name not in (MODEL, EMBEDDINGS):
            return f"{name} is missing"
    return None


def _is_intact(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            if path.name == CURVES:
                Curves.model_validate_json(file.read())
                return True
            if path.name == MODEL:
                with safe_open(path, "np"):  # Opening it checks the header against the file's length.
                    return True
            with zipfile.ZipFile(file) as archive:  # A zip's directory is at its end, so this finds a cut file.
                return path.name == EMBEDDINGS or archive.testzip() is None
    except PermissionError:  # A colleague's run must not be replaced just because it cannot be read.
        return True
    except (SafetensorError, *UNREADABLE):
        return False
