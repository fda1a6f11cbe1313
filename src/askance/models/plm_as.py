"""PLM-AS, the text-only model and the multi-task model, all on the same tokens."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from askance.core.config.models import PlmAsSettings
from askance.core.registry import GENERATED
from askance.data.samples import Samples, TrainingSet
from askance.features.pretrained import Checkpoint
from askance.features.tokenization import TokenizedText, tokenize_words
from askance.models.nn.encoder import load_encoder
from askance.models.nn.layers import Layers, Packing
from askance.models.nn.plm_as import (
    PlmAs,
    build_plm_as_batches,
    compute_multitask_losses,
    pool_sample_logits,
)
from askance.models.nn.weights import get_weights, load_weights
from askance.models.persistence import get_pinned_name
from askance.models.state import ModelState
from askance.models.tokenized_corpus import TokenizedCorpus
from askance.models.trainer import NetworkEstimator, TrainingJob
from askance.models.training import BatchSource

_LOADED_BATCH_SIZE = 32
_WORD_VECTORS = "encoder.embeddings.word_embeddings.weight"


class PlmAsClassifier(NetworkEstimator):
    """Tunes an encoder, and reads its tokens in scanpath order if the system has scanpaths.

    In a stage it runs on stored activations of the frozen layers, and a reduced vocabulary. A
    loaded model runs the whole encoder, since its texts are new.
    """

    settings: PlmAsSettings
    _state: ModelState | None = None
    _measure_count = 0
    removes_class_prior = False

    def prepare_inputs(self, samples: Samples) -> Samples:
        """Tokenize `samples` once, for every fold, seed and system of the stage."""
        if self._state is None:
            create = partial(TokenizedCorpus, samples.items, self.settings, self.context.runtime)
            self.context.get_shared("tokens", create)
        return samples

    def get_metadata(self) -> dict[str, Any]:
        """Return the encoder, its revision and the number of trained layers."""
        return self._corpus.get_metadata()

    def build_network(self, settings: PlmAsSettings) -> PlmAs:
        """Return a new network with the dropout of `settings`."""
        encoder = self._corpus.encoder
        sizes = (encoder.width, len(self._class_sizes), settings.dropout)
        layers, count = encoder.copy_trained_layers(), self._measure_count
        return PlmAs(layers, *sizes, use_scanpaths=self._use_scanpaths, measure_count=count)

    def build_batches(self, samples: Samples, targets: np.ndarray) -> BatchSource:
        """Return the tokens and token scanpaths of `samples`, with `targets`."""
        runtime = self.context.runtime
        if self._state is None:
            indices = self._corpus.get_indices(samples.items["id"])
            texts = [self._corpus.texts[index] for index in indices]
        else:
            texts = self._tokenize_items(samples)
        lengths = np.array([len(text.ids) for text in texts])

        def get_inputs(items: np.ndarray) -> tuple[torch.Tensor, Packing]:
            if self._state is None:
                return self._corpus.encoder.get_inputs(indices[items].tolist())
            packing = Packing.from_lengths(lengths[items], runtime)
            tokens = [runtime.to_device(np.array(texts[item].ids)) for item in items]
            return packing.join(tokens), packing

        scanpaths = enumerate(samples.item_features.get("scanpaths", ()))
        paths = [list(map(texts[item].map_to_tokens, item_paths)) for item, item_paths in scanpaths]
        return build_plm_as_batches(get_inputs, lengths, paths, targets, runtime)

    def predict_logits(self, samples: Samples) -> np.ndarray:
        """Return the logits of `samples`, pooled over each item's generated scanpaths."""
        if self._state is not None and not hasattr(self, "network_"):
            self.network_ = self._load_network(self._state)
        logits = super().predict_logits(samples)
        if self.system.generates_gaze:
            return pool_sample_logits(logits, len(samples.item_features["scanpaths"][0]))
        return logits

    def validate_inputs(self, samples: Samples) -> None:
        """Raise if a text of `samples` has too many tokens."""
        self._tokenize_items(samples)

    def get_state(self) -> ModelState:
        """Return the trained weights, without the head that predicts gaze."""
        weights = get_weights(self.network_)
        network = {name: weights[name] for name in weights if not name.startswith("measures.")}
        metadata = self._corpus.get_metadata() | {"trained_layers": self.settings.trained_layers}
        state = ModelState(metadata, {"vocabulary": np.unique(np.concatenate(self._corpus.tokens))})
        return state.with_children(network=ModelState(arrays=network))

    def load_state(self, state: ModelState) -> None:
        """Keep `state`. The encoder is loaded at the first prediction."""
        self._state, self.settings = state, PlmAsSettings(batch_size=_LOADED_BATCH_SIZE)
        self._checkpoint = Checkpoint.resolve(get_pinned_name(state.metadata))
        self._class_sizes = np.ones(len(self.context.class_names))

    @property
    def _corpus(self) -> TokenizedCorpus:
        return self.context.shared["tokens"]

    @property
    def _use_scanpaths(self) -> bool:
        return bool(self.system.inputs & {"scanpaths", GENERATED})

    @cached_property
    def _tokenizer(self) -> Any:
        return self._checkpoint.load_tokenizer()

    def _tokenize_items(self, samples: Samples) -> list[TokenizedText]:
        return tokenize_words(self._tokenizer, dict(samples.items[["id", "words"]].to_numpy()))

    def _load_network(self, state: ModelState) -> PlmAs:
        """The state holds only what was trained. The rest is the pretrained encoder's."""
        weights, runtime = state.get_child("network").arrays, self.context.runtime
        model = load_encoder(self._checkpoint)
        layers = list(model.encoder.layer)
        trained = encoder = Layers(model.embeddings, layers)
        if (layer_count := state.metadata["trained_layers"]) is None:
            vectors = model.embeddings.word_embeddings.weight.detach().numpy().copy()
            vectors[state.arrays["vocabulary"]] = weights[_WORD_VECTORS]
            weights[_WORD_VECTORS] = vectors
        else:
            trained = Layers(None, layers[len(layers) - layer_count :])
        sizes = (model.config.hidden_size, len(self._class_sizes))
        build = partial(PlmAs, trained, *sizes, 0, use_scanpaths=self._use_scanpaths)
        network = load_weights(build, weights, runtime)
        network.encoder = encoder.to(runtime.device)
        return network


class MultitaskClassifier(PlmAsClassifier):
    """The text-only model with a second head, which learns the readers' mean gaze measures."""

    def build_job(self, training_set: TrainingSet) -> TrainingJob:
        """Return the job whose targets are the classes and gaze measures of `training_set`."""
        job, gaze = super().build_job(training_set), training_set.samples.item_features["mean_gaze"]
        self._measure_count = gaze.shape[1]
        targets = np.column_stack([training_set.targets, gaze]).astype(np.float32)
        losses = partial(compute_multitask_losses, self.context.extra_settings[0].gaze_weight)
        return replace(job, batches=replace(job.batches, targets=targets, losses=losses))
