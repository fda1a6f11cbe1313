"""The trivial estimators that stand beside every table."""

from typing import Self

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from askance.data.samples import Samples, TrainingSet
from askance.models.base import Estimator

_TIE_MARGIN = 0.02


class MajorityClassifier(Estimator):
    """Predicts the class fractions of the training items."""

    def fit(self, training_set: TrainingSet, seed: int) -> Self:
        """Count the classes of `training_set`. `seed` has no effect."""
        self._prior = training_set.class_sizes / training_set.class_sizes.sum()
        # With balanced classes, one item's difference must not flip the class between folds.
        is_tied = self._prior >= self._prior.max() - _TIE_MARGIN
        self._prior[is_tied] = self._prior[is_tied].mean()
        return self

    def predict_logits(self, samples: Samples) -> np.ndarray:
        """Return the same logits for each of `samples`."""
        return np.tile(np.log(self._prior), (len(samples.items), 1))


class IdentityClassifier(MajorityClassifier):
    """Predicts each speaker's or reader's class fractions, with the prior as one observation."""

    def fit(self, training_set: TrainingSet, seed: int) -> Self:
        """Count the classes of each person in `training_set`. `seed` has no effect."""
        people = self._get_people(training_set.samples).to_numpy()
        by_item = (people[training_set.target_items], training_set.targets)
        columns = (people, training_set.row_targets) if self.output_level == "row" else by_item
        self._counts = pd.crosstab(*columns)
        return super().fit(training_set, seed)

    def predict_logits(self, samples: Samples) -> np.ndarray:
        """Return the logits of the person of each of `samples`."""
        people, classes = self._get_people(samples), range(len(self._prior))
        counts = self._counts.reindex(index=people, columns=classes, fill_value=0)
        return np.log(counts.to_numpy() + self._prior)

    def _get_people(self, samples: Samples) -> pd.Series:
        return samples.rows["reader"] if self.output_level == "row" else samples.items["speaker"]


class LengthClassifier(Estimator):
    """Logistic regression on the log word count, with equal class priors."""

    def fit(self, training_set: TrainingSet, seed: int) -> Self:
        """Fit the regression to `training_set`. `seed` has no effect."""
        features = self._get_features(training_set.samples)[training_set.target_items]
        model = LogisticRegression(class_weight="balanced", max_iter=1000)
        self._model = model.fit(features, training_set.targets)
        return self

    def predict_logits(self, samples: Samples) -> np.ndarray:
        """Return the regression's log probabilities for `samples`."""
        return self._model.predict_log_proba(self._get_features(samples))

    def _get_features(self, samples: Samples) -> np.ndarray:
        return np.log(samples.word_counts)[:, None]


class FormatClassifier(LengthClassifier):
    """The same regression on the clips' recording format."""

    def _get_features(self, samples: Samples) -> np.ndarray:
        return samples.item_features["recording_format"]
