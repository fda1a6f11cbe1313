"""Temperature scaling, fitted on training rows alone."""

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from askance.evaluation.fold import Fold
from askance.models.pipeline import SystemPipeline


def estimate_temperature(pipeline: SystemPipeline, fold: Fold) -> float:
    """Return the temperature of `pipeline` in `fold`, from an inner fit with its first seed."""
    if pipeline.system.spec.calibrated:
        return 1.0
    seed = pipeline.seeds[0]
    inner = fold.build_inner_fold(seed)
    if inner.test_rows.empty or len(set(inner.split.training_set.targets)) < len(fold.task.classes):
        return 1.0  # too few rows to hold any out
    logits = pipeline.fit_predict(inner.split, seed, search_split=fold.split).logits
    return fit_temperature(inner.build_predictions(logits))


def fit_temperature(predictions: pd.DataFrame) -> float:
    """Return the MAP temperature of `predictions`: equal item weights, and a log-normal prior."""
    logits = np.log(np.stack(predictions["probabilities"]).clip(1e-30), dtype=float)
    is_gold = np.stack(predictions["classes"]) == predictions["gold"].to_numpy()[:, None]
    weights = 1 / predictions.groupby("item")["item"].transform("size").to_numpy()

    def compute_loss(logarithm: float) -> float:
        return logarithm**2 / 2 - log_softmax(logits / np.exp(logarithm), axis=1)[is_gold] @ weights

    return float(np.exp(minimize_scalar(compute_loss, bounds=(-5, 5)).x))
