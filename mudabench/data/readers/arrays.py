"""`.npz` and `.mat` files of images or features, one for each domain."""

import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mudabench.data.images import float_pixels
from mudabench.data.readers.found import TEST_NAMES, Found, FoundDomain, FoundSplit, Part
from mudabench.data.readers.tree import children
from mudabench.errors import MudabenchError
from mudabench.text import some_of

ARRAY_SUFFIXES = (".npz", ".mat")
MOST_ARRAY_BYTES = 8 * 2**30

_SAMPLES = ("x", "images", "features", "fts", "feas", "fea", "data")
_LABELS = ("y", "labels", "label", "targets", "target", "gnd")


def read_arrays(root: Path, wanted: Callable[[str], bool]) -> Found:
    files = [file for file in children(root)[1] if file.suffix.lower() in ARRAY_SUFFIXES]
    named = zip(_domain_names([file.stem for file in files]), files, strict=True)
    warnings: list[str] = []
    domains = {name: read_array_file(file, warnings) for name, file in named if wanted(name)}
    return Found(domains=domains, warnings=warnings)


def _domain_names(stems: Sequence[str]) -> list[str]:
    """Without an ending that all share: `amazon_SURF_L10` is amazon."""
    endings = [stem[cut:] for stem in stems[:1] for cut, letter in enumerate(stem) if letter == "_"]
    ending = next((end for end in endings if len(stems) > 1 and all(stem.endswith(end) for stem in stems)), "")
    names = [stem.removesuffix(ending) or stem for stem in stems]
    if len(set(names)) < len(names):
        raise MudabenchError(f"Two of the files {', '.join(stems)} hold the same domain. Keep one.")
    return names


def read_array_file(file: Path, warnings: list[str]) -> FoundDomain:
    arrays, used = load_arrays(file), set()

    def pick(names: Sequence[str], part: str) -> NDArray[Any] | None:
        keys = [key for name in names for key in ((f"{name}_{part}", f"{part}_{name}") if part else (name,))]
        key = next((key for key in keys if key in arrays), "")
        used.add(key)
        return arrays.get(key)

    test = next((name for name in TEST_NAMES if pick(_SAMPLES, name) is not None), "test")
    parts: dict[Part, str] = {"train": "" if pick(_SAMPLES, "train") is None else "train", "test": test}
    domain = {
        part: array_split(file, written, x, pick(_LABELS, written))
        for part, written in parts.items()
        if (x := pick(_SAMPLES, written)) is not None
    }
    if "train" not in domain:
        raise MudabenchError(
            f"{file} holds {', '.join(arrays) or 'no arrays'}. Name the samples x and their labels y, or use x_train, "
            "y_train, x_test and y_test."
        )
    if unused := [name for name in arrays if name not in used]:
        warnings.append(f"{file.name}: {some_of(unused)} not used. Samples are named x, and labels y.")
    return domain


def load_arrays(file: Path) -> Mapping[str, NDArray[Any]]:
    """By name in lower case. Pickled objects are never loaded."""
    try:
        if file.suffix.lower() == ".npz":
            with zipfile.ZipFile(file) as archive:
                _refuse_too_large(file, sum(member.file_size for member in archive.infolist()))
            with np.load(file) as loaded:
                return {name.lower(): np.asarray(loaded[name]) for name in loaded}
        import scipy.io  # slow to import
        import scipy.sparse

        _refuse_too_large(file, sum(np.prod(shape, dtype=float) for _, shape, _ in scipy.io.whosmat(file)))
        return {
            name.lower(): value.toarray() if scipy.sparse.issparse(value) else value
            for name, value in scipy.io.loadmat(file).items()
            if not name.startswith("__")
        }
    except MudabenchError:
        raise
    except Exception as error:  # neither library has one error type for a bad file
        advice = "Save it again with plain arrays of numbers or text: by numpy.savez, or in MATLAB with -v7"
        raise MudabenchError(f"{file} cannot be read: {str(error).rstrip('.')}. {advice}.") from error


def _refuse_too_large(file: Path, size: float) -> None:
    if size > MOST_ARRAY_BYTES:
        raise MudabenchError(
            f"{file} unpacks to more than {MOST_ARRAY_BYTES // 2**30} GB, the limit for an array file."
        )


def array_split(file: Path, part: str, x: NDArray[Any], y: NDArray[Any] | None) -> FoundSplit:
    where = f"{file}{f' ({part})' if part else ''}"
    if x.dtype.kind not in "biuf" or x.ndim not in (2, 3, 4) or not x.size:
        raise MudabenchError(f"{where}: the samples must be images or rows of numbers, not {x.dtype} {x.shape}.")
    if not np.isfinite(x).all():
        raise MudabenchError(f"{where}: sample {np.argwhere(~np.isfinite(x))[0, 0]} holds NaN or infinity. Remove it.")
    labels = [""] * len(x) if y is None else _labels(where, y)
    if x.ndim == 2 and len(x) != len(labels) == x.shape[1]:  # MATLAB users keep a sample in each column
        x = x.T
    if len(labels) != len(x):
        raise MudabenchError(f"{where} has {len(x):,} samples but {len(labels):,} labels.")
    return FoundSplit(
        content=np.ascontiguousarray(x, np.float32) if x.ndim == 2 else _pixels(where, x),
        names=[f"{file.name}:{part}{':' * bool(part)}{row:0{len(str(len(x)))}}" for row in range(len(x))],
        labels=labels,
    )


def _labels(where: str, y: NDArray[Any]) -> list[str]:
    if y.ndim == 2 and min(y.shape) > 1 and y.dtype.kind in "biuf" and (np.count_nonzero(y, axis=1) == 1).all():
        y = y.argmax(axis=1)  # one-hot
    if y.size != max(y.shape, default=1):
        raise MudabenchError(f"{where}: the labels have shape {y.shape}. Give one class for each sample.")
    if y.dtype.kind == "O":  # a MATLAB cell of texts
        y = np.array([np.asarray(cell).ravel()[:1].tolist() or [""] for cell in y.ravel()])
    if y.dtype.kind in "SU":
        return [(label.decode(errors="replace") if isinstance(label, bytes) else label).strip() for label in y.flat]
    written = ["" if np.isnan(label) else f"{label:.15g}" for label in y.ravel().astype(float)]
    if odd := next((label for label in written if not re.fullmatch(r"-?\d*", label)), None):
        raise MudabenchError(f"{where}: the label {odd} is neither a whole number nor a name.")
    return written


def _pixels(where: str, x: NDArray[Any]) -> NDArray[np.uint8]:
    if x.ndim == 4 and x.shape[3] not in (1, 3):
        if x.shape[1] not in (1, 3):
            raise MudabenchError(
                f"{where}: images of shape {x.shape} have neither 1 nor 3 channels. Put samples first."
            )
        x = x.transpose(0, 2, 3, 1)
    if x.ndim == 4 and x.shape[3] == 1:
        x = x[..., 0]
    if x.min() < 0 or x.max() > 255:
        raise MudabenchError(f"{where}: pixels run from {x.min():g} to {x.max():g}. Scale them to 0 to 255, or 0 to 1.")
    return np.ascontiguousarray(float_pixels(x) if x.dtype.kind in "bf" else x, np.uint8)
