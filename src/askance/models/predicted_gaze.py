"""The three sources of the item feature `predicted_gaze`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from askance.core.errors import AskanceError, format_list
from askance.core.system import SystemSpec
from askance.core.tables import get_stream_vectors
from askance.data.gaze_corpus import GazeCorpus
from askance.data.samples import Samples, Split
from askance.models.gaze_regression import GazeRegressor
from askance.models.pipeline import Transform
from askance.models.preprocessing import standardize_columns
from askance.models.state import ModelState


@dataclass(frozen=True)
class CrossFittedGaze(Transform):
    """Predicts gaze from the trials that each split allows, for a `corpus` that has its own.

    The repeat with the nth of `system_seeds` uses the nth of `seeds`, which start again at the end.
    """

    system: SystemSpec
    system_seeds: Sequence[int]
    regressor: GazeRegressor
    seeds: Sequence[int]
    corpus: GazeCorpus

    def fit_transform(self, samples: Samples, split: Split, seed: int) -> Samples:
        """Return `samples` with the gaze predicted in `split`, for the repeat of `seed`."""
        if "predicted_gaze" not in self.system.inputs and samples.row_has_gaze.all():
            return samples
        gaze = self._predict_gaze(split, self.system_seeds.index(seed) % len(self.seeds))
        return samples.add_item_features(predicted_gaze=gaze.reset_index(drop=True))

    def get_state(self, split: Split) -> ModelState:
        """Return the predictor of the test items of `split`, in the first repeat."""
        corpus = replace(self.corpus, trials=split.auxiliary_trials)
        state = self.regressor.fit_state(corpus, corpus.has_gaze, self.seeds[0])
        return ModelState().with_children(predictor=state)

    def _predict_gaze(self, split: Split, repeat: int) -> pd.DataFrame:
        corpus = replace(self.corpus, trials=split.auxiliary_trials)
        return self.regressor.cross_fit(corpus, split.samples.items["id"], self.seeds[repeat])


@dataclass(frozen=True)
class TransferredGaze(CrossFittedGaze):
    """Reads the measures `names` from `table`, which were learned from another corpus."""

    table: pd.DataFrame
    names: Sequence[str]
    load_source: Callable[[], GazeCorpus]

    def get_state(self, split: Split) -> ModelState:
        """Return the predictor behind the first repeat, which is the same for any `split`."""
        source = self.load_source()
        training_mask = source.get_training_mask(self.corpus)
        state = self.regressor.fit_state(source, training_mask, self.seeds[0])
        return ModelState().with_children(predictor=state)

    def _predict_gaze(self, split: Split, repeat: int) -> pd.DataFrame:
        rows, ids = self.table[self.table["repeat"] == repeat], split.samples.items["id"]
        return pd.DataFrame(get_stream_vectors(rows, "utterance", ids), columns=self.names)


@dataclass(frozen=True)
class PublishedGaze(Transform):
    """Reads the predictions in `table`, by item, which a paper's authors published."""

    system: SystemSpec
    table: pd.DataFrame

    def fit_transform(self, samples: Samples, split: Split, seed: int) -> Samples:
        """Return `samples` with that gaze, scaled in `split`. `seed` has no effect."""
        ids = samples.items["id"]
        required = ids if "predicted_gaze" in self.system.inputs else ids[~samples.item_has_gaze]
        if len(missing := required[~required.isin(self.table.index)]):
            raise AskanceError(f"{self.system} finds no published gaze for {format_list(missing)}")
        scores = standardize_columns(self.table.reindex(ids).to_numpy(), split.training_mask)
        gaze = pd.DataFrame(scores, columns=self.table.columns)
        return samples.add_item_features(predicted_gaze=gaze)
