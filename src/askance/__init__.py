"""Does readers' gaze help detect sarcasm and sentiment? docs/api.md describes these names."""

from os import PathLike
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

# Imported on first use, so that `import askance` does not wait for pandas or torch.
_MODULES = {
    "AskanceError": "core.errors",
    "Corpus": "data.corpora.corpus",
    "CorpusFormat": "data.corpora.formats",
    "Estimator": "models.base",
    "EstimatorSpec": "core.registry",
    "Evaluation": "report.evaluation",
    "ModelState": "models.state",
    "Samples": "data.samples",
    "SklearnEstimator": "models.sklearn_estimator",
    "TrainingSet": "data.samples",
    "compute_measures": "project.dataframes",
    "evaluate": "project.standalone",
    "read_fixations": "project.dataframes",
    "read_items": "project.dataframes",
    "register_estimator": "core.registry",
    "register_format": "data.corpora.formats",
}
__all__ = ["load", *_MODULES]


def load(folder: str | PathLike[str], *, device: str = "auto", precision: str = "auto") -> Any:
    """Return the exported model in `folder`: a `Classifier` or a `GazeModel`. Both have `predict`.

    `device` is auto, cpu or cuda, and `precision` is auto, fp32 or bf16.
    """
    return resolve_name("askance.inference.loading:load_model")(Path(folder), device, precision)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'askance' has no attribute {name!r}")
    return resolve_name(f"askance.{_MODULES[name]}:{name}")
