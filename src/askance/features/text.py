"""A frozen encoder's vectors of texts and of words.

A text's vector is the mean over its tokens and the last layers. A word's vector is the mean over
its tokens in the last layer.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from inspect import getfile
from typing import Any

import numpy as np
import pandas as pd
import torch

from askance.core.cache import ArrayCache
from askance.core.config.features import TextSettings
from askance.core.errors import AskanceError
from askance.core.runtime import Runtime
from askance.core.tables import Features
from askance.features.batching import encode_unique, pad_sequences
from askance.features.pretrained import Checkpoint, LazyLoadMixin
from askance.features.tokenization import TokenizedText, tokenize_words, validate_token_count

Tokens = list[int]


class TokenEncoder(LazyLoadMixin, ABC):
    """Base class for frozen models that run over batches of token ids.

    Args:
        checkpoint: The pretrained model.
        runtime: The device and precision.
        cached: Whether to read and write the on-disk cache.
        key: Any further settings that outputs depend on, for the cache key.
    """

    def __init__(
        self, checkpoint: Checkpoint, runtime: Runtime, *, cached: bool = True, key: object = None
    ) -> None:
        # XLNet needs left padding and a mask that is not boolean.
        if checkpoint.load_config().model_type == "xlnet":
            raise AskanceError(f"{checkpoint.name}: model_type xlnet is not supported")
        self._checkpoint, self._runtime = checkpoint, runtime
        self._tokenizer = checkpoint.load_tokenizer()
        self._tokenizer.truncation_side = "left"
        source, identity = getfile(type(self)), (checkpoint.revision, key, runtime)
        self._cache = ArrayCache(source, ("torch", "transformers"), identity) if cached else None

    @cached_property
    def _model(self) -> Any:
        return self._checkpoint.load_encoder(self._runtime)

    @torch.inference_mode()
    def _encode_batch(self, batch: Sequence[Sequence[int]]) -> np.ndarray:
        padded = pad_sequences(batch, self._tokenizer.pad_token_id or 0)
        ids, mask = map(self._runtime.to_device, padded)
        return self._run_model(ids, mask).cpu().numpy()

    @abstractmethod
    def _run_model(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """Return one float32 output per row of the token `ids`, whose padding `mask` excludes."""


class TextEncoder(TokenEncoder):
    """Encodes each text as one vector.

    Args:
        settings: The pretrained model, and the number of last layers to average.
        runtime: The device and precision.
        cached: Whether to read and write the on-disk cache.
    """

    def __init__(self, settings: TextSettings, runtime: Runtime, *, cached: bool = True) -> None:
        checkpoint, self._layer_count = Checkpoint.resolve(settings.encoder), settings.last_layers
        super().__init__(checkpoint, runtime, cached=cached, key=self._layer_count)

    def tokenize_utterances(self, texts: Mapping[str, str]) -> list[Tokens]:
        """Tokenize `texts`, keyed by the names used in errors. An overlong text is an error."""
        tokens = self._tokenizer(list(texts.values()), verbose=False).input_ids
        validate_token_count(self._tokenizer, texts, tokens)
        return tokens

    def tokenize_context(self, turns: Sequence[str]) -> Tokens:
        """Tokenize as many of the last `turns` as fit. An overlong last turn is left-truncated."""
        limit = self._tokenizer.model_max_length
        first = max(len(turns) - limit, 0)
        while first < len(turns) - 1 and len(self._tokenize_turns(turns[first:])) > limit:
            first += 1
        return self._tokenize_turns(turns[first:], truncation=True)

    def encode(self, tokens: Sequence[Tokens], description: str = "text") -> Features:
        """Return one vector per text in `tokens`. `description` labels the progress bar."""
        # A tokenizer that adds no special tokens, such as GPT-2's, gives none for an empty context.
        tokens = [ids or [self._tokenizer.eos_token_id or 0] for ids in tokens]
        vectors = encode_unique(tokens, self._encode_batch, self._cache, description)
        options = {"last_layers": self._layer_count, "precision": self._runtime.precision}
        return Features(np.stack(vectors), self._checkpoint.get_metadata() | options)

    def encode_items(self, items: pd.DataFrame, description: str) -> tuple[pd.DataFrame, Features]:
        """Return the `id` and `stream` of each text and any context of `items`, and their vectors.

        `description` labels the progress bar.
        """
        tokens = self.tokenize_utterances(dict(zip(items["id"], items["text"], strict=True)))
        rows = items[["id"]].assign(stream="utterance")
        if items["context"].map(len).any():
            tokens += [self.tokenize_context(list(turns)) for turns in items["context"]]
            rows = pd.concat([rows, rows.assign(stream="context")])
        return rows, self.encode(tokens, description)

    def _tokenize_turns(self, turns: Sequence[str], *, truncation: bool = False) -> Tokens:
        return self._tokenizer(" ".join(turns), truncation=truncation, verbose=False).input_ids

    def _run_model(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        output = self._model(input_ids=ids, attention_mask=mask, output_hidden_states=True)
        return pool_tokens(output.hidden_states[1:][-self._layer_count :], mask)


def pool_tokens(layers: Sequence[torch.Tensor], mask: torch.Tensor) -> torch.Tensor:
    """Average the hidden states in `layers` over layers and the tokens where `mask` is true."""
    sums = torch.stack([(layer * mask[..., None]).sum(1, dtype=torch.float) for layer in layers])
    return sums.mean(dim=0) / mask.sum(dim=1, keepdim=True)


class WordEncoder(TokenEncoder):
    """Encodes each word in the context of its text. The arguments are those of `TokenEncoder`."""

    def tokenize(self, texts: Mapping[str, Sequence[str]]) -> list[TokenizedText]:
        """Tokenize `texts`, given as words and keyed by the names used in errors."""
        return tokenize_words(self._tokenizer, texts)

    def encode(self, texts: Mapping[str, Sequence[str]]) -> list[np.ndarray]:
        """Return one array per text in `texts`, with one row per word.

        A word without tokens, such as an isolated accent, gets a zero vector.
        """
        tokenized = self.tokenize(texts)
        tokens = [text.ids for text in tokenized]
        states = encode_unique(tokens, self._encode_batch, self._cache, "word vectors")
        return [
            np.stack([hidden[span].sum(axis=0) / max(len(span), 1) for span in text.tokens_of_word])
            for text, hidden in zip(tokenized, states, strict=True)
        ]

    def _run_model(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        return self._model(input_ids=ids, attention_mask=mask)[0].float()
