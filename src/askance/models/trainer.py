"""Running the training loop for an estimator, or with a cache for a model inside a fit."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from torch import nn

from askance.core.cache import ArrayCache, Arrays, CacheEntry
from askance.core.config.models import TrainingSettings
from askance.core.errors import AskanceError
from askance.core.parallel import parallel_map
from askance.core.runtime import Runtime
from askance.data.samples import Samples, TrainingSet
from askance.models.base import Estimator
from askance.models.nn.weights import get_weights
from askance.models.training import (
    BatchSource,
    TrainingResult,
    compute_cross_entropy,
    predict_outputs,
    train_network,
)

_Extract = Callable[[TrainingResult], Arrays]


@dataclass(frozen=True)
class TrainingJob:
    """A network and its data.

    Args:
        build_network: From the settings to a new network.
        batches: The inputs and targets of the items.
        parts: Each item's inner part. The first of the training items' is for validation.
        training_mask: For each item, whether it is a training item.
        runtime: The device and precision.
    """

    build_network: Callable[[Any], nn.Module]
    batches: BatchSource
    parts: pd.Series
    training_mask: np.ndarray
    runtime: Runtime

    def fit_network(
        self, settings: TrainingSettings, seed: int, checkpoint: CacheEntry | None, validate: bool
    ) -> TrainingResult:
        """Train by `settings` from `seed`, and resume from `checkpoint` if it exists.

        One part is held out if `validate` is true, or if the settings have a patience.
        """
        is_validation = np.zeros_like(self.training_mask)
        if validate or settings.patience is not None:
            parts = self.parts[self.training_mask]
            if parts.nunique() < 2:
                raise AskanceError(f"too few items to hold some out; got {len(parts)}")
            is_validation = self.training_mask & (self.parts == parts.min()).to_numpy()
        training = np.flatnonzero(self.training_mask & ~is_validation)
        build = partial(self.build_network, settings)
        options = (settings, seed, self.runtime, checkpoint)
        return train_network(build, self.batches, training, np.flatnonzero(is_validation), *options)


class CachedTrainer:
    """Runs `job`, cached by the code of `module` and by `cache_key`.

    `cache_key` must cover all that the job's network and inputs depend on, except the settings.
    """

    def __init__(self, module: str, job: TrainingJob, cache_key: object) -> None:
        batches, parts = job.batches, job.parts.to_numpy(int)
        identity = (cache_key, batches.targets, batches.row_counts, parts, job.training_mask)
        libraries = ("numpy", "torch", "transformers")
        self._job, self._cache = job, ArrayCache(module, libraries, (identity, job.runtime))

    def fit_weights(self, settings: TrainingSettings, seed: int) -> Arrays:
        """Return the weights of the network that `settings` and `seed` train."""
        return self._fit("weights", settings, seed, lambda result: get_weights(result.network))

    def fit_predict(self, settings: TrainingSettings, seed: int) -> np.ndarray:
        """Return the outputs for the test items of the network that `settings` and `seed` train."""
        test_items = np.flatnonzero(~self._job.training_mask)
        batching = (self._job.batches, test_items, settings.batch_size, self._job.runtime)

        def predict_test(result: TrainingResult) -> Arrays:
            return {"": predict_outputs(result.network, *batching)}

        return self._fit("outputs", settings, seed, predict_test)[""]

    def select_settings[Settings: TrainingSettings](
        self, candidates: Sequence[Settings], seed: int
    ) -> Settings:
        """Return the one of `candidates` with the lowest validation loss, trained from `seed`."""

        def compute_loss(settings: Settings) -> float:
            arrays = self._fit("losses", settings, seed, lambda result: {"": result.losses})
            losses = arrays[""][:, 1]
            return losses[-1] if settings.patience is None else losses.min()

        return candidates[int(np.argmin(parallel_map(compute_loss, candidates, "search")))]

    def _fit(self, output: str, settings: TrainingSettings, seed: int, extract: _Extract) -> Arrays:
        fit = partial(self._job.fit_network, settings, seed, validate=output == "losses")
        # Adding a repeat leaves the other repeats' fits in the cache.
        key = (output, replace(settings, seed_offsets=(0,)), seed)
        return self._cache.get_or_resume(key, lambda checkpoint: extract(fit(checkpoint)))


class NetworkEstimator(Estimator):
    """An estimator that is one torch network, trained by the shared loop."""

    @property
    def removes_class_prior(self) -> bool:
        """Whether its logits leave out the class prior, so that weak evidence can outvote it."""
        return True

    @abstractmethod
    def build_network(self, settings: Any) -> nn.Module:
        """Return a new network of the size that `settings` give."""

    @abstractmethod
    def build_batches(self, samples: Samples, targets: np.ndarray) -> BatchSource:
        """Return the network's inputs for `samples`, with `targets`."""

    def build_job(self, training_set: TrainingSet) -> TrainingJob:
        """Fit any preprocessing to `training_set`, and return the job that trains on it."""
        samples, self._class_sizes = training_set.samples, training_set.class_sizes
        batches = self.build_batches(samples, training_set.targets)
        if training_set.target_level == "row" and self.output_level == "item":
            # All of an item's readers get one prediction, so it learns their class fractions.
            targets = training_set.class_probabilities.astype(np.float32)
            batches = replace(batches, targets=targets, losses=compute_cross_entropy)
        parts, mask = pd.Series(training_set.parts), np.ones(len(samples.items), bool)
        return TrainingJob(self.build_network, batches, parts, mask, self.context.runtime)

    def fit(self, training_set: TrainingSet, seed: int) -> Self:
        """Train a new network on `training_set`, initialised and batched by `seed`."""
        job = self.build_job(training_set)
        result = job.fit_network(self.settings, seed, self.context.checkpoint, validate=False)
        self.network_, self.history_ = result.network, result.losses
        return self

    def predict_logits(self, samples: Samples) -> np.ndarray:
        """Return the network's logits for `samples`."""
        indices, runtime = np.arange(len(samples.items)), self.context.runtime
        batches, batch_size = self.build_batches(samples, indices), self.settings.batch_size
        outputs = predict_outputs(self.network_, batches, indices, batch_size, runtime)
        logits = outputs[:, : len(self._class_sizes)]
        return logits - np.log(self._class_sizes) if self.removes_class_prior else logits
