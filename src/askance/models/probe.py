"""`probe`: a regularised linear test of whether gaze adds information to a text and its length."""

from typing import Self

import numpy as np
import pandas as pd

from askance.core.registry import GAZE_MODALITIES
from askance.core.system import TFIDF
from askance.data.folds import assign_inner_folds
from askance.data.samples import Samples, TrainingSet
from askance.models.base import Estimator
from askance.models.logistic import select_penalties
from askance.models.preprocessing import apply_scaler, fit_scaler
from askance.models.ridge import count_ridge_folds, fit_ridge

_INNER_FOLD_COUNT = 5
_MIN_TEXT_Z_SCORE = 1.645
_INTERCEPT_PENALTY = 0.01  # keeps a class that an inner fold lacks finite
_BASE_PENALTIES = np.logspace(2, 0, 5)  # for each row of a group
_GAZE_PENALTIES = np.logspace(5, 0, 11)


class ProbeClassifier(Estimator):
    """Logistic regression on length, a cross-fitted text score and gaze.

    The penalty on everything but gaze is selected first, and so is the same in both arms of a
    comparison. Gaze then gets its own, which can be strong enough to remove it.
    """

    def fit(self, training_set: TrainingSet, seed: int) -> Self:
        """Fit to `training_set`, with penalties selected on inner folds drawn by `seed`."""
        samples, targets = training_set.samples, training_set.row_targets
        fold_count = count_ridge_folds(len(samples.items))
        folds = assign_inner_folds(training_set.strata, training_set.groups, fold_count, seed)
        # Standard scores of TF-IDF would give a word that occurs once the most weight.
        self._text = {
            name: _TextScorer(vectors, training_set, folds, scaled=self.system.encoder != TFIDF)
            for name, vectors in samples.item_features.items()
            if name not in GAZE_MODALITIES
        }
        text = [scorer.held_out for scorer in self._text.values()]
        base = _join_base(samples, text, self._fit_readers(training_set, folds))
        columns = np.hstack([base, *_list_gaze(samples)])
        self._scaler = fit_scaler(columns)
        inputs, size = self._scale_columns(columns), 1 + base.shape[1]
        search = (
            targets,
            len(training_set.classes),
            training_set.split_rows(_INNER_FOLD_COUNT, seed),
        )
        group_size = len(targets) / len(np.unique(training_set.groups))
        grid = _BASE_PENALTIES * group_size
        candidates = (np.r_[_INTERCEPT_PENALTY, np.full(size - 1, value)] for value in grid)
        penalties, self._coefficients = select_penalties(
            inputs[:, :size], *search, candidates, min_improvement=group_size
        )
        self.selected_params_ = {"penalty": penalties[-1]}
        if gaze_size := inputs.shape[1] - size:
            grid_with_gaze = [
                np.r_[penalties, np.full(gaze_size, value)] for value in _GAZE_PENALTIES
            ]
            penalties, self._coefficients = select_penalties(inputs, *search, grid_with_gaze)
            self.selected_params_["gaze_penalty"] = penalties[-1]
        return self

    def predict_logits(self, samples: Samples) -> np.ndarray:
        """Return the logits of each row of `samples`."""
        text = [scorer.predict(samples.item_features[name]) for name, scorer in self._text.items()]
        rates = self._reader_rates.reindex(samples.rows["reader"], fill_value=0).to_numpy()
        columns = np.hstack([_join_base(samples, text, rates), *_list_gaze(samples)])
        return self._scale_columns(columns) @ self._coefficients

    def _fit_readers(self, training_set: TrainingSet, folds: np.ndarray) -> np.ndarray:
        """Return how much each row's reader prefers each class, outside its item's one of `folds`.

        Gaze identifies its reader, so both arms must know that where readers give the label.
        """
        samples, self._reader_rates = training_set.samples, pd.DataFrame()
        if training_set.target_level == "item" or training_set.readers is not None:
            return np.empty((len(samples.rows), 0))
        readers, names = pd.factorize(samples.rows["reader"])
        row_folds = folds[samples.item_indices]
        counts = np.zeros((len(names), folds.max() + 1, len(training_set.classes)))
        np.add.at(counts, (readers, row_folds, training_set.targets), 1)
        totals, prior = counts.sum(axis=1), counts.sum(axis=(0, 1)) + 1
        prior /= prior.sum()

        def compute_log_ratios(class_counts: np.ndarray) -> np.ndarray:
            logs = np.log(class_counts / prior + len(prior))
            return logs - logs.mean(axis=1, keepdims=True)

        self._reader_rates = pd.DataFrame(compute_log_ratios(totals), names)
        return compute_log_ratios(totals[readers] - counts[readers, row_folds])

    def _scale_columns(self, columns: np.ndarray) -> np.ndarray:
        return np.hstack([np.ones((len(columns), 1)), apply_scaler(columns, self._scaler)])


class _TextScorer:
    """A ridge from `vectors` to the classes of `training_set`, on standard scores if `scaled`.

    `held_out` has each training item's scores, from a ridge that did not see its one of `folds`.
    """

    def __init__(
        self, vectors: np.ndarray, training_set: TrainingSet, folds: np.ndarray, *, scaled: bool
    ) -> None:
        self._scaler, targets = (
            fit_scaler(vectors) if scaled else None,
            training_set.class_probabilities,
        )
        self._ridge = fit_ridge(self._scale_vectors(vectors), targets, folds)
        # An intercept fitted without a fold is lowest for that fold's classes, so it reveals them.
        centred = targets - targets.mean(axis=0)
        is_other = folds != np.arange(folds.max() + 1)[:, None]
        intercepts = is_other @ centred / is_other.sum(axis=1, keepdims=True).clip(1)
        scores = self._ridge["held_out"] - intercepts[folds]
        # With few items, a score that is right by chance would make the model overconfident.
        terms = np.bincount(training_set.groups, np.vecdot(scores, centred))
        self.held_out = scores * (terms.sum() > _MIN_TEXT_Z_SCORE * np.linalg.norm(terms))

    def predict(self, vectors: np.ndarray) -> np.ndarray:
        """Return the class scores of `vectors`."""
        return self._scale_vectors(vectors) @ self._ridge["weights"] + self._ridge["bias"]

    def _scale_vectors(self, vectors: np.ndarray) -> np.ndarray:
        return vectors if self._scaler is None else apply_scaler(vectors, self._scaler)


def _join_base(samples: Samples, text: list[np.ndarray], rates: np.ndarray) -> np.ndarray:
    by_item = np.hstack([samples.length_features, *text])
    return np.hstack([by_item[samples.item_indices], rates])


def _list_gaze(samples: Samples) -> list[np.ndarray]:
    blocks = [values.to_numpy() for values in samples.row_features.values()]
    if (predicted := samples.item_features.get("predicted_gaze")) is not None:
        blocks.append(predicted.to_numpy()[samples.item_indices])
    return blocks
