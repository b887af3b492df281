"""Decides how a folder is laid out, and calls the reader for that layout."""

from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from mudabench.core.errors import MudabenchError
from mudabench.core.grouping import group_by
from mudabench.core.text import some_of
from mudabench.data.arrays.array_files import ARRAY_SUFFIXES
from mudabench.data.layouts import digit_five
from mudabench.data.layouts.folders import read_folders, unread_images
from mudabench.data.layouts.found import PART_NAMES, TRAIN_NAMES, Found, Reading
from mudabench.data.layouts.list_files import TEXT_SUFFIXES, reads_as_list, text_files
from mudabench.data.layouts.lists import read_lists
from mudabench.data.layouts.manifest import has_paths, named_manifest, part_of, read_manifest
from mudabench.data.layouts.parquet import MOST_FIGURES, read_shards, shards_to_read
from mudabench.data.layouts.recordings import read_recording_folders, recording_domains, unread_sounds
from mudabench.data.layouts.sample_files import UNREAD_REASON, format_of, is_unread_format, read_sample_files
from mudabench.data.layouts.tree import children, files_under, images_under, is_image, sample_folders
from mudabench.data.recordings.recording import SIGNALS
from mudabench.data.settings import SETTINGS_FILE, read_settings
from mudabench.data.table_files.table_file import TABLES
from mudabench.data.tables.domains import refuse_separate_labels

_HUB_TABLES = ("metadata.jsonl", "metadata.parquet")  # of Hugging Face's imagefolder
_DESCRIBING = (*TEXT_SUFFIXES, *ARRAY_SUFFIXES, *_HUB_TABLES)


def read_layout(reading: Reading) -> Found:
    """Read a data set's folder.

    If it fits several layouts, a manifest wins over lists, lists over folders of images, and those over files that
    each hold many samples.
    """
    root = reading.root
    reading = replace(reading, settings=read_settings(root) or reading.settings)
    if (root / digit_five.MARKER).is_file():
        return digit_five.read_digit_five(reading)
    if recordings := _recording_folders(reading):
        found_recordings = read_recording_folders(reading, recordings)
        reading.warnings.extend(warning for folder in children(root)[0] for warning in unread_sounds(folder))
        return found_recordings
    texts = text_files(reading)
    inner = _wrapped(root)
    if not inner and (shards := shards_to_read(reading, root)):
        return read_shards(reading, shards)
    if not any(images_under(root)):  # a table of features may name the image behind each row
        texts = [file for file in texts if not format_of(file)]
    named = named_manifest(reading)
    tables = named or _tables_of_images(reading, inner)
    if reading.settings.manifest is None and not tables and not any(map(reads_as_list, texts)):
        tables = _table_beside_images(reading, inner)
    if inner and not tables and not _describes(reading, inner, texts):
        return read_layout(replace(reading, root=inner))
    others = [file for file in texts if file not in tables]
    is_manifest_stated = named or (tables and reading.settings.columns.path)
    found = None if is_manifest_stated else read_lists(reading, others)
    if found and tables:
        advice = f'To read it, write manifest = "{reading.name(tables[0])}" in {SETTINGS_FILE}.'
        reading.warnings.append(f"{' and '.join(map(reading.name, tables))} is not used. {advice}")
    elif tables:
        found = read_manifest(reading, tables)
        unused = [reading.name(file) for file in others if named and reads_as_list(file)]
        if unused:
            reading.warnings.append(f"Found and not used: {some_of(unused, 12)}. {named[0].name} lists the images.")
    found = found or _without_lists(reading, inner)
    for folder in children(root)[0]:
        if reading.wanted(folder.name):
            reading.warnings.extend(unread_images(folder))
    if found is None or not found.domains:
        raise _no_data_set(reading)
    return found


def _recording_folders(reading: Reading) -> list[Path]:
    """Return the domains' folders if the data set is read as recordings.

    Images and files of many samples win over them. Images and tables do not if the settings say these are signals.
    """
    root = reading.root
    formats = set(map(format_of, children(root)[1])) - {None}
    if reading.settings.arrays == SIGNALS:
        formats.discard("tables")
    elif any(islice(images_under(root), MOST_FIGURES, None)):
        return []
    return [] if formats else recording_domains(root)


def _no_data_set(reading: Reading) -> MudabenchError:
    """Return the error for a folder that fits no layout. It names any files deeper down that may have been meant."""
    root = reading.root
    deeper = [file for file in files_under(root, (*_DESCRIBING, *TABLES)) if format_of(file)]
    reading.warnings.extend(warning for folder in children(root)[0] for warning in unread_sounds(folder))
    if deeper:
        refuse_separate_labels(reading, deeper)
        reading.warnings.append(
            f"Move {some_of(list(map(reading.name, deeper)))} into that folder, each named after its domain."
        )
        if any(len(file.relative_to(root).parts) > 2 for file in deeper):
            reading.warnings.append(
                "If each file is one recording of a signal, save them as CSV or .npy files instead."
            )
    if not any(images_under(root)):
        below = [file for folder in children(root)[0] for file in files_under(folder)]
        unread = [reading.name(file) for file in below if is_unread_format(file)]
        if unread:
            reading.warnings.append(f"{some_of(unread)} not used: {UNREAD_REASON}.")
    return MudabenchError(
        f"{root} holds no data set. It needs <domain>/<class>/ folders of images or recordings, <domain>.txt "
        "lists, a manifest.csv, or an .npz, .mat, .ts, CSV or svmlight file for each domain."
        + "".join(f"\n{line}" for line in dict.fromkeys(reading.warnings))
    )


