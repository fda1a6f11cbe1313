"""Restricted unpickling of numeric arrays and built-in containers, with no code execution.

Even NumPy's constructors can be made to read arbitrary memory, so proxy classes replace them.
"""

import pickle
from collections import OrderedDict, defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from askance.core.errors import AskanceError

_ERRORS = (pickle.PickleError, EOFError, AttributeError, LookupError, TypeError, ValueError)


def read_pickle(path: Path) -> Any:
    """Load the pickle `path`. Arrays are returned as proxies that `np.asarray` converts."""
    with path.open("rb") as file:
        try:
            return _Unpickler(file, encoding="latin1").load()
        except _ERRORS as error:
            raise AskanceError(
                f"{path} is not a complete pickle of arrays and built-in containers ({error}). "
                "If the download was truncated, repeat it. No other type is ever loaded"
            ) from None


class _DtypeProxy:
    def __init__(self, code: str, *_: object) -> None:
        self.dtype = np.dtype(str(code))
        if self.dtype.kind not in "biuf":
            raise pickle.UnpicklingError(f"it contains an array of {self.dtype}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _ArrayProxy:
    def __init__(self, *_: object) -> None:
        self._values = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, proxy, is_fortran, data = state
        self._values = _decode_array(data, proxy, shape, "F" if is_fortran else "C")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self._values, dtype)


def _decode_array(
    data: bytes | str, proxy: _DtypeProxy, shape: Any = (), order: Any = "C"
) -> np.ndarray:
    # Python 2 wrote bytes as text.
    data = data.encode("latin1") if isinstance(data, str) else data
    return np.frombuffer(data, proxy.dtype).reshape(shape, order=order)


_ALLOWED_GLOBALS = {
    "numpy.dtype": _DtypeProxy,
    "numpy.ndarray": _ArrayProxy,
    "numpy.core.multiarray._reconstruct": _ArrayProxy,
    "numpy.core.multiarray.scalar": lambda proxy, data: _decode_array(data, proxy).item(),
    "numpy.core.numeric._frombuffer": _decode_array,
    "_codecs.encode": lambda text, _: text.encode("latin1"),
    "collections.OrderedDict": OrderedDict,
    "collections.defaultdict": defaultdict,
    **{f"builtins.{container.__name__}": container for container in (dict, list, set)},
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy._core", "numpy.core").replace("__builtin__", "builtins")
        if f"{module}.{name}" not in _ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(f"it references {module}.{name}")
        return _ALLOWED_GLOBALS[f"{module}.{name}"]
