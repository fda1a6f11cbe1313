"""Any scikit-learn classifier or pipeline as an estimator."""

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from askance.data.samples import Samples, TrainingSet, take_entries
from askance.models.base import Estimator


class SklearnEstimator(Estimator):
    """A subclass implements `build_model`, and may override `get_features`."""

    @abstractmethod
    def build_model(self, seed: int) -> Any:
        """Return an unfitted scikit-learn classifier whose `random_state` is `seed`."""

    def get_features(self, samples: Samples) -> Any:
        """Return the model's input for `samples`, with one entry at `output_level`.

        By default it is the features of the system's modalities side by side, or the texts for a
        system that has none.
        """
        indices = samples.item_indices if self.output_level == "row" else slice(None)
        blocks = [np.asarray(values)[indices] for values in samples.item_features.values()]
        blocks += [np.asarray(values) for values in samples.row_features.values()]
        return np.hstack(blocks) if blocks else samples.items["text"].iloc[indices].tolist()

    def fit(self, training_set: TrainingSet, seed: int) -> Self:
        """Fit a new model to `training_set`, with `seed` reduced to scikit-learn's range."""
        features, targets = self.get_features(training_set.samples), training_set.row_targets
        if self.output_level == "item":
            features = take_entries(features, training_set.target_items)
            targets = training_set.targets
        self.model_ = self.build_model(seed % 2**32).fit(features, targets)
        return self

    def predict_logits(self, samples: Samples) -> np.ndarray:
        """Return the model's log probabilities for `samples`, or else its margins."""
        features = self.get_features(samples)
        with np.errstate(divide="ignore"):
            if hasattr(self.model_, "predict_log_proba"):
                return self.model_.predict_log_proba(features)
            if hasattr(self.model_, "predict_proba"):
                return np.log(self.model_.predict_proba(features))
        margins = self.model_.decision_function(features)
        return margins if margins.ndim == 2 else np.stack([-margins, margins], axis=1)
