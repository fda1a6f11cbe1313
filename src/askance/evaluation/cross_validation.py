"""Running pipelines over their folds and seeds. Only this side of a fit holds test labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from askance.core.parallel import parallel_map
from askance.core.system import EvaluationProtocol
from askance.evaluation.calibration import estimate_temperature, fit_temperature
from askance.evaluation.fold import Fold
from askance.models.pipeline import FitResult, SystemPipeline
from askance.models.training import DivergenceError

_Fit = tuple[SystemPipeline, Fold, int]
_CALIBRATION = -1  # in place of the index of a repeat


@dataclass(frozen=True)
class CrossValidationResult:
    """The `predictions` by test row, and each fit's losses and selected settings in `epochs`."""

    predictions: pd.DataFrame
    epochs: pd.DataFrame


def cross_validate(
    pipelines: Sequence[SystemPipeline],
    folds: Mapping[EvaluationProtocol, Sequence[Fold]],
    repeats: int | None = None,
) -> CrossValidationResult:
    """Run each of `pipelines` on its protocol's `folds`, with its first `repeats` seeds or all.

    The probabilities are calibrated inside each fold.
    """
    fits = [
        (pipeline, fold, repeat)
        for pipeline in pipelines
        for repeat in (*range(len(pipeline.seeds[:repeats])), _CALIBRATION)
        for fold in folds[pipeline.system.protocol]
    ]
    # A repeat at a time, so that workers find in the cache the searches that repeats share.
    queue = sorted(fits, key=lambda fit: (fit[2] == _CALIBRATION, fit[2]))
    task = fits[0][1].task
    indices, description = range(len(queue)), f"{task.corpus} {task.label}"
    outputs = parallel_map(lambda index: _run_fit(*queue[index]), indices, description)
    results = dict(zip(queue, outputs, strict=True))
    tables = (
        _build_tables(fit, results[fit], results[*fit[:2], _CALIBRATION])
        for fit in fits
        if fit[2] != _CALIBRATION
    )
    by_kind = zip(*tables, strict=True)
    return CrossValidationResult(*(pd.concat(parts, ignore_index=True) for parts in by_kind))


def calibrate_pipeline(
    pipeline: SystemPipeline, folds: Sequence[Fold]
) -> tuple[float, pd.DataFrame]:
    """Return a temperature for `pipeline` on all items, and calibrated predictions for `folds`."""
    predictions = cross_validate([pipeline], {pipeline.system.protocol: folds}, 1).predictions
    if pipeline.system.spec.calibrated:
        return 1.0, predictions
    seed = pipeline.seeds[0]  # these fits are now in the cache
    parts = (
        fold.build_predictions(pipeline.fit_predict(fold.split, seed).logits) for fold in folds
    )
    return fit_temperature(pd.concat(parts, ignore_index=True)), predictions


def _run_fit(pipeline: SystemPipeline, fold: Fold, repeat: int) -> Any:
    try:
        if repeat == _CALIBRATION:
            return estimate_temperature(pipeline, fold)
        return pipeline.fit_predict(fold.split, pipeline.seeds[repeat])
    except DivergenceError as error:
        seed, index = pipeline.seeds[max(repeat, 0)], fold.split.index
        raise DivergenceError(f"{pipeline.system}, seed {seed}, fold {index}: {error}") from None


def _build_tables(fit: _Fit, result: FitResult, temperature: float) -> list[pd.DataFrame]:
    pipeline, fold, repeat = fit
    selected = ", ".join(f"{name} {value:g}" for name, value in result.selected_params.items())
    # Selected settings are stored in an epoch's row, even where there are no losses.
    history = [[np.nan] * 2] if selected and not len(result.history) else result.history
    epochs = pd.DataFrame(history, columns=["training_loss", "validation_loss"])
    epochs = epochs.assign(epoch=np.arange(len(epochs)) + 1, chosen=selected)
    predictions = fold.build_predictions(result.logits, temperature)
    keys: dict[str, Any] = {"corpus": fold.task.corpus, "label": fold.task.label}
    keys |= {
        "system": str(pipeline.system),
        "seed": pipeline.seeds[repeat],
        "fold": fold.split.index,
    }
    return [pd.DataFrame({**keys, **table}, table.index) for table in (predictions, epochs)]
