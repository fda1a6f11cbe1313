"""Intervals that allow for the sampling of items, readers and seeds, however few there are."""

import math
from dataclasses import dataclass

import numpy as np

from askance.core.config.evaluation import CompareSettings
from askance.evaluation.metrics import Scorer

_POWER = 0.8
_MAX_CHUNK_SIZE = 100_000  # sampled indices; small enough to stay in the CPU cache
_UNBOUNDED = (-math.inf, math.inf)
_PERCENTAGES = ("macro_precision", "macro_recall", "macro_f1", "auroc", "fold_mean_auroc")
# By metric: its range, and about how much it changes if all rows go from chance to certainty.
_RANGES = dict.fromkeys(_PERCENTAGES, (0.0, 100.0)) | {"log_loss": (0, math.inf), "ece": (0, 1)}
_RANGES |= dict.fromkeys(["pearson", "spearman"], (-1, 1))
_SCALES = dict.fromkeys(_PERCENTAGES, 100) | {"log_loss": -1}


@dataclass(frozen=True)
class Estimate:
    """A metric's value and its uncertainty.

    Attributes:
        by_seed: The value for each seed.
        resampled: Draws from the sampling distribution of their mean.
        resolution: The improvement that one independent unit can make, with its sign.
        bounds: The range of the metric.
        is_difference: Whether it is a paired difference.
    """

    by_seed: np.ndarray
    resampled: np.ndarray
    resolution: float = 0.0
    bounds: tuple[float, float] = _UNBOUNDED
    is_difference: bool = False

    @property
    def value(self) -> float:
        """The mean over seeds."""
        return float(self.by_seed.mean())

    def get_interval(self, confidence: float) -> tuple[float, float]:
        """Return the percentile interval at level `confidence`, a fraction between 0 and 1."""
        low, high = np.quantile(self.resampled, [(1 - confidence) / 2, (1 + confidence) / 2])
        # The rule of three: no resample shows an improvement that is too rare to be in the sample.
        reach = self.value - math.log(1 - confidence) * self.resolution
        ends = (min(low, reach), max(high, reach)) if self.is_difference else (low, high)
        low, high = np.clip(ends, *self.bounds)
        return float(low), float(high)

    def get_detectable_effect(self, confidence: float) -> float:
        """Return the minimum detectable effect at level `confidence`, with 80% power."""
        low, high = self.get_interval(confidence)
        return (high - low + float(np.ptp(np.quantile(self.resampled, [1 - _POWER, _POWER])))) / 2

    def subtract(self, other: "Estimate") -> "Estimate":
        """Return the paired difference from `other`, which was scored on the same rows."""
        by_seed, resampled = self.by_seed - other.by_seed, self.resampled - other.resampled
        return Estimate(by_seed, resampled, self.resolution, is_difference=True)

    def negate(self) -> "Estimate":
        """Return this difference with the opposite sign."""
        return Estimate(-self.by_seed, -self.resampled, -self.resolution, is_difference=True)


def bootstrap_metrics(
    scorer: Scorer,
    settings: CompareSettings,
    reader_scorer: Scorer | None = None,
    label_count: int = 0,
) -> dict[str, Estimate]:
    """Estimate each metric of `scorer`, with the resample count and seed of `settings`.

    The deviations due to units, to seeds and to any `reader_scorer`'s readers are added. Each has
    Student's tails, since its variance is only estimated. Systems on the same rows get the same
    draws, so their estimates are paired. `label_count` is the number of independent labels, if
    that is not the number of units.
    """
    seed_rng, *unit_rngs = np.random.default_rng(settings.seed).spawn(3)
    scorers, by_seed = [scorer, *filter(None, [reader_scorer])], scorer.score_seeds()
    parts = [
        _resample_units(*pair, settings.resamples) for pair in zip(scorers, unit_rngs, strict=False)
    ]
    seed_count = len(next(iter(by_seed.values())))
    seed_weights = seed_rng.normal(size=(settings.resamples, seed_count)) / seed_count
    seed_weights *= _draw_tail_factors(seed_rng, seed_count, settings.resamples)[:, None]
    estimates, unit_count = {}, label_count or scorer.unit_count
    for metric, values in by_seed.items():
        deviations = seed_weights @ (values - values.mean()) + sum(part[metric] for part in parts)
        limits = (_SCALES.get(metric, 0) / unit_count, _RANGES.get(metric, _UNBOUNDED))
        estimates[metric] = Estimate(values, values.mean() + deviations, *limits)
    return estimates


def _resample_units(scorer: Scorer, rng: np.random.Generator, count: int) -> dict[str, np.ndarray]:
    """Return each metric's deviation from its value, in `count` resamples of the units."""
    size, chunks = scorer.unit_count, []
    factors, step = _draw_tail_factors(rng, size, count), max(1, _MAX_CHUNK_SIZE // size)
    for remaining in range(count, 0, -step):
        indices = rng.integers(size, size=(min(step, remaining), size))
        indices += size * np.arange(len(indices))[:, None]
        weights = np.bincount(indices.ravel(), minlength=indices.size).reshape(indices.shape)
        chunks.append(scorer.compute_scores(weights.astype(float)))
    return {
        metric: (np.concatenate([chunk[metric] for chunk in chunks]) - values).mean(1) * factors
        for metric, values in scorer.score_seeds().items()
    }


def _draw_tail_factors(rng: np.random.Generator, size: int, count: int) -> np.ndarray:
    """Return factors that give the bootstrap of a mean of `size` values Student's distribution."""
    return np.sqrt(size / rng.chisquare(max(size - 1, 1), count))
