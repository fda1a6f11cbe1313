"""A corpus's tokens, with the encoder that every fit on them starts from."""

from functools import cached_property

import numpy as np
import pandas as pd

from askance.core.config.models import PlmAsSettings
from askance.core.runtime import Runtime
from askance.features.pretrained import Checkpoint, LazyLoadMixin
from askance.features.tokenization import tokenize_words
from askance.models.nn.encoder import SplitEncoder


class TokenizedCorpus(LazyLoadMixin):
    """The `items`, tokenized for the encoder that `settings` name, to run on `runtime`."""

    def __init__(self, items: pd.DataFrame, settings: PlmAsSettings, runtime: Runtime) -> None:
        self.checkpoint = Checkpoint.resolve(settings.encoder)
        words = dict(zip(items["id"], items["words"], strict=True))
        self.texts = tokenize_words(self.checkpoint.load_tokenizer(), words)
        self.tokens = [text.ids for text in self.texts]
        self.lengths = np.array([len(ids) for ids in self.tokens])
        self._ids, self._layers, self._runtime = pd.Index(words), settings.trained_layers, runtime

    def get_indices(self, ids: pd.Series) -> np.ndarray:
        """Return the index of each of the item `ids`."""
        return self._ids.get_indexer(ids)

    @cached_property
    def encoder(self) -> SplitEncoder:
        """Loaded only when a fit is missing from the cache."""
        return SplitEncoder(self.checkpoint, self._layers, self.tokens, self._runtime)

    def get_metadata(self) -> dict[str, str | int]:
        """Return the encoder, its revision and the number of trained layers."""
        trained_layers = "all" if self._layers is None else self._layers
        return {**self.checkpoint.get_metadata(), "trained_layers": trained_layers}
