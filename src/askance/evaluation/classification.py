"""Every score of one classifier's predictions, resampled as their scope requires."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from askance.core.config.evaluation import CompareSettings
from askance.core.system import NEW_READERS, THESE_READERS
from askance.data.folds import is_constant_by_reader
from askance.evaluation.bootstrap import Estimate, bootstrap_metrics
from askance.evaluation.metrics import Scorer, build_classification_scorer, combine_scorers
from askance.evaluation.probability_metrics import build_auroc_scorer, build_log_loss_scorer

_BuildScorer = Callable[[pd.DataFrame, str], Scorer]


def build_full_scorer(predictions: pd.DataFrame, unit: str = "cluster") -> Scorer:
    """Return a scorer of the macro scores, AUROC and log-loss of `predictions`, by `unit`."""
    builders = (build_classification_scorer, build_auroc_scorer, build_log_loss_scorer)
    return combine_scorers([build(predictions, unit) for build in builders])


def get_scope(predictions: pd.DataFrame) -> str:
    """Return the population of readers that `predictions` were tested on."""
    return predictions["scope"].iloc[0] if "scope" in predictions else THESE_READERS


def estimate_scores(
    predictions: pd.DataFrame, settings: CompareSettings, build: _BuildScorer = build_full_scorer
) -> dict[str, Estimate]:
    """Estimate the metrics that `build` scores on `predictions`, with the draws of `settings`."""
    by_item = build(predictions, "cluster")
    if get_scope(predictions) == THESE_READERS:
        return bootstrap_metrics(by_item, settings)
    by_reader = build(predictions, "reader")
    label_count = by_reader.unit_count if _has_label_of_readers(predictions) else 0
    return bootstrap_metrics(by_item, settings, by_reader, label_count)


def estimate_macro_f1(predictions: pd.DataFrame, settings: CompareSettings) -> Estimate:
    """Estimate the macro-F1 of one system's `predictions`, with the draws of `settings`."""
    return estimate_scores(predictions, settings, build_classification_scorer)["macro_f1"]


def estimate_breakdowns(
    predictions: pd.DataFrame, settings: CompareSettings
) -> dict[str, Estimate]:
    """Estimate `predictions` by reader and by a benchmark's regimes, where they have those.

    The draws are those of `settings`.
    """
    estimates: dict[str, Estimate] = {}
    if "regime" in predictions and predictions["regime"].notna().any():
        build = partial(build_auroc_scorer, by_fold=True)
        estimates |= estimate_scores(predictions, settings, build)
        subsets = predictions[predictions["regime"] != ""].groupby("regime")
        for regime, rows in sorted(subsets, key=lambda pair: not pair[0].startswith("unseen")):
            [(metric, estimate)] = estimate_scores(rows, settings, build).items()
            estimates[f"{metric}:{regime}"] = estimate
    if _has_label_of_readers(predictions):
        scores = bootstrap_metrics(build_full_scorer(_pool_trials(predictions), "reader"), settings)
        estimates |= {
            f"{name}:by_reader": scores[name] for name in ("macro_f1", "auroc", "log_loss")
        }
    return estimates


def _has_label_of_readers(predictions: pd.DataFrame) -> bool:
    is_new = get_scope(predictions) == NEW_READERS
    return is_new and is_constant_by_reader(predictions["reader"], predictions["gold"])


def _pool_trials(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return one row for each seed and reader, with the mean of its trials' probabilities."""
    codes = predictions.groupby(["seed", "reader"], sort=False).ngroup().to_numpy()
    means = pd.DataFrame(np.stack(predictions["probabilities"])).groupby(codes).mean().to_numpy()
    predicted = np.array(predictions["classes"].iloc[0])[means.argmax(axis=1)]
    rows = predictions.drop_duplicates(["seed", "reader"])
    return rows.assign(probabilities=list(means), predicted=predicted)
