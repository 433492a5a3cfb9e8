"""MATLAB files, read alike whether they were saved as v5 to v7 or as v7.3."""

from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io

from whisker.readers.files import reading


def read_mat(path: str | Path) -> dict[str, Any]:
    """The variables of a MAT file, with MATLAB's own shapes.

    Numbers are arrays of two axes or more, a row of characters is a ``str``, a cell array is an array of objects, and a
    struct array is an array of dicts. MATLAB's opaque classes, such as ``string`` and ``table``, come back as None.
    """
    path = Path(path)
    with reading(path, "a MATLAB file"):
        if h5py.is_hdf5(path):
            with h5py.File(path, "r") as file:
                return {name: _from_hdf5(node) for name, node in file.items() if not name.startswith("#")}
        try:
            stored = scipy.io.loadmat(path)
        except scipy.io.matlab.MatReadError as error:
            raise ValueError(error) from error
        return {name: _from_scipy(value) for name, value in stored.items() if not name.startswith("__")}


def _each(items: np.ndarray, convert: Any) -> np.ndarray:
    out = np.empty(items.shape, object)
    for place in np.ndindex(items.shape):
        out[place] = convert(items[place])
    return out


def _text(rows: list[str]) -> Any:
    """A character matrix is a column of names, padded with spaces."""
    return "".join(rows) if len(rows) < 2 else np.array([[row.rstrip()] for row in rows], dtype=object)


def _from_scipy(value: Any) -> Any:
    if isinstance(value, scipy.io.matlab.MatlabOpaque | scipy.io.matlab.MatlabFunction):
        return None
    if not isinstance(value, np.ndarray):
        return value.toarray() if hasattr(value, "toarray") else None
    if value.dtype.names:
        return _each(value, lambda record: {name: _from_scipy(record[name]) for name in record.dtype.names})
    if value.dtype.kind == "U":
        return _text(value.ravel().tolist())
    return _each(value, _from_scipy) if value.dtype == object else value


def _from_hdf5(node: Any) -> Any:
    """HDF5 lists MATLAB's axes in reverse, and stores an empty array as its dimensions."""
    kind = node.attrs.get("MATLAB_class", b"double")
    kind = kind.decode() if isinstance(kind, bytes) else kind
    if "MATLAB_object_decode" in node.attrs:
        return None
    if "MATLAB_sparse" in node.attrs:
        starts = node["jc"][()].astype(np.intp)
        dense = np.zeros((int(node.attrs["MATLAB_sparse"]), len(starts) - 1))
        if "data" in node:
            dense[node["ir"][()], np.repeat(np.arange(len(starts) - 1), np.diff(starts))] = node["data"][()]
        return dense
    if isinstance(node, h5py.Group):
        fields = {name: _from_hdf5(field) for name, field in node.items()}
        # In an array of structs each field is a bare array of references; a field that is a cell says that it is one.
        if not fields or any("MATLAB_class" in field.attrs for field in node.values()):
            return np.array([[fields]], dtype=object)
        shape = next(iter(fields.values())).shape
        places = np.arange(np.prod(shape)).reshape(shape)
        return _each(places, lambda place: {name: values.flat[place] for name, values in fields.items()})
    if node.attrs.get("MATLAB_empty"):
        shape = tuple(int(length) for length in node[()].ravel())
        return "" if kind == "char" else np.empty(shape, object if kind in ("cell", "struct") else float)
    values = np.asarray(node[()]).T
    if h5py.check_ref_dtype(node.dtype):
        return _each(values, lambda reference: _from_hdf5(node.file[reference]))
    if kind == "char":
        return _text([row.astype("<u2").tobytes().decode("utf-16-le") for row in np.atleast_2d(values)])
    return values
