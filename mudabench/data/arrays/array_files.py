"""Reads `.npz` and `.mat` files of images, signals or features."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mudabench.core.errors import MudabenchError
from mudabench.core.text import some_of
from mudabench.data.arrays.rows import ArrayPlace, array_split
from mudabench.data.layouts.found import TEST_NAMES, FoundDomain, PartName, Reading

ARRAY_SUFFIXES = (".npz", ".mat")
MOST_ARRAY_BYTES = 8 * 2**30

SAMPLE_NAMES = ("x", "images", "features", "fts", "feas", "fea", "data")
_LABELS = ("y", "labels", "label", "targets", "target", "gnd")
_SPARSE_PIECES = ("format", "shape", "data", "indices", "indptr", "row", "col", "coords", "offsets", "_is_array")


def read_array_file(reading: Reading, file: Path, domain: str) -> FoundDomain:
    """Read one domain from a file, with a test part if the file has arrays such as `x_test`."""
    arrays = load_arrays(file)
    used = set()

    def pick(names: Sequence[str], part: str) -> Any:
        """Return the first array that has one of these names for this part, or None, and mark it as used."""
        keys = []
        for name in names:
            keys += [f"{name}_{part}", f"{part}_{name}"] if part else [name]
        key = next((key for key in keys if key in arrays), "")
        used.add(key)
        return arrays.get(key)

    _refuse_sparse_pieces(file, arrays)
    test = next((name for name in TEST_NAMES if pick(SAMPLE_NAMES, name) is not None), "test")
    parts: dict[PartName, str] = {"train": "" if pick(SAMPLE_NAMES, "train") is None else "train", "test": test}
    found: FoundDomain = {}
    for part, written in parts.items():
        x = pick(SAMPLE_NAMES, written)
        if x is not None:
            found[part] = array_split(reading, ArrayPlace(file, domain, written), x, pick(_LABELS, written))
    if "train" not in found:
        raise MudabenchError(
            f"{file} holds {some_of(list(arrays), 12) or 'no arrays'}. Name the samples x and their labels y, or use "
            "x_train, y_train, x_test and y_test."
        )
    if unused := [name for name in arrays if name not in used]:
        reading.warnings.append(f"{file.name}: {some_of(unused)} not used. Samples are named x, and labels y.")
    return found


def _refuse_sparse_pieces(file: Path, arrays: Mapping[str, Any]) -> None:
    """Refuse a sparse matrix that was saved by hand as arrays of rows, columns and values."""
    in_pieces = any(re.search(r"(^|_)(rows?|cols?|indptr)$", name) for name in arrays)
    if not in_pieces or any(arrays[name].ndim > 1 for name in arrays if set(name.split("_")) & set(SAMPLE_NAMES)):
        return
    raise MudabenchError(
        f"{file} holds a sparse matrix as its coordinates ({some_of(list(arrays), 12)}), which do not say which axis "
        "is the samples or what the domains are called. Build it with scipy.sparse, put a sample in each row, cut it "
        "at any offsets, and write each domain with sklearn.datasets.dump_svmlight_file(x, y, 'DOMAIN.svmlight')."
    )


def load_arrays(file: Path) -> Mapping[str, Any]:
    """Return a file's arrays and sparse matrices by their names in lower case. Pickled objects are never loaded."""
    try:
        if file.suffix.lower() == ".npz":
            loaded = _load_npz(file)
        elif file.suffix.lower() == ".npy":
            _refuse_too_large(file, file.stat().st_size)
            loaded = {"x": np.load(file)}
        else:
            from mudabench.data.arrays import matlab  # SciPy and h5py are slow to import

            _refuse_too_large(file, matlab.unpacked_size(file))
            loaded = matlab.load_variables(file)
    except MudabenchError:
        raise
    except Exception as error:  # none of the libraries has one error type for a bad file
        advice = "Save it again with plain arrays of numbers or text: by numpy.savez, or by MATLAB's save"
        raise MudabenchError(f"{file} cannot be read: {str(error).rstrip('.')}. {advice}.") from error
    return {name.lower(): value for name, value in loaded.items()}


def _load_npz(file: Path) -> dict[str, Any]:
    """Load a file from `numpy.savez`, or one from `scipy.sparse.save_npz`, whose matrix is then called x."""
    with zipfile.ZipFile(file) as archive:
        _refuse_too_large(file, sum(member.file_size for member in archive.infolist()))
    with np.load(file) as loaded:
        if not {"format", "shape", "data"} <= set(loaded) or loaded["data"].ndim > 1:
            return {name: np.asarray(loaded[name]) for name in loaded}
        arrays = {name: loaded[name] for name in loaded if name not in _SPARSE_PIECES}
    import scipy.sparse

    variables = {"x": scipy.sparse.load_npz(file)}
    # `save_npz` has no room for labels, so they lie in a file beside it.
    label_files = [file.with_name(f"{file.stem}_{name}.npy") for name in _LABELS]
    label_file = next(filter(Path.is_file, label_files), None)
    if label_file:
        variables["y"] = np.load(label_file, mmap_mode="r")
    return variables | arrays


def _refuse_too_large(file: Path, size: float) -> None:
    if size > MOST_ARRAY_BYTES:
        raise MudabenchError(
            f"{file} unpacks to more than {MOST_ARRAY_BYTES // 2**30} GB, the limit for an array file."
        )
