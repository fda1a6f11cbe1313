"""Opening a model's directory as whichever kind of model it holds."""

import re
import warnings
from pathlib import Path
from typing import Any

from askance.core.errors import AskanceError
from askance.core.plugins import load_installed_plugins
from askance.core.registry import ESTIMATORS
from askance.core.system import SystemSpec
from askance.models.persistence import load_model_state


def load_model(directory: Path, device: str, precision: str) -> Any:
    """Return the `Classifier` or `GazeModel` in `directory`, to run on `device` at `precision`."""
    state = load_model_state(directory)
    if is_classifier := state.metadata["label"] != "gaze":
        if re.split("[:@]", state.metadata["system"])[0] not in ESTIMATORS:
            load_installed_plugins()
        try:
            SystemSpec.parse(state.metadata["system"])
        except ValueError as error:
            raise AskanceError(f"{directory}: {error}, or install or import its plugin") from None
    if state.metadata["toy"]:
        message = "is a toy, trained by the sample study. For real models: ./run public export"
        warnings.warn(f"{directory} {message}", stacklevel=3)
    # Imported last, so that an invalid directory is refused without waiting for torch.
    from askance.core.runtime import Runtime
    from askance.inference.classifier import Classifier
    from askance.inference.gaze_model import GazeModel

    runtime = Runtime.select(device, precision)
    return Classifier(state, runtime, precision) if is_classifier else GazeModel(state, runtime)
