"""Predict and Use: collaborative gating over text, audio, video and gaze."""

from collections.abc import Callable
from dataclasses import asdict

import numpy as np
import torch

from askance.core.cache import Arrays
from askance.core.config.models import FusionSettings
from askance.data.samples import Samples, TrainingSet
from askance.models.nn.gating import CollaborativeGating, build_fusion_batches
from askance.models.nn.weights import get_weights, load_weights
from askance.models.preprocessing import (
    fit_scaler,
    scale_streams,
    select_measures,
    standardize_columns,
)
from askance.models.state import ModelState
from askance.models.trainer import CachedTrainer, NetworkEstimator, TrainingJob
from askance.models.training import BatchSource


class FusionClassifier(NetworkEstimator):
    """Scales each stream on the training items, and trains `CollaborativeGating` on them."""

    settings: FusionSettings

    @property
    def removes_class_prior(self) -> bool:
        """True for gaze alone, as for `length`, which it is compared with."""
        return self.system.reads_only_gaze

    def tune_settings(self, get_training_set: Callable[[], TrainingSet], seed: int) -> None:
        """Select among the candidates of `fusion.search` on `get_training_set()`, with `seed`."""
        names = [name for name, values in asdict(self.settings.search).items() if values]
        self.settings, *others = candidates = self.settings.list_candidates()
        if others:
            training_set = get_training_set()
            job = self.build_job(training_set)
            cache_key = (self.system.modalities, self._get_streams(training_set.samples))
            trainer = CachedTrainer(__file__, job, cache_key)
            self.settings = trainer.select_settings(candidates, seed)
        self.selected_params_ = {name: getattr(self.settings, name) for name in names}

    def build_job(self, training_set: TrainingSet) -> TrainingJob:
        """Select predicted measures and fit scalers on `training_set`, and return its job."""
        samples, self._measures = training_set.samples, {}
        if (gaze := samples.item_features.get("predicted_gaze")) is not None:
            scores = standardize_columns(gaze.to_numpy(), np.ones(len(gaze), bool))
            [gaze_settings] = self.context.extra_settings
            scores, targets = scores[training_set.target_items], training_set.targets
            selected = select_measures(scores, targets, gaze_settings.select)
            self._measures["predicted_gaze"] = gaze.columns[selected].tolist()
        self._scalers = {
            name: fit_scaler(np.ascontiguousarray(values))
            for name, values in self._get_item_streams(samples).items()
            if self.settings.scaling == "standard" or name == "predicted_gaze"
        }
        by_item, by_row = self._get_streams(samples)
        self._sizes = {name: values.shape[1] for name, values in (by_item | by_row).items()}
        return super().build_job(training_set)

    def build_network(self, settings: FusionSettings) -> CollaborativeGating:
        """Return a new network of the size that `settings` give."""
        shape = (self._sizes, self.system.modalities, len(self._class_sizes))
        # A CPU takes as long to draw the initial weights as a GPU takes to fit them.
        with torch.device(self.context.runtime.device):
            return CollaborativeGating(*shape, settings)

    def build_batches(self, samples: Samples, targets: np.ndarray) -> BatchSource:
        """Return the scaled streams of `samples`, with `targets`."""
        streams, runtime = self._get_streams(samples), self.context.runtime
        return build_fusion_batches(*streams, samples.row_counts, targets, runtime)

    def get_state(self) -> ModelState:
        """Return the network's weights, the scalers and the selected measures."""
        class_sizes = np.where(self.removes_class_prior, self._class_sizes, 1)
        metadata = {
            "sizes": self._sizes,
            "measures": self._measures,
            "settings": {
                key: value for key, value in asdict(self.settings).items() if key != "search"
            },
            "class_sizes": class_sizes.tolist(),
        }
        network = ModelState(arrays=get_weights(self.network_))
        return ModelState(metadata, self._scalers).with_children(network=network)

    def load_state(self, state: ModelState) -> None:
        """Restore the network and its preprocessing from `state`."""
        metadata, self._scalers = state.metadata, state.arrays
        self.settings = FusionSettings(**metadata["settings"])
        self._sizes, self._measures = metadata["sizes"], metadata["measures"]
        self._class_sizes = np.array(metadata["class_sizes"])
        self.feature_names_ = list(self._sizes)
        weights, runtime = state.get_child("network").arrays, self.context.runtime
        self.network_ = load_weights(lambda: self.build_network(self.settings), weights, runtime)

    def _get_item_streams(self, samples: Samples) -> dict[str, np.ndarray]:
        return {
            name: values[self._measures[name]].to_numpy() if name == "predicted_gaze" else values
            for name, values in samples.item_features.items()
        }

    def _get_streams(self, samples: Samples) -> tuple[Arrays, Arrays]:
        by_row = {name: values.to_numpy(copy=True) for name, values in samples.row_features.items()}
        return scale_streams(self._get_item_streams(samples), self._scalers), by_row
