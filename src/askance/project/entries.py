"""A corpus entry from the arguments of a command or a Python call."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from askance.core.config.corpora import CorpusEntry
from askance.core.config.loading import parse_corpus_entry
from askance.core.errors import AskanceError

NAME = "own"
GAZE_DIRECTORY = "gaze"  # in a study, relative to the entry's `folder`


def parse_overrides(overrides: Iterable[str]) -> dict[str, Any]:
    """Return the values of `overrides`, each like `columns.text=Reply`, by dotted key."""
    settings = {}
    for override in overrides:
        key, equals, value = override.partition("=")
        try:
            is_yaml = value == "null" or value.startswith(("[", "{"))
            settings[key] = YAML(typ="safe").load(value) if is_yaml else value
        except YAMLError:
            equals = ""
        if not equals:
            raise AskanceError(f"-S {override} is not like columns.text=Reply or 'scenes=[a, b]'")
    return settings


def apply_settings(values: dict[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Write `settings`, by dotted key, into the nested `values`, and return those."""
    for key, value in settings.items():
        *parents, last = key.split(".")
        section = values
        for parent in parents:
            if not isinstance(section := section.setdefault(parent, {}), dict):
                raise AskanceError(f"{key} is not like columns.text, since {parent} has no keys")
        if isinstance(value, Mapping) and value and isinstance(section.get(last), dict):
            value = {**section[last], **value}
        section[last] = value
    return values


def get_label_name(column: str) -> str:
    """Return the name of the label in `column`."""
    return re.sub(r"\W+", "_", column.casefold()).strip("_")


def build_entry(
    items: Path | None = None,
    *,
    text: str | None = None,
    labels: Sequence[str] = (),
    gaze: Sequence[Path] = (),
    clips: Sequence[Path] = (),
    readers: Path | None = None,
    settings: Mapping[str, Any] | None = None,
) -> CorpusEntry:
    """Return the entry of a user's files.

    Args:
        items: The table of items, or None to take them from `gaze`.
        text: Its column of texts.
        labels: The columns of labels.
        gaze: The eye tracker's exports.
        clips: The directories of clips.
        readers: The table of participants.
        settings: Other keys of the entry, by dotted key.
    """
    values: dict[str, Any] = {"format": "tables", "folder": ".", "gaze_from": NAME}
    values |= {"gaze": list(map(str, gaze)), "clips": list(map(str, clips))}
    values |= {"items": items and str(items), "columns": {"text": text} if text else {}}
    values |= {"readers": str(readers)} if readers else {}
    values |= {"labels": {get_label_name(name): name for name in labels}} if labels else {}
    return parse_corpus_entry(apply_settings(values, settings or {}), "the corpus's entry")
