"""Reads folders of recordings, `<domain>/<class>/<recording>`, which are laid out as folders of images are."""

from itertools import islice
from pathlib import Path

from mudabench.core.text import some_of
from mudabench.data.layouts.folders import read_folders
from mudabench.data.layouts.found import PART_NAMES, Found, Reading
from mudabench.data.layouts.tree import files_under, sample_folders
from mudabench.data.recordings.files import RECORDING_SUFFIXES, read_recordings

_UNREAD_SOUNDS = (".mp3", ".flac", ".ogg", ".m4a", ".aac", ".opus", ".aif", ".aiff", ".wma")
_UNREAD_NUMBERS = (".txt", ".dat", ".mat", ".xlsx", ".xls", ".parquet", ".edf", ".bdf", ".h5", ".hdf5", ".tdms")
_NOTES = ("readme", "licen", "notes")


def recording_domains(root: Path) -> list[Path]:
    """Return the folders that are domains of recordings, or none if the root is not laid out so.

    A lone table in a nested folder is more likely a misplaced table of samples, so some class must have two files.
    """
    folders = [folder for folder in sample_folders(root, RECORDING_SUFFIXES) if not _holds_stored_runs(folder)]
    if len(folders) < 2 or all(folder.name.casefold() in PART_NAMES for folder in folders):
        return []
    classes = (inner for folder in folders for inner in sample_folders(folder, RECORDING_SUFFIXES))
    has_second_file = (any(islice(files_under(inner, RECORDING_SUFFIXES), 1, None)) for inner in classes)
    return folders if any(has_second_file) else []


def _holds_stored_runs(folder: Path) -> bool:
    """Return whether a folder holds results, whose runs have arrays and tables too."""
    return any(folder.glob("runs/*/run.json")) or any(folder.glob("*/run.json"))


def read_recording_folders(reading: Reading, folders: list[Path]) -> Found:
    """Read each of these folders as a domain."""
    wanted = [folder for folder in folders if reading.wanted(folder.name)]
    domains = read_folders(reading, wanted, RECORDING_SUFFIXES)
    reading.warnings.extend(warning for folder in wanted for warning in unread_numbers(folder))
    read_recordings(reading, [(name, split) for name, parts in domains.items() for split in parts.values()])
    return Found(reading=reading, layout="class folders of recordings", domains=domains)


def unread_sounds(folder: Path) -> list[str]:
    """Return a warning if the folder holds sounds in a format that is not read."""
    unread = [file.name for file in files_under(folder, _UNREAD_SOUNDS)]
    if not unread:
        return []
    return [f"{folder.name}: {some_of(unread)} cannot be read, and are left out. Convert them to WAV."]


def unread_numbers(folder: Path) -> list[str]:
    """Return a warning if the folder holds files that may be recordings, in a format that is not read."""
    unread = [file.name for file in files_under(folder, _UNREAD_NUMBERS) if not file.name.casefold().startswith(_NOTES)]
    if not unread:
        return []
    return [f"{folder.name}: {some_of(unread)} are left out. If they are recordings, save them as CSV or .npy files."]
