"""Reads MATLAB's `.mat` files. SciPy reads those up to v7. A v7.3 file is HDF5, with every array's axes reversed."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
import scipy.sparse

_PLAIN_CLASSES = ("double", "single", "logical", "int", "uint")


def unpacked_size(file: Path) -> float:
    """Estimate a file's size in memory from its headers. The zeros of a sparse matrix do not count."""
    if not h5py.is_hdf5(file):
        dense = (np.prod(shape, dtype=float) for _, shape, kind in scipy.io.whosmat(file) if kind != "sparse")
        return float(max(sum(dense), file.stat().st_size))
    sizes = []
    with h5py.File(file, "r") as opened:
        opened.visititems(lambda _, node: sizes.append(getattr(node, "nbytes", 0)))
    return float(sum(sizes))


def load_variables(file: Path) -> dict[str, Any]:
    """Return a file's arrays and sparse matrices by name, laid out alike whatever the file's version."""
    if not h5py.is_hdf5(file):
        kinds = {name: kind for name, _, kind in scipy.io.whosmat(file)}
        variables = scipy.io.loadmat(file).items()
        return {name: _typed(value, kinds.get(name)) for name, value in variables if not name.startswith("__")}
    with h5py.File(file, "r") as opened:
        return {name: _variable(node) for name, node in opened.items() if not name.startswith("#")}


def _variable(node: Any) -> Any:
    """Convert a variable of a v7.3 file to what SciPy would give for an earlier version."""
    kind = np.asarray(node.attrs.get("MATLAB_class", "double")).astype(str).item()
    if "MATLAB_sparse" in node.attrs:
        shape = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
        values, rows = (node[name][()] if name in node else np.zeros(0, int) for name in ("data", "ir"))
        return scipy.sparse.csc_matrix((values, rows.astype(np.int64), node["jc"][()].astype(np.int64)), shape)
    if isinstance(node, h5py.Group) or not kind.startswith((*_PLAIN_CLASSES, "char", "cell")):
        return np.zeros(1, [(kind, float)])  # a struct, string or table, whose stored numbers are not its values
    if node.attrs.get("MATLAB_empty"):
        return np.zeros(0)
    values = np.asarray(node).T
    if kind == "char":
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in np.atleast_2d(values)])
    if kind == "cell":
        cells = np.empty(values.shape, object)
        for place, reference in np.ndenumerate(values):
            cells[place] = _variable(node.file[reference])
        return cells
    return _typed(values, kind)


def _typed(values: Any, kind: str | None) -> Any:
    """Return bytes that are all 0 or 1 as booleans, if MATLAB declares them logical or floating point.

    MATLAB stores such values as bytes. As a pixel of 8 bits, a 1 would be nearly black.
    """
    as_bytes = kind in ("logical", "double", "single") and isinstance(values, np.ndarray) and values.dtype == np.uint8
    return values.astype(bool) if as_bytes and values.max(initial=0) <= 1 else values
