"""The gaze predictors that tune an encoder: its own top layers, or adapters inside them."""

from dataclasses import dataclass, replace

import numpy as np

from askance.core.config.models import GazeEncoderSettings
from askance.core.runtime import Runtime
from askance.models.nn.layers import add_adapters
from askance.models.nn.plm_as import PlmAs
from askance.models.regressors import RegressionData
from askance.models.tokenized_corpus import TokenizedCorpus
from askance.models.trainer import CachedTrainer, TrainingJob
from askance.models.training import BatchSource


@dataclass(frozen=True)
class TunedRegressor:
    """A `Regressor` on the tokens of `corpus`, which trains only adapters if `has_adapters`."""

    corpus: TokenizedCorpus
    settings: GazeEncoderSettings
    runtime: Runtime
    has_adapters: bool

    def __call__(self, data: RegressionData, seed: int) -> np.ndarray:
        """Return the measures of the test items of `data`, after a fit with `seed`."""
        corpus, settings = self.corpus, self.settings
        indices = corpus.get_indices(data.items["id"])
        if self.has_adapters:
            settings = replace(settings, learning_rate=settings.adapter_learning_rate)

        def build_network(_: object) -> PlmAs:
            layers = corpus.encoder.copy_trained_layers()
            layers = add_adapters(layers, settings.adapter_size) if self.has_adapters else layers
            sizes = (corpus.encoder.width, data.targets.shape[1])
            return PlmAs(layers, *sizes, settings.dropout, use_scanpaths=False)

        batches = BatchSource(
            lambda items: corpus.encoder.get_inputs(indices[items].tolist()),
            data.targets,
            np.ones_like(indices),
            corpus.lengths[indices],
        )
        job = TrainingJob(
            build_network, batches, data.items["part"], data.training_mask, self.runtime
        )
        cache_key = (corpus.get_metadata(), corpus.tokens, indices, self.has_adapters)
        return CachedTrainer(__file__, job, cache_key).fit_predict(settings, seed)
