"""What every stage does around its own work."""

import json
import os
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from askance.core.config import encoders
from askance.core.errors import AskanceError
from askance.core.process import run_program

Metrics = dict[str, Any]


def run_stage(script: str, *arguments: str) -> None:
    """Call `main` of `stages/<script>.py` with the params and `arguments`, and write its metrics.

    The last argument is the key of a corpus or entry. A script that serves several stages takes
    the stage's name before it. Without `arguments`, both come from `DVC_STAGE`.
    """
    # Every slow import is inside, so that Ctrl-C during one prints no traceback.
    with run_program():
        from askance.core.config.loading import dump_settings, load_params
        from askance.core.files import write_json
        from askance.core.installation import validate_installation
        from askance.core.paths import get_metrics_path

        validate_installation()
        params = load_params()
        arguments = arguments or _read_arguments(script, params.study)
        references = encoders.list_references(dump_settings(params))
        _validate_directories(references, params.encoder_directory)
        metrics = import_module(f"stages.{script}").main(params, *arguments)
        write_json(get_metrics_path(*(script, *arguments)[-2:]), metrics)
        _warn_if_unpinned(references, metrics)


def _read_arguments(script: str, study: str) -> tuple[str, ...]:
    """Return the arguments of `script` from `DVC_STAGE`. The default key is `study`."""
    if not (address := os.environ.get("DVC_STAGE")):
        raise AskanceError(f"DVC_STAGE is not set. Run: python -m stages {script} [STAGE] KEY")
    # Outside the project's root, DVC prefixes the path of dvc.yaml and a colon.
    stage, _, key = address.rpartition(":")[2].partition("@")
    return (key or study,) if stage == script else (stage, key)


def _validate_directories(references: list[str], encoder_directory: str) -> None:
    """Raise if any of `references` is a directory outside the dependency `encoder_directory`."""
    for directory in filter(None, map(encoders.find_directory, references)):
        if not directory.is_relative_to(Path(encoder_directory).resolve()):
            raise AskanceError(
                f"the encoder {directory} must lie inside encoder_directory, where DVC sees "
                f"changes; got {encoder_directory}. Set encoder_directory to that path, or to a "
                "directory that holds all your local encoders"
            )


def _warn_if_unpinned(references: list[str], metrics: Metrics) -> None:
    """Warn of each unpinned Hub model in `references` that the stage names in its `metrics`."""
    for reference in filter(encoders.is_unpinned, references):
        if json.dumps(reference.partition("@")[0]) in json.dumps(metrics):
            print(
                f"warning: DVC cannot see when {reference} changes on the Hub. In the params, "
                "write it as name@revision, with the revision in this stage's metrics",
                file=sys.stderr,
            )
