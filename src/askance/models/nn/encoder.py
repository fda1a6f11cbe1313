"""A BERT-like encoder, split into frozen lower layers and trained upper layers."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import nn

from askance.core.errors import AskanceError
from askance.core.progress import show_progress
from askance.core.runtime import Runtime
from askance.features.batching import batch_by_length
from askance.features.pretrained import Checkpoint
from askance.models.nn.layers import Layers, Packing


class SplitEncoder:
    """Runs the frozen layers over the texts once, for all folds, seeds and systems.

    Args:
        checkpoint: The pretrained model.
        trained_layers: The number of upper layers to train, or None for all and the embeddings.
        tokens: The token ids of each text.
        runtime: The device and precision.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        trained_layers: int | None,
        tokens: Sequence[Sequence[int]],
        runtime: Runtime,
    ) -> None:
        model = load_encoder(checkpoint)
        layers = list(model.encoder.layer)
        self.width: int = model.config.hidden_size
        self._runtime, self._lengths = runtime, np.array([len(ids) for ids in tokens])
        # Most of the vocabulary is unused, but the optimiser would still update its embeddings.
        self.vocabulary, ids = np.unique(np.concatenate(tokens), return_inverse=True)
        vectors = model.embeddings.word_embeddings.weight.detach()[self.vocabulary]
        model.embeddings.word_embeddings = nn.Embedding.from_pretrained(vectors, freeze=False)
        self._inputs = list(runtime.to_device(ids).split(self._lengths.tolist()))
        if trained_layers is None:
            self._trained = Layers(model.embeddings, layers)
            return
        if trained_layers > len(layers):
            limit = f"at most {len(layers)} for {checkpoint.name}"
            raise AskanceError(f"trained_layers must be {limit}; got {trained_layers}")
        frozen_count = len(layers) - trained_layers
        self._trained = Layers(None, layers[frozen_count:])
        self._run_frozen(Layers(model.embeddings, layers[:frozen_count]).to(runtime.device))

    def copy_trained_layers(self) -> Layers:
        """Return a new copy of the trainable layers, with their pretrained weights."""
        return deepcopy(self._trained)

    def get_inputs(self, texts: list[int]) -> tuple[torch.Tensor, Packing]:
        """Return the arguments of the trained layers for the text indices `texts`."""
        packing = Packing.from_lengths(self._lengths[texts], self._runtime)
        return packing.join([self._inputs[text] for text in texts]), packing

    @torch.no_grad()
    def _run_frozen(self, frozen: Layers) -> None:
        batches = batch_by_length(self._lengths.tolist())
        with self._runtime.autocast():
            for batch in show_progress(batches, "frozen layers", len(batches)):
                ids, packing = self.get_inputs(batch)
                outputs = packing.split(frozen(ids, packing).float())
                for text, hidden in zip(batch, outputs, strict=True):
                    self._inputs[text] = hidden


def load_encoder(checkpoint: Checkpoint) -> Any:
    """Load `checkpoint` in float32, if `Layers` supports its architecture."""
    # Other architectures have operations between their layers, which `Layers` would skip.
    supported = ("bert", "camembert", "roberta", "xlm-roberta")
    if (model_type := checkpoint.load_config().model_type) not in supported:
        expected = f"one of {', '.join(supported)} for PLM-AS"
        raise AskanceError(f"{checkpoint.name}: model_type must be {expected}; got {model_type}")
    return checkpoint.load_model(dtype=torch.float32)
