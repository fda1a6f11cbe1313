"""Predicting the readers' mean gaze measures from text, for items that the model never saw."""

from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from askance.core.config.models import GazePredictorSettings
from askance.core.errors import AskanceError
from askance.core.parallel import parallel_map
from askance.core.runtime import Runtime
from askance.data.gaze_corpus import GazeCorpus
from askance.data.measures.trial import get_measure_names
from askance.models import regressors
from askance.models.preprocessing import ALL_READERS, fit_reader_scalers, standardize_by_reader
from askance.models.state import ModelState


@dataclass(frozen=True)
class GazeRegressor:
    """Fits `regressor` to the mean measures, less a linear model of word count if `over_length`."""

    regressor: regressors.Regressor
    over_length: bool

    @classmethod
    def from_settings(
        cls, settings: GazePredictorSettings, runtime: Runtime, model: str = ""
    ) -> Self:
        """Return the one that `settings` describe, or with another `model`, to run on `runtime`."""
        regressor = regressors.FrozenRegressor(model or settings.model, settings, runtime)
        return cls(regressor, settings.over_length)

    def fit_predict(self, corpus: GazeCorpus, training_mask: np.ndarray, seed: int) -> pd.DataFrame:
        """Return the measures of `corpus` by id, fitted with `seed`, or null in `training_mask`."""
        data, coefficients = self._subtract_length_model(corpus, training_mask)
        measures = np.full_like(data.targets, np.nan)
        by_length = regressors.predict_length_model(coefficients, data.word_counts)[~training_mask]
        measures[~training_mask] = by_length + self.regressor(data, seed)
        ids, names = pd.Index(corpus.items["id"]), get_measure_names(corpus.trials)
        return pd.DataFrame(measures, ids, names)

    def fit_state(self, corpus: GazeCorpus, training_mask: np.ndarray, seed: int) -> ModelState:
        """Return the model that `fit_predict` fits for `corpus`, `training_mask` and `seed`."""
        regressor, names = self.regressor, get_measure_names(corpus.trials)
        assert isinstance(regressor, regressors.FrozenRegressor), (
            "no stage exports a tuned predictor"
        )
        data, coefficients = self._subtract_length_model(corpus, training_mask)
        trials = corpus.trials[corpus.trials["item"].isin(corpus.items["id"][training_mask])]
        scalers = fit_reader_scalers(trials[names].to_numpy(), trials["reader"])
        # The readers' mean scaler converts standard scores to the measures' units.
        units = np.mean([scalers.get(name, scalers[ALL_READERS]) for name in trials["reader"]], 0)
        metadata = {"measures": names, "settings": asdict(regressor.settings)}
        state = ModelState(metadata, {"line": coefficients, "units": units})
        return state.with_children(regressor=regressor.fit_state(data, seed))

    def cross_fit(self, corpus: GazeCorpus, ids: pd.Series, seed: int) -> pd.DataFrame:
        """Return the measures of the items `ids`, fitted with `seed` on the trials of `corpus`.

        An item with trials gets them from a model that did not see its fold, so that training rows
        have the same error as test rows.
        """
        has_gaze = corpus.has_gaze
        folds = np.where(has_gaze, corpus.items["fold"], -1)
        parts = parallel_map(
            lambda fold: self.fit_predict(corpus, has_gaze & (folds != fold), seed)[folds == fold],
            np.unique(folds[corpus.items["id"].isin(ids)]).tolist(),
            "predicted gaze",
        )
        return pd.concat(parts).loc[ids]

    def transfer_gaze(self, source: GazeCorpus, target: GazeCorpus, seed: int) -> pd.DataFrame:
        """Return the measures of `target`, fitted with `seed` on the other texts of `source`."""
        training_mask = np.pad(source.get_training_mask(target), (0, len(target.items)))
        measures = self.fit_predict(source.append_items(target), training_mask, seed)
        return measures[len(source.items) :]

    def _subtract_length_model(
        self, corpus: GazeCorpus, training_mask: np.ndarray
    ) -> tuple[regressors.RegressionData, np.ndarray]:
        if (item_count := training_mask.sum()) < 2:
            raise AskanceError(f"a gaze predictor needs 2 items with gaze; got {item_count}")
        means = aggregate_trials(corpus, training_mask, "mean")
        targets = np.where(training_mask[:, None], means, 0).astype(np.float32)
        data = regressors.RegressionData(corpus.items, corpus.vectors, training_mask, targets)
        coefficients = regressors.fit_length_model(data) * self.over_length
        residuals = targets - regressors.predict_length_model(coefficients, data.word_counts)
        return replace(data, targets=residuals * training_mask[:, None]), coefficients


def predict_gaze_scores(
    state: ModelState, vectors: np.ndarray, word_counts: np.ndarray, runtime: Runtime
) -> pd.DataFrame:
    """Return the standard scores that the `GazeRegressor` in `state` predicts on `runtime`.

    The texts have the frozen `vectors` and `word_counts`.
    """
    settings = GazePredictorSettings(**state.metadata["settings"])
    regressor = regressors.FrozenRegressor(settings.model, settings, runtime)
    residuals = regressor.predict_targets(state.get_child("regressor"), vectors, word_counts)
    scores = regressors.predict_length_model(state.arrays["line"], word_counts) + residuals
    return pd.DataFrame(scores.astype(np.float32), columns=state.metadata["measures"])


def aggregate_trials(corpus: GazeCorpus, training_mask: np.ndarray, statistic: str) -> pd.DataFrame:
    """Return each item's `statistic` over the readers of `corpus`, scaled in `training_mask`."""
    trials, ids, names = corpus.trials, corpus.items["id"], get_measure_names(corpus.trials)
    is_training = trials["item"].isin(ids[training_mask]).to_numpy()
    scores = standardize_by_reader(trials[names].to_numpy(), trials["reader"], is_training)
    groups = pd.DataFrame(scores, columns=names).groupby(trials["item"].to_numpy())
    return groups.agg(statistic).reindex(ids)
