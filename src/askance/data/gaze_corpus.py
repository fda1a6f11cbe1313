"""A corpus as a gaze predictor sees it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from askance.core.tables import get_stream_vectors
from askance.data.folds import normalize_text_key
from askance.data.store import CorpusStore


@dataclass(frozen=True)
class GazeCorpus:
    """`items` without labels, their text `vectors`, and the `trials` to learn from."""

    items: pd.DataFrame  # id, text, words, fold, part
    vectors: np.ndarray
    trials: pd.DataFrame

    @classmethod
    def from_store(cls, store: CorpusStore, corpus: str) -> Self:
        """Return `corpus`, read from `store`."""
        items, folds, text, trials = store.read_tables(corpus, "items", "folds", "text", "trials")
        items = items[["id", "text", "words"]].merge(folds, on="id")
        return cls(items, get_stream_vectors(text, "utterance", items["id"]), trials)

    @property
    def has_gaze(self) -> np.ndarray:
        """For each item, whether it has a trial."""
        return self.items["id"].isin(self.trials["item"]).to_numpy()

    def append_items(self, other: Self) -> Self:
        """Return a copy with the items of `other` last, and none of their trials."""
        items = pd.concat([self.items, other.items], ignore_index=True)
        return type(self)(items, np.concatenate([self.vectors, other.vectors]), self.trials)

    def get_training_mask(self, target: Self) -> np.ndarray:
        """Return which items have gaze, and a text that is not in the corpus `target`."""
        keys = self.items["text"].map(normalize_text_key)
        target_keys = target.items["text"].map(normalize_text_key)
        return self.has_gaze & ~keys.isin(target_keys).to_numpy()
