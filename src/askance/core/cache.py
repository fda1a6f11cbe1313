"""A content-addressed cache of arrays, stored outside the stages' outputs."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, fields, is_dataclass
from datetime import date
from enum import Enum
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from askance.core.code_hash import hash_code
from askance.core.files import PARTIAL_SUFFIX, atomic_write

Arrays = dict[str, np.ndarray]
_ENTRY_SUFFIX = ".entry"
_JSON_SCALARS = (str, int, float, type(None))


def get_cache_root() -> Path:
    """Return the cache directory: `ASKANCE_CACHE`, or by default `~/.cache/askance`."""
    return Path(os.environ.get("ASKANCE_CACHE") or "~/.cache/askance").expanduser().absolute()


def list_cached_files() -> list[Path]:
    """Return the cache's entries and partial writes, excluding other files in its directory."""
    hex_digit = "[0-9a-f]"
    patterns = (hex_digit * 64 + _ENTRY_SUFFIX, "." + hex_digit * 32 + PARTIAL_SUFFIX)
    return [file for pattern in patterns for file in get_cache_root().glob(f"*/*/{pattern}")]


def compute_fingerprint(*parts: object) -> str:
    """Return the hexadecimal SHA-256 of `parts`.

    They may hold JSON values, dataclasses, numeric arrays, paths, enums and YAML's other types:
    dates, bytes, sets and non-string keys. As in JSON, a tuple equals a list, and the key 1 equals
    the key "1". Exported models store a fingerprint, so that of a JSON value must never change.
    """
    return hashlib.sha256(json.dumps(_to_json_value(parts)).encode()).hexdigest()


@dataclass(frozen=True)
class CacheEntry:
    """A file at `path` that holds a checksum of its name and content, followed by safetensors."""

    path: Path

    def read(self) -> Arrays | None:
        """Return the stored arrays, or None if the file is missing or corrupt."""
        try:
            with self.path.open("rb") as file:
                checksum, content = file.read(hashlib.sha256().digest_size), file.read()
        except FileNotFoundError:
            return None
        return load(content) if checksum == self._compute_checksum(content) else None

    def write(self, arrays: Arrays) -> None:
        """Store `arrays` atomically."""
        content = save(make_contiguous(arrays))
        # Another process may clear the cache during the write.
        with suppress(FileNotFoundError), atomic_write(self.path) as path, path.open("wb") as file:
            file.writelines([self._compute_checksum(content), content])

    def _compute_checksum(self, content: bytes) -> bytes:
        checksum = hashlib.sha256(self.path.name.encode())
        checksum.update(content)
        return checksum.digest()


class ArrayCache:
    """A cache of computed arrays. Every key includes the three arguments.

    Args:
        module: The `__file__` of the module that computes the arrays, or a sequence of such paths.
            The import closure of each is hashed. The first names the cache's subdirectory.
        libraries: The distributions whose versions affect the arrays.
        settings: Any value that `compute_fingerprint` accepts.
    """

    def __init__(
        self, module: str | Path | Sequence[str | Path], libraries: Sequence[str], settings: object
    ) -> None:
        paths = [module] if isinstance(module, str | Path) else module
        sources = [Path(path).absolute() for path in paths]
        versions = [version(library) for library in libraries]
        self._directory = get_cache_root() / sources[0].parent.name / sources[0].stem
        self._identity = compute_fingerprint(list(map(hash_code, sources)), versions, settings)

    def get_or_compute(self, inputs: object, compute: Callable[[], Arrays]) -> Arrays:
        """Return the arrays cached for `inputs`. On a miss, call `compute` and store its result."""
        return self.get_or_resume(inputs, lambda _: compute())

    def get_array(self, inputs: object, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """Like `get_or_compute` for `inputs`, where `compute` returns a single array."""
        return self.get_or_compute(inputs, lambda: {"array": compute()})["array"]

    def get_or_resume(self, inputs: object, compute: Callable[[CacheEntry], Arrays]) -> Arrays:
        """Return the arrays cached for `inputs`, or else the result of a resumable `compute`.

        `compute` receives an entry for its checkpoints, which is deleted once it returns.
        """
        key = compute_fingerprint(self._identity, inputs)
        entry = CacheEntry(self._directory / (key + _ENTRY_SUFFIX))
        if (arrays := entry.read()) is None:
            checkpoint = CacheEntry(entry.path.with_stem(compute_fingerprint(key)))
            arrays = make_contiguous(compute(checkpoint))
            entry.write(arrays)
            checkpoint.path.unlink(missing_ok=True)
        # The key order must not depend on whether this was a cache hit.
        return dict(sorted(arrays.items()))


def make_contiguous(arrays: Arrays) -> Arrays:
    """Return `arrays` in C order, which safetensors requires."""
    return {name: np.asarray(array, order="C") for name, array in arrays.items()}


def _to_json_value(value: Any) -> object:
    if isinstance(value, _JSON_SCALARS):
        return value
    if isinstance(value, list | tuple):
        return list(map(_to_json_value, value))
    if isinstance(value, Mapping):
        keys = (k if isinstance(k, _JSON_SCALARS) else compute_fingerprint(k) for k in value)
        return dict(zip(keys, map(_to_json_value, value.values()), strict=True))
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
    if isinstance(value, np.generic):
        return value.item()
    if is_dataclass(value):
        return {field.name: _to_json_value(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, Set):
        return ["set", sorted(map(compute_fingerprint, value))]
    if isinstance(value, bytes | date | Enum | Path):
        return [type(value).__name__, str(value)]
    raise TypeError(f"cannot fingerprint a value of type {type(value).__name__}: {value!r:.80}")
