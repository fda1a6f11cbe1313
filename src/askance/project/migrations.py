"""Edits that bring an existing study's params and Git index to what `init` now writes."""

import subprocess
from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

from askance.core.config import encoders
from askance.core.config.loading import read_yaml
from askance.core.config.params import Params
from askance.core.errors import AskanceError, format_list
from askance.core.paths import PARAMS_PATH, STUDIES_DIRECTORY
from askance.project.entries import GAZE_DIRECTORY, NAME
from askance.project.studies import write_yaml


def migrate_params() -> list[str]:
    """Edit `params.yaml` and `studies/own.yaml` in the working directory, and return messages."""
    messages: list[str] = []
    # Both files, or `askance study` would report the differences as the user's edits.
    for path in filter(Path.is_file, (PARAMS_PATH, STUDIES_DIRECTORY / f"{NAME}.yaml")):
        original = deepcopy(values := read_yaml(path))
        for migrate in (_replace_gaze_files, _pin_encoders, _set_encoder_directory):
            messages += [f"{path}: {message}" for message in migrate(values)]
        if values != original:
            write_yaml(path, values)
    return messages


def untrack_files(patterns: list[str]) -> list[str]:
    """Remove the paths that match `patterns` from Git's index only, and return messages."""
    command = ["git", "rm", "--cached", "--force", "--ignore-unmatch", "--", *patterns]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        return [f"Cannot untrack {' or '.join(patterns)}: {process.stderr.strip()}"]
    return [
        f"Untracked {line.removeprefix('rm ')}, which names readers. Earlier commits still hold it"
        for line in process.stdout.splitlines()
    ]


def _replace_gaze_files(values: dict[str, Any]) -> Iterator[str]:
    """Replace the paths under the `own` corpus's `gaze`, which may be ids, with their directory."""
    # Imported here, so that `init` without items loads no table reader.
    from askance.data.eyetracking.files import list_files

    entry = values.get("corpora", {}).get(NAME, {})
    if (paths := entry.get("gaze")) in (None, [], [GAZE_DIRECTORY]):
        return
    root, key = Path(entry["folder"]), f"corpora.{NAME}.gaze"
    try:
        files = set(list_files(root / path for path in paths))
        is_equivalent = files == set(list_files([root / GAZE_DIRECTORY]))
    except AskanceError:
        is_equivalent = False
    if is_equivalent:
        entry["gaze"] = [GAZE_DIRECTORY]
        yield f"set {key} to [{GAZE_DIRECTORY}], since file names may be readers' ids"
    else:
        yield f"{key} names other files than {root / GAZE_DIRECTORY} holds. Git sees those names"


def _pin_encoders(values: dict[str, Any]) -> Iterator[str]:
    outcomes = {}
    for container, key in encoders.locate_references(values):
        if encoders.is_unpinned(reference := container[key]):
            container[key], outcomes[reference] = _resolve_reference(reference)
    yield from outcomes.values()


@cache
def _resolve_reference(reference: str) -> tuple[str, str]:
    """Return the Hub model `reference`, pinned if it can be resolved, and a message."""
    if (pinned := encoders.pin_default(reference)) == reference:
        # Imported here, so that a study with pinned encoders does not wait for torch.
        from askance.features.pretrained import Checkpoint

        try:
            pinned = str(Checkpoint.resolve(reference))
        except AskanceError:
            return reference, f"cannot resolve {reference} on the Hub, so it stays unpinned"
    return pinned, f"pinned {pinned}"


def _set_encoder_directory(values: dict[str, Any]) -> Iterator[str]:
    if values.get("encoder_directory", Params.encoder_directory) != Params.encoder_directory:
        return
    directories = set(map(encoders.find_directory, encoders.list_references(values))) - {None}
    if len(directories) == 1:
        values["encoder_directory"] = str(*directories)
        yield f"set encoder_directory to {values['encoder_directory']}"
    elif directories:
        names = format_list(sorted(map(str, directories)))
        yield f"set encoder_directory yourself, to a directory that holds {names}"