def _tables_of_images(reading: Reading, inner: Path | None) -> list[Path]:
    """Return the tables to read as the manifest where the folders do not give the domains.

    That is the only table that lists images, or else the tables of the parts, such as train.csv and test.csv.
    """
    folders, files = children(reading.root)
    needed = reading.settings.columns.path or not (inner or _are_domains(sample_folders(reading.root)))
    if reading.settings.manifest is not None or not needed or not any(images_under(reading.root)):
        return []
    files += [file for folder in folders if folder.name.casefold() in PART_NAMES for file in folder.glob("metadata.*")]
    tables = [file for file in files if file.name in _HUB_TABLES or file.suffix.lower() in TABLES]
    of_images = [file for file in tables if file.name in _HUB_TABLES or reads_as_list(file)]
    in_root = [file for file in of_images if file.parent == reading.root]
    if len(in_root) == 1:
        return in_root
    by_part = {part_of(file, reading): file for file in (*tables, *of_images)}
    by_part.pop("", None)
    has_training_part = not by_part.keys().isdisjoint(TRAIN_NAMES)
    lists_images = any(file in of_images for file in by_part.values())
    return list(by_part.values()) if has_training_part and lists_images else []


def _table_beside_images(reading: Reading, inner: Path | None) -> list[Path]:
    """Return the table with a column of paths that lies beside images, if it is needed as their manifest.

    A table beside images is more likely to describe them than to hold features.
    """
    folders, files = children(reading.root)
    by_format = group_by(files, lambda file: "tables" if file.suffix.lower() in TABLES else format_of(file))
    images = chain(filter(is_image, files), *(images_under(f) for f in folders if reading.wanted(f.name)))
    if by_format.keys() - {None} != {"tables"} or not any(islice(images, MOST_FIGURES, None)):
        return []
    tables = some_of([file.name for file in by_format["tables"]])
    columns = reading.settings.columns
    with_paths = [file for file in by_format["tables"] if has_paths(file, reading)]
    if columns.label or columns.domain or not (inner or _are_domains(sample_folders(reading.root))):
        if len(with_paths) == 1:
            return with_paths
        if with_paths:
            raise MudabenchError(f'Of {tables}, say which is the manifest in {SETTINGS_FILE}: manifest = "NAME".')
        raise MudabenchError(
            f"{tables} in {reading.root}: a table beside images needs a column of their paths. Add one, called path. "
            f'If it does not describe the images, write manifest = "" in {SETTINGS_FILE}.'
        )
    reason = "a table beside images needs a column of their paths"
    if with_paths:
        reason = f'to read one, write manifest = "{with_paths[0].name}" in {SETTINGS_FILE}'
    reading.warnings.append(f"{tables} not used: {reason}.")
    return []


def _without_lists(reading: Reading, inner: Path | None) -> Found | None:
    """Read a data set that has neither a manifest nor lists: from folders of images, or from files of samples."""
    if inner:
        settings = reading.settings.model_copy(update={"lists": ""})  # the lists inside it were considered already
        return read_layout(replace(reading, root=inner, settings=settings))
    folders = [folder for folder in sample_folders(reading.root) if reading.wanted(folder.name)]
    if len(folders) < 2 and (found := _sample_files(reading)):
        reading.warnings.extend(
            f"{folder.name} is not used: the data set is not read from folders." for folder in folders
        )
        return found
    return Found(reading=reading, layout="class folders", domains=read_folders(reading, folders))


def _sample_files(reading: Reading) -> Found | None:
    """Read the files of samples. If they are refused, the user may have meant folders of recordings beside them."""
    try:
        return read_sample_files(reading)
    except MudabenchError as error:
        if not recording_domains(reading.root):
            raise
        advice = f'To read the folders as recordings instead, write arrays = "signals" in {SETTINGS_FILE}.'
        raise type(error)(f"{error}\n{advice}") from error


def _are_domains(folders: list[Path]) -> bool:
    """Return whether folders are domains: there are several, they are not only parts, and some have classes."""
    parts = all(folder.name.casefold() in PART_NAMES for folder in folders)
    return len(folders) > 1 and not parts and any(map(sample_folders, folders))


def _wrapped(root: Path) -> Path | None:
    """Return the subfolder that holds all the data if the root only wraps it, as an unpacked archive does."""
    folders, files = children(root)
    if any(format_of(file) for file in files if file.suffix.lower() not in TABLES):
        return None
    if with_images := sample_folders(root):
        if len(with_images) > 1:
            return None
        inner = with_images[0]
        described = any(format_of(file) or reads_as_list(file) for file in files_under(inner, _DESCRIBING))
        return inner if described or _are_domains(sample_folders(inner)) or _wrapped(inner) else None
    if any(map(format_of, files)):
        return None
    with_data = [folder for folder in folders if recording_domains(folder) or any(map(format_of, files_under(folder)))]
    return with_data[0] if len(with_data) == 1 else None


def _describes(reading: Reading, inner: Path, texts: list[Path]) -> bool:
    """Return whether lists outside the wrapped folder, or paths in the settings, refer to what is in it."""
    lists = reading.settings.lists or ""
    return lists.startswith(f"{inner.name}/") or any(reads_as_list(f) for f in texts if not f.is_relative_to(inner))


def without_wrappers(root: Path) -> Path:
    """Return the innermost of nested single folders, but stop at any file that the data set needs."""
    while True:
        folders, files = children(root)
        needed = (file.name == SETTINGS_FILE or file.suffix.lower() == ".csv" or format_of(file) for file in files)
        if len(folders) != 1 or any(needed) or any(map(reads_as_list, files)):
            return root
        root = folders[0]
