"""Metrics of pooled out-of-fold predictions, on the original items or on bootstrap resamples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pandas as pd

_CALIBRATION_BIN_COUNT = 10


@dataclass(frozen=True)
class Scorer:
    """Computes one system's metrics for any weighting of its independent units.

    Attributes:
        unit_count: The number of units: items, clusters of items, or readers.
        compute_scores: Maps `weights`, the count of each unit in each resample, with shape
            (resamples, units), to an array with shape (resamples, seeds) for each metric.
    """

    unit_count: int
    compute_scores: Callable[[np.ndarray], dict[str, np.ndarray]]

    def score_seeds(self) -> dict[str, np.ndarray]:
        """Return each metric's value for each seed, on the original items."""
        scores = self.compute_scores(np.ones((1, self.unit_count)))
        return {metric: values[0] for metric, values in scores.items()}

    def summarize_scores(self) -> dict[str, float]:
        """Return each metric's mean over seeds and, with several seeds, its SD, to 4 decimals."""
        summary = {}
        for metric, values in self.score_seeds().items():
            summary[metric] = round(float(values.mean()), 4)
            if len(values) > 1:
                summary[f"{metric}_sd"] = round(float(values.std(ddof=1)), 4)
        return summary


def combine_scorers(scorers: Sequence[Scorer]) -> Scorer:
    """Return a scorer of all the metrics of `scorers`, which have the same units."""

    def compute_scores(weights: np.ndarray) -> dict[str, np.ndarray]:
        return dict(chain(*(scorer.compute_scores(weights).items() for scorer in scorers)))

    return Scorer(scorers[0].unit_count, compute_scores)


def encode_units(predictions: pd.DataFrame, unit: str) -> tuple[np.ndarray, int]:
    """Return a code for the column `unit` of `predictions`, or else for the item, and the count."""
    codes, values = pd.factorize(predictions.get(unit, predictions.get("item")), sort=True)
    return codes, len(values)


def build_classification_scorer(predictions: pd.DataFrame, unit: str = "cluster") -> Scorer:
    """Return a macro precision, recall and F1 scorer (0 to 100) of `predictions`, by `unit`."""
    units, unit_count = encode_units(predictions, unit)
    seed, seeds = pd.factorize(predictions["seed"], sort=True)
    gold, classes = pd.factorize(predictions["gold"], sort=True)
    predicted = classes.get_indexer(predictions["predicted"])
    # A unit's rows are counted together, so that a resample takes all its trials or none.
    # The last column, index -1, counts predictions of a class that no test item has.
    counts = np.zeros((unit_count, len(seeds), len(classes), len(classes) + 1))
    np.add.at(counts, (units, seed, gold, predicted), 1)

    def compute_scores(weights: np.ndarray) -> dict[str, np.ndarray]:
        confusion = np.tensordot(weights, counts, axes=1)
        correct = confusion.diagonal(axis1=-2, axis2=-1)
        support, predicted_counts = confusion.sum(axis=-1), confusion.sum(axis=-2)[..., :-1]
        return {
            "macro_precision": 100 * divide_or_zero(correct, predicted_counts).mean(-1),
            "macro_recall": 100 * divide_or_zero(correct, support).mean(-1),
            "macro_f1": 100 * divide_or_zero(2 * correct, support + predicted_counts).mean(-1),
        }

    return Scorer(unit_count, compute_scores)


