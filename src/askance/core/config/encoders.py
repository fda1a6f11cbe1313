"""References to pretrained models in the params: `name`, `name@revision` or a directory."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# The Hub commits behind the results in results/.
_REVISIONS = {
    "FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
    "FacebookAI/roberta-large-mnli": "2a8f12d27941090092df78e4ba6f0928eb5eac98",
    "facebook/bart-large-mnli": "d7645e127eaf1aefc7862fd59a17a5aa8558b8ce",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "microsoft/resnet-50": "34c2154c194f829b11125337b98c8f5f9965ff19",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
    "sentence-transformers/all-mpnet-base-v2": "e8c3b32edf5434bc2275fc9bab85f82640a19130",
}
_REFERENCE_KEYS = ("encoder", "embeddings", "encoders", "judges", "speech_encoders")


def pin_default(name: str) -> str:
    """Return `name@revision` if the Hub model `name` is a pinned default, and otherwise `name`."""
    return f"{name}@{_REVISIONS[name]}" if name in _REVISIONS else name


def strip_revision(reference: str) -> str:
    """Return `reference` without a trailing `@` and commit hash."""
    return re.sub(r"@[0-9a-f]{40}$", "", reference)


def find_directory(reference: str) -> Path | None:
    """Return the absolute path of the directory that `reference` names, or None for a Hub model."""
    names = filter(None, (reference, reference.rpartition("@")[0]))
    return next((Path(name).resolve() for name in names if Path(name).is_dir()), None)


def is_unpinned(reference: str) -> bool:
    """Return whether `reference` is a Hub model without a commit hash, which may change."""
    return reference == strip_revision(reference) and not find_directory(reference)


def locate_references(values: dict[str, Any]) -> Iterator[tuple[Any, str | int]]:
    """Yield the container and the key or index of each model reference in the params `values`."""
    encoders = values.get("encoders", {})
    yield from ((encoders, name) for name in encoders)
    for name, section in values.items():
        # The keys of these sections are names that the user chose.
        is_named = name in ("corpora", "encoders", "estimators", "exports")
        for key in _REFERENCE_KEYS if isinstance(section, dict) and not is_named else ():
            if isinstance(value := section.get(key), list):
                yield from ((value, index) for index in range(len(value)))
            elif value:
                yield section, key


def list_references(values: dict[str, Any]) -> list[str]:
    """Return the distinct model references in the params `values`."""
    return list(dict.fromkeys(container[key] for container, key in locate_references(values)))
