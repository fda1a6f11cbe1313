"""A model's directory: `model.json`, `weights.safetensors`, and a card that nothing reads."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file, save

from askance.core.cache import make_contiguous
from askance.core.errors import AskanceError
from askance.core.files import atomic_write, hash_file, write_json, write_text
from askance.models.state import ModelState

FORMAT_VERSION = 2
_METADATA, _WEIGHTS = "model.json", "weights.safetensors"


def save_model(directory: Path, state: ModelState, card: str) -> None:
    """Write `state` and the Markdown `card` into `directory`."""
    with atomic_write(directory / _WEIGHTS) as temporary:
        temporary.write_bytes(save(make_contiguous(state.arrays)))
    metadata = {"format_version": FORMAT_VERSION, **state.metadata}
    metadata["checksum"] = _compute_checksum(metadata, directory)
    write_json(directory / _METADATA, metadata)
    write_text(directory / "README.md", card)


def load_model_state(directory: Path) -> ModelState:
    """Return the state in `directory`, after verifying its format and checksum."""
    if not (directory / _METADATA).is_file():
        raise AskanceError(
            f"{directory} is not a model: it has no {_METADATA}. The pipeline writes models into "
            "models/STUDY/NAME, as in: ./run public export"
        )
    try:
        metadata = json.loads((directory / _METADATA).read_bytes())
        if metadata["format_version"] > FORMAT_VERSION:
            raise AskanceError(
                f"the model in {directory} has format {metadata['format_version']}, and this "
                f"askance reads up to {FORMAT_VERSION}. Upgrade askance"
            )
        is_intact = metadata.pop("checksum") == _compute_checksum(metadata, directory)
    except (ValueError, LookupError, TypeError, FileNotFoundError):
        is_intact = False
    if not is_intact:
        raise AskanceError(f"{directory} is damaged or was edited. Copy or export the model again")
    return ModelState(metadata, load_file(directory / _WEIGHTS))


def get_pinned_name(metadata: Mapping[str, Any]) -> str:
    """Return `NAME@REVISION` for the encoder that `metadata` records."""
    return f"{metadata['encoder']}@{metadata['revision']}"


def _compute_checksum(metadata: dict[str, Any], directory: Path) -> str:
    content = json.dumps([metadata, hash_file(directory / _WEIGHTS)], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()