def build_calibration_scorer(predictions: pd.DataFrame, unit: str = "cluster") -> Scorer:
    """Return a scorer of the expected calibration error of `predictions`, by `unit`.

    Each seed's rows are divided by confidence into 10 bins of equal size.
    """
    units, unit_count = encode_units(predictions, unit)
    seed, seeds = pd.factorize(predictions["seed"], sort=True)
    confidence = np.stack(predictions["probabilities"]).max(axis=1)
    ranks = pd.Series(confidence).groupby(seed).rank(method="first").to_numpy(int) - 1
    bins = ranks * _CALIBRATION_BIN_COUNT // np.bincount(seed)[seed]
    residuals = np.zeros((unit_count, len(seeds), _CALIBRATION_BIN_COUNT))
    correct = (predictions["predicted"] == predictions["gold"]).to_numpy()
    np.add.at(residuals, (units, seed, bins), correct - confidence)
    row_counts = np.bincount(units) / len(seeds)

    def compute_scores(weights: np.ndarray) -> dict[str, np.ndarray]:
        total = np.abs(np.tensordot(weights, residuals, axes=1)).sum(axis=-1)
        return {"ece": total / (weights @ row_counts)[:, None]}

    return Scorer(unit_count, compute_scores)


def build_ratio_scorer(totals: pd.DataFrame) -> Scorer:
    """Return a scorer of each metric's summed total / summed count in one system's `totals`."""
    table = totals.pivot(index="item", columns=["metric", "seed"], values=["total", "count"])
    table = table.fillna(0)
    arrays = {
        metric: [table[name][metric].to_numpy(float) for name in ("total", "count")]
        for metric in totals["metric"].unique()
    }

    def compute_scores(weights: np.ndarray) -> dict[str, np.ndarray]:
        return {
            metric: divide_or_zero(weights @ total, weights @ count)
            for metric, (total, count) in arrays.items()
        }

    return Scorer(len(table), compute_scores)


def build_correlation_scorer(predictions: pd.DataFrame) -> Scorer:
    """Return a Pearson and Spearman scorer of one system's `predictions` of one gaze measure."""
    table = predictions.pivot(index="seed", columns="item", values=["predicted", "gold"])
    runs = list(zip(*(table[name].to_numpy(float) for name in ("predicted", "gold")), strict=True))

    def compute_scores(weights: np.ndarray) -> dict[str, np.ndarray]:
        ranked = (tuple(_compute_ranks(values, weights) for values in run) for run in runs)
        return {
            metric: np.stack([_compute_pearson(x, y, weights) for x, y in pairs], 1)
            for metric, pairs in {"pearson": runs, "spearman": ranked}.items()
        }

    return Scorer(table["gold"].shape[1], compute_scores)


def build_ceiling_scorer(predictions: pd.DataFrame) -> Scorer:
    """Return a scorer of the noise ceiling: the Pearson r of a perfect predictor.

    The noise is the `gold_variance` column of `predictions`, from disagreement between readers.
    """
    items = predictions.dropna(subset="gold_variance").drop_duplicates("item").sort_values("item")
    gold, noise = items["gold"].to_numpy(), items["gold_variance"].to_numpy()

    def compute_scores(weights: np.ndarray) -> dict[str, np.ndarray]:
        centred = gold - (weights @ gold)[:, None] / len(gold)
        sum_of_squares = np.vecdot(weights, centred**2)
        reliability = divide_or_zero(sum_of_squares - weights @ noise, sum_of_squares)
        return {"pearson": np.sqrt(reliability.clip(0))[:, None]}

    return Scorer(len(items), compute_scores)


def _compute_ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the rank of `values` in each resample, minus 0.5. Ties get their mean rank."""
    order = np.argsort(values)
    cumulative = np.pad(weights[:, order], ((0, 0), (1, 0))).cumsum(axis=1)
    first, last = (np.searchsorted(values[order], values, end) for end in ("left", "right"))
    return (cumulative[:, first] + cumulative[:, last]) / 2


def _compute_pearson(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> np.ndarray:
    item_count = weights.shape[1]
    first = first - np.vecdot(weights, first)[:, None] / item_count
    second = second - np.vecdot(weights, second)[:, None] / item_count
    weighted = weights * first
    norms = np.sqrt(np.vecdot(weighted, first) * np.vecdot(weights * second, second))
    return divide_or_zero(np.vecdot(weighted, second), norms)


def divide_or_zero(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Return `numerator` / `denominator`, or 0 where the latter is not positive."""
    return np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=denominator > 0)
