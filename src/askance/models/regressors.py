"""The models that predict gaze measures from a frozen text vector."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVR
from torch import nn

from askance.core.cache import Arrays
from askance.core.config.models import GazePredictorSettings
from askance.core.runtime import Runtime
from askance.models.nn.convolutions import build_vector_cnn
from askance.models.nn.feed_forward import build_feed_forward
from askance.models.nn.weights import load_weights
from askance.models.preprocessing import apply_scaler, fit_scaler, standardize_columns
from askance.models.state import ModelState
from askance.models.trainer import CachedTrainer, TrainingJob
from askance.models.training import BatchSource, predict_outputs

_NETWORKS = ("ffnn", "cnn")
_RIDGE_PENALTIES = np.logspace(0, 6, 25)


@dataclass(frozen=True)
class RegressionData:
    """`items` with their text `vectors`, and `targets` that are 0 outside `training_mask`."""

    items: pd.DataFrame  # id, words, part
    vectors: np.ndarray
    training_mask: np.ndarray
    targets: np.ndarray  # by item and measure

    @property
    def word_counts(self) -> np.ndarray:
        """The number of words of each item."""
        return self.items["words"].map(len).to_numpy()


# From the data and a seed to the measures of the items outside its training mask.
Regressor = Callable[[RegressionData, int], np.ndarray]


@dataclass(frozen=True)
class FrozenRegressor:
    """The `Regressor` named `model`: ffnn, cnn, svm, ridge or length."""

    model: str
    settings: GazePredictorSettings
    runtime: Runtime

    def __call__(self, data: RegressionData, seed: int) -> np.ndarray:
        """Return the measures of the test items of `data`, after a fit with `seed`."""
        if self.model in _NETWORKS:
            # The cache keeps their outputs, which are far smaller than their weights.
            trainers = self._build_trainers(data)
            return np.hstack([trainer.fit_predict(self.settings, seed) for trainer in trainers])
        state, is_test = self.fit_state(data, seed), ~data.training_mask
        return self.predict_targets(state, data.vectors[is_test], data.word_counts[is_test])

    def fit_state(self, data: RegressionData, seed: int) -> ModelState:
        """Return the model fitted to the training items of `data` with `seed`."""
        vectors, targets = data.vectors[data.training_mask], data.targets[data.training_mask]
        if self.model == "length":
            return ModelState(arrays={"line": fit_length_model(data)})
        scaler = fit_scaler(vectors)
        if self.model not in _NETWORKS:
            fit = _fit_ridge if self.model == "ridge" else _fit_svm
            return ModelState({}, {"scale": scaler, **fit(apply_scaler(vectors, scaler), targets)})
        networks = {
            f"net_{index}": ModelState(arrays=trainer.fit_weights(self.settings, seed))
            for index, trainer in enumerate(self._build_trainers(data))
        }
        metadata = {"nets": list(networks), "outputs": targets.shape[1] // len(networks)}
        return ModelState(metadata, {"scale": scaler}).with_children(**networks)

    def predict_targets(
        self, state: ModelState, vectors: np.ndarray, word_counts: np.ndarray
    ) -> np.ndarray:
        """Return what the model in `state` predicts for texts with `vectors` and `word_counts`."""
        arrays, settings, batch_size = state.arrays, self.settings, self.settings.batch_size
        if self.model == "length":
            return predict_length_model(arrays["line"], word_counts)
        inputs = apply_scaler(vectors, arrays["scale"])
        if self.model not in _NETWORKS:
            features = rbf_kernel(inputs, arrays["known"]) if self.model == "svm" else inputs
            return features.astype(float) @ arrays["weights"] + arrays["bias"]
        batches, items, outputs = self._build_batches(inputs, inputs), np.arange(len(inputs)), []
        build = partial(self._build_network, inputs.shape[1], state.metadata["outputs"], settings)
        for name in state.metadata["nets"]:
            network = load_weights(build, state.get_child(name).arrays, self.runtime)
            outputs.append(predict_outputs(network, batches, items, batch_size, self.runtime))
        return np.hstack(outputs)

    def _build_trainers(self, data: RegressionData) -> list[CachedTrainer]:
        inputs, trainers = standardize_columns(data.vectors, data.training_mask), []
        network_count = data.targets.shape[1] if self.settings.net_per_measure else 1
        for targets in np.hsplit(data.targets, network_count):
            build = partial(self._build_network, inputs.shape[1], targets.shape[1])
            batches = self._build_batches(inputs, targets)
            job = TrainingJob(build, batches, data.items["part"], data.training_mask, self.runtime)
            trainers.append(CachedTrainer(__file__, job, (self.model, inputs)))
        return trainers

    def _build_batches(self, inputs: np.ndarray, targets: np.ndarray) -> BatchSource:
        tensor, to_device = self.runtime.to_device(inputs), self.runtime.to_device
        row_counts = np.ones(len(inputs), int)
        return BatchSource(lambda items: (tensor[to_device(items)],), targets, row_counts)

    def _build_network(
        self, input_size: int, output_size: int, settings: GazePredictorSettings
    ) -> nn.Module:
        sizes = settings.hidden_sizes
        if self.model == "cnn":
            return build_vector_cnn(input_size, sizes[-2:], output_size, settings.dropout)
        return build_feed_forward([input_size, *sizes, output_size], settings.dropout)


def fit_length_model(data: RegressionData) -> np.ndarray:
    """Return each measure's slope and intercept on word count, in the training items of `data`."""
    inputs = np.vander(data.word_counts[data.training_mask], 2).astype(float)
    return np.linalg.lstsq(inputs, data.targets[data.training_mask])[0]


def predict_length_model(coefficients: np.ndarray, word_counts: np.ndarray) -> np.ndarray:
    """Return the measures at `word_counts`, by the `coefficients` of `fit_length_model`."""
    return (np.vander(word_counts, 2) @ coefficients).astype(np.float32)


def _fit_ridge(inputs: np.ndarray, targets: np.ndarray) -> Arrays:
    ridge = RidgeCV(_RIDGE_PENALTIES, alpha_per_target=True).fit(inputs.astype(float), targets)
    return {"weights": np.atleast_2d(ridge.coef_).T, "bias": ridge.intercept_}


def _fit_svm(inputs: np.ndarray, targets: np.ndarray) -> Arrays:
    kernel = rbf_kernel(inputs).astype(float)
    weights, bias = np.zeros(targets.shape), np.zeros(targets.shape[1])
    for measure, values in enumerate(targets.T):
        svm = SVR(kernel="precomputed").fit(kernel, values)
        weights[svm.support_, measure], bias[measure] = svm.dual_coef_[0], svm.intercept_[0]
    return {"known": inputs, "weights": weights, "bias": bias}
