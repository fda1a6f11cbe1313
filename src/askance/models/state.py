"""A fitted model as JSON values and arrays, which is all that a model's directory holds."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from askance.core.cache import Arrays

_METADATA_KEY = "/metadata"


@dataclass(frozen=True)
class ModelState:
    """JSON values in `metadata`, and NumPy `arrays`, both by name."""

    metadata: dict[str, Any] = field(default_factory=dict)
    arrays: Arrays = field(default_factory=dict)

    def with_metadata(self, **metadata: Any) -> "ModelState":
        """Return a copy that also holds `metadata`."""
        return self.merge(ModelState(metadata))

    def with_children(self, **children: "ModelState") -> "ModelState":
        """Return a copy that also holds each of `children` under its name."""
        arrays = {
            f"{name}/{key}": array
            for name, child in children.items()
            for key, array in child.arrays.items()
        }
        return self.merge(ModelState({name: children[name].metadata for name in children}, arrays))

    def get_child(self, name: str) -> "ModelState":
        """Return the state that `with_children` stored under `name`."""
        keys = [key for key in self.arrays if key.startswith(f"{name}/")]
        arrays = {key.removeprefix(f"{name}/"): self.arrays[key] for key in keys}
        return ModelState(self.metadata[name], arrays)

    def merge(self, other: "ModelState") -> "ModelState":
        """Return the union with `other`."""
        return ModelState(merge_metadata(self.metadata, other.metadata), self.arrays | other.arrays)

    def to_arrays(self) -> Arrays:
        """Return `arrays` with the metadata as one more, for the cache."""
        content = json.dumps(self.metadata, default=lambda value: value.tolist()).encode()  # NumPy
        return self.arrays | {_METADATA_KEY: np.frombuffer(content, np.uint8)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        """Return the state that `to_arrays` turned into `arrays`."""
        return cls(json.loads(arrays.pop(_METADATA_KEY).tobytes()), arrays)


def merge_metadata(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Return the union of `first` and `second`, and of the dictionaries that both hold."""
    shared = [key for key in first if isinstance(first[key], dict) and key in second]
    return first | second | {key: first[key] | second[key] for key in shared}
