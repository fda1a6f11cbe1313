"""Features from natural language inference (NLI) models, and the text features of `best`."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from transformers import AutoModelForSequenceClassification
from transformers.models.auto import modeling_auto

from askance.core.config.features import TextSettings
from askance.core.errors import AskanceError, format_list
from askance.core.runtime import Runtime
from askance.features.batching import encode_unique
from askance.features.pretrained import Checkpoint
from askance.features.text import TextEncoder, TokenEncoder, Tokens, pool_tokens
from askance.features.tokenization import validate_token_count

_LAST_LAYERS = 4


@dataclass(frozen=True)
class NliOutput:
    """An NLI model's outputs, with one row per premise-hypothesis pair."""

    margins: np.ndarray  # the entailment logit minus the contradiction logit
    decision: np.ndarray  # the hidden state that the classification head reads
    tokens: np.ndarray  # the mean over tokens and over the last layers


class NliEncoder(TokenEncoder):
    """Encodes premise-hypothesis pairs.

    Args:
        checkpoint: A sequence classifier with the classes entailment and contradiction.
        runtime: The device and precision.
        cached: Whether to read and write the on-disk cache.
    """

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime, *, cached: bool = True) -> None:
        super().__init__(checkpoint, runtime, cached=cached)
        config = checkpoint.load_config()
        labels = {name.lower(): int(index) for index, name in config.id2label.items()}
        if not {"entailment", "contradiction"} <= labels.keys():
            expected = "an NLI model with the classes entailment and contradiction"
            raise AskanceError(f"{checkpoint.name} must be {expected}; got {format_list(labels)}")
        self._entailment, self._contradiction = labels["entailment"], labels["contradiction"]
        self._is_decoder_only = _is_decoder_only(config)
        if getattr(config, "is_decoder", False) and not self._is_decoder_only:
            raise AskanceError(
                f"{checkpoint.name} has is_decoder=true, but its head reads the first token, which "
                "cannot attend to the text. Use another judge"
            )

    def tokenize_pairs(
        self, texts: Mapping[str, str], prefixes: Sequence[str], hypothesis: str
    ) -> list[Tokens]:
        """Tokenize each text as a premise, paired with the hypothesis.

        Args:
            texts: The texts, keyed by the names used in errors. An overlong text is an error.
            prefixes: One string to prepend to each text, left-truncated to fit.
            hypothesis: The second sequence of every pair.
        """
        tokens = self._tokenize_pairs(list(texts.values()), hypothesis)
        validate_token_count(self._tokenizer, texts, tokens)
        premises = [prefix + text for prefix, text in zip(prefixes, texts.values(), strict=True)]
        return self._tokenize_pairs(premises, hypothesis, "only_first") if any(prefixes) else tokens

    def encode_pairs(self, tokens: Sequence[Tokens]) -> NliOutput:
        """Run the model over the tokenized pairs in `tokens`."""
        rows = encode_unique(tokens, self._encode_batch, self._cache, self._checkpoint.name)
        values = np.stack(rows)
        return NliOutput(values[:, 0], *np.hsplit(values[:, 1:], 2))

    def _tokenize_pairs(
        self, premises: list[str], hypothesis: str, truncation: str | None = None
    ) -> list[Tokens]:
        """Special tokens are split, so that a literal `</s>` does not end a premise."""
        options = {"truncation": truncation, "split_special_tokens": True, "verbose": False}
        return self._tokenizer(premises, [hypothesis] * len(premises), **options).input_ids

    @cached_property
    def _model(self) -> Any:
        kind = AutoModelForSequenceClassification
        model = self._checkpoint.load_model(kind, dtype=self._runtime.dtype)
        model.config.use_cache = False
        if self._is_decoder_only and model.config.pad_token_id in (None, -1):
            # Without a padding token, the head rejects batches.
            tokenizer = self._tokenizer
            ids = (tokenizer.pad_token_id, tokenizer.eos_token_id, tokenizer.unk_token_id, 0)
            model.config.pad_token_id = next(token for token in ids if token is not None)
        return model.to(self._runtime.device)

    def _run_model(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        model = self._model
        if self._is_decoder_only:
            # The head finds padding by the config's id, which may differ from the tokenizer's.
            ids = ids.where(mask, model.config.pad_token_id)
        inputs = {"input_ids": ids, "attention_mask": mask}
        if getattr(model.config, "type_vocab_size", 0) > 1:
            separators = (ids == self._tokenizer.sep_token_id).long()
            inputs["token_type_ids"] = (separators.cumsum(dim=1) - separators).clamp(max=1)
        output = model(**inputs, output_hidden_states=True)
        if model.config.is_encoder_decoder:
            layers = output.decoder_hidden_states
            decision = layers[-1][torch.arange(len(ids)), mask.sum(dim=1) - 1]
        elif self._is_decoder_only:
            layers, positions = output.hidden_states, torch.arange(ids.shape[1], device=ids.device)
            last_indices = (positions * (ids != model.config.pad_token_id)).argmax(dim=1)
            decision = layers[-1][torch.arange(len(ids)), last_indices]
        else:
            layers = output.hidden_states
            decision = layers[-1][:, 0]
        logits = output.logits.float()
        margins = logits[:, self._entailment] - logits[:, self._contradiction]
        means = pool_tokens(layers[1:][-_LAST_LAYERS:], mask)
        return torch.cat([margins[:, None], decision.float(), means], dim=1)


def _is_decoder_only(config: Any) -> bool:
    """Return whether the head for `config` reads the last token that is not padding."""
    # BERT and other encoders have a causal LM class too. Mistral 4's is not in the mapping.
    return (
        config.model_type in {*modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES, "mistral4"}
        and config.model_type not in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
        and not config.is_encoder_decoder
    )


class StackFeatures:
    """Computes one candidate feature set per text encoder, and two per NLI model.

    Args:
        encoders: Text encoders, each as `name`, `name@revision` or a directory.
        judges: NLI models, in the same form.
        hypotheses: The NLI hypothesis for each class name.
        dialogue: Whether an NLI premise is `A: <last context turn> B: <text>`.
        runtime: The device and precision.
        cached: Whether to read and write the on-disk cache.
    """

    def __init__(
        self,
        encoders: Sequence[str],
        judges: Sequence[str],
        hypotheses: Mapping[str, str],
        dialogue: bool,
        runtime: Runtime,
        *,
        cached: bool = True,
    ) -> None:
        text_models = list(map(Checkpoint.resolve, encoders))
        nli_models = list(map(Checkpoint.resolve, judges))
        self.checkpoints = [*text_models, *nli_models]
        self.arguments: dict[str, Any] = {
            "encoders": list(map(str, text_models)),
            "judges": list(map(str, nli_models)),
            "hypotheses": dict(hypotheses),
            "dialogue": dialogue,
        }
        self._encoders = {
            model.name: TextEncoder(TextSettings(encoder=str(model)), runtime, cached=cached)
            for model in text_models
        }
        self._nli = {model.name: NliEncoder(model, runtime, cached=cached) for model in nli_models}
        self._hypotheses, self._dialogue = hypotheses, dialogue

    def validate_items(self, items: pd.DataFrame) -> None:
        """Raise an error if a text in `items` is too long for any model. Loads no weights."""
        for encoder in self._encoders.values():
            encoder.tokenize_utterances(_get_texts(items))
        for nli_encoder in self._nli.values():
            self._tokenize_pairs(nli_encoder, items)

    def extract_vectors(
        self, items: pd.DataFrame, selected: Container[str] | None = None
    ) -> dict[str, np.ndarray]:
        """Return the vectors of `items` by candidate name: all, or at least those `selected`."""
        vectors = {
            name: encoder.encode(encoder.tokenize_utterances(_get_texts(items)), name).vectors
            for name, encoder in self._encoders.items()
            if selected is None or name in selected
        }
        for name, encoder in self._nli.items():
            fields = {f"{name} {field}": field for field in ("decision", "tokens")}
            if selected is None or any(candidate in selected for candidate in fields):
                outputs = list(map(encoder.encode_pairs, self._tokenize_pairs(encoder, items)))
                for candidate, field in fields.items():
                    vectors[candidate] = np.hstack([getattr(output, field) for output in outputs])
        return vectors

    def compute_margins(self, items: pd.DataFrame) -> dict[str, np.ndarray]:
        """Return the first NLI model's margins of `items`, for each class with a hypothesis."""
        encoder = next(iter(self._nli.values()))
        pairs = zip(self._hypotheses, self._tokenize_pairs(encoder, items), strict=True)
        return {name: encoder.encode_pairs(tokens).margins for name, tokens in pairs}

    def _tokenize_pairs(self, encoder: NliEncoder, items: pd.DataFrame) -> list[list[Tokens]]:
        texts, prefixes = _get_texts(items), [""] * len(items)
        if self._dialogue:
            prefixes = [f"A: {turns[-1]} B: " if len(turns) else "B: " for turns in items.context]
        return [encoder.tokenize_pairs(texts, prefixes, text) for text in self._hypotheses.values()]


def _get_texts(items: pd.DataFrame) -> dict[str, str]:
    return dict(zip(items["id"], items["text"], strict=True))
