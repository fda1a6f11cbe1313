"""Reading of MATLAB struct arrays, from MAT-files of version 5 or 7.3 (HDF5)."""

import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.io.matlab import MatReadError, loadmat, mat_struct, matfile_version

from askance.core.errors import AskanceError

# Each value is a string, a struct, or an array of floats without its axes of length 1.
Struct = dict[str, Any]

_HDF5_VERSION = 2
# The exception from scipy or h5py depends on where a file is truncated.
_READ_ERRORS = (MatReadError, OSError, ValueError, TypeError, IndexError, zlib.error)


def read_structs(path: Path, variable: str, fields: Sequence[str]) -> list[Struct]:
    """Return the `fields` of each element of the struct array `variable` in the file `path`."""
    try:
        read = _read_hdf5 if matfile_version(path)[0] == _HDF5_VERSION else _read_v5
        columns = read(path, variable, fields)
    except _READ_ERRORS as error:
        message = f"{path} is truncated or is not a MATLAB file ({error}). Download it again"
        raise AskanceError(message) from None
    if missing := [f"{variable}.{field}" for field in fields if field not in columns]:
        raise AskanceError(f"{path} has no {' or '.join(missing)}. Use the file as published")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _read_v5(path: Path, variable: str, fields: Sequence[str]) -> dict[str, list[Any]]:
    contents = loadmat(path, variable_names=[variable], squeeze_me=True, struct_as_record=False)
    structs = np.ravel(contents.get(variable))
    return {
        field: [_convert_v5_value(getattr(struct, field)) for struct in structs]
        for field in fields
        if all(hasattr(struct, field) for struct in structs)
    }


def _convert_v5_value(value: Any) -> Any:
    if isinstance(value, mat_struct):
        return {field: _convert_v5_value(getattr(value, field)) for field in value._fieldnames}
    # MATLAB stores integral doubles in the smallest integer type, where arithmetic would overflow.
    return value if isinstance(value, str) else np.asarray(value, float)


def _read_hdf5(path: Path, variable: str, fields: Sequence[str]) -> dict[str, list[Any]]:
    import h5py

    def read_value(node: Any) -> Any:
        if isinstance(node, h5py.Group):
            return {field: read_value(child) for field, child in node.items()}
        if node.attrs.get("MATLAB_empty"):
            return np.empty(0)  # the dataset holds the array's shape
        if node.attrs.get("MATLAB_class") == b"char":
            return node[()].astype("<u2").tobytes().decode("utf-16-le")
        return node[()].astype(float).T.squeeze()  # MATLAB's axes are stored in reverse

    def read_column(node: Any) -> list[Any]:
        # A scalar struct stores its values inline, and a struct array stores references.
        if "MATLAB_class" in node.attrs:
            return [read_value(node)]
        return [read_value(file[reference]) for reference in node[()].ravel()]

    with h5py.File(path, "r") as file:
        nodes = {field: file.get(f"{variable}/{field}") for field in fields}
        return {field: read_column(node) for field, node in nodes.items() if node is not None}
