"""Log-loss and AUROC of out-of-fold probabilities, for any weighting of their units."""

import numpy as np
import pandas as pd

from askance.evaluation.metrics import Scorer, divide_or_zero, encode_units

_MIN_PROBABILITY = 1e-9  # float32 can underflow to 0


def build_log_loss_scorer(predictions: pd.DataFrame, unit: str = "cluster") -> Scorer:
    """Return a scorer of the mean log-loss in bits of `predictions`, resampled by `unit`."""
    units, unit_count = encode_units(predictions, unit)
    seed, seeds = pd.factorize(predictions["seed"], sort=True)
    probabilities, is_gold = _stack_probabilities(predictions)
    totals, counts = np.zeros((2, unit_count, len(seeds)))
    np.add.at(totals, (units, seed), -np.log2(probabilities[is_gold].clip(_MIN_PROBABILITY)))
    np.add.at(counts, (units, seed), 1)
    return Scorer(unit_count, lambda weights: {"log_loss": weights @ totals / (weights @ counts)})


def build_auroc_scorer(
    predictions: pd.DataFrame, unit: str = "cluster", *, by_fold: bool = False
) -> Scorer:
    """Return a scorer of the AUROC (0 to 100) of `predictions`, resampled by `unit`.

    It is the mean over classes of each against the rest. With `by_fold` it is also a mean over
    folds, and otherwise they are pooled. Resamples use DeLong's linear approximation, which needs
    no sorting.
    """
    units, unit_count = encode_units(predictions, unit)
    seed, seeds = pd.factorize(predictions["seed"], sort=True)
    fold, folds = pd.factorize(predictions["fold"] if by_fold else np.zeros(len(units)))
    probabilities, is_gold = _stack_probabilities(predictions)
    class_count = 1 if is_gold.shape[1] == 2 else is_gold.shape[1]  # two classes have one curve
    # The last axis separates the negative rows from the positive.
    totals, counts = np.zeros((2, unit_count, len(seeds), len(folds), class_count, 2))
    for index in range(class_count):
        is_positive = is_gold[:, index]
        placements = _compute_placements(probabilities[:, index], is_positive, [seed, fold])
        cells = (units, seed, fold, np.full_like(seed, index), is_positive.astype(int))
        np.add.at(totals, cells, placements)
        np.add.at(counts, cells, 1)
    is_defined = counts.sum(axis=0).all(axis=-1)
    areas = divide_or_zero(totals.sum(axis=0), counts.sum(axis=0))
    totals -= areas * counts

    def compute_scores(weights: np.ndarray) -> dict[str, np.ndarray]:
        sums = (np.tensordot(weights, values, axes=1) for values in (totals, counts))
        resampled = (areas[..., 1] + divide_or_zero(*sums).sum(axis=-1) - 0.5) * is_defined
        means = 0.5 + resampled.sum(axis=(2, 3)) / is_defined.sum(axis=(1, 2)).clip(1)
        return {"fold_mean_auroc" if by_fold else "auroc": 100 * means}

    return Scorer(unit_count, compute_scores)


def _stack_probabilities(predictions: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return the probabilities by row and class, and the mask of the gold classes."""
    is_gold = predictions["gold"].to_numpy()[:, None] == np.array(predictions["classes"].iloc[0])
    return np.array(predictions["probabilities"].tolist(), float), is_gold


def _compute_placements(
    scores: np.ndarray, is_positive: np.ndarray, keys: list[np.ndarray]
) -> np.ndarray:
    """Return the fraction of the other class that each row is ranked correctly against."""
    overall, within = (pd.Series(scores).groupby(by) for by in (keys, [*keys, is_positive]))
    other_counts = (overall.transform("size") - within.transform("size")).to_numpy()
    below = divide_or_zero((overall.rank() - within.rank()).to_numpy(), other_counts)
    return np.where(is_positive, below, 1 - below)
