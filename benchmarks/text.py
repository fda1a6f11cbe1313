"""Text vectors from BART-large's encoder."""

from typing import Any

import numpy as np

from askance.core.config.features import TextSettings
from askance.features.pretrained import Checkpoint
from askance.features.text import TextEncoder
from benchmarks.baselines.text import BaselineText
from benchmarks.benchmark import Benchmark, Options, Run, compute_cosines
from benchmarks.encoders import count_layer_flop, get_bart_large
from benchmarks.inputs import load_utterances


class Text(Benchmark):
    """askance's text encoder against transformers in fp32, one text at a time."""

    def __init__(self, options: Options) -> None:
        super().__init__(options)
        (source, texts), (model, self.encoder) = load_utterances(options), get_bart_large(options)
        self.warm_up = texts[-4:]
        texts = texts[:20] if options.toy else texts[:-4]
        self.rounds = [texts[0::2], texts[1::2]]
        self.description = f"{len(texts)} {source}; {model}"

    def load_askance(self) -> Run:
        """Return a function from texts to their vectors, with `TextEncoder`."""
        encoder = TextEncoder(TextSettings(encoder=self.encoder), self.get_runtime())

        def encode_texts(texts: list[str]) -> np.ndarray:
            texts_by_id = {str(index): text for index, text in enumerate(texts)}
            return encoder.encode(encoder.tokenize_utterances(texts_by_id)).vectors

        return encode_texts

    def load_baseline(self) -> Run:
        """Return a function from texts to their vectors, with `BaselineText`."""
        return BaselineText(self.encoder, self.get_device())

    def compute_agreement(self, ours: list[Any], baseline: list[Any]) -> dict[str, float]:
        """Return the lowest cosine between a text's vectors in `ours` and `baseline`."""
        return {
            "lowest_cosine": compute_cosines(np.concatenate(ours), np.concatenate(baseline)).min()
        }

    def check_agreement(self, agreement: dict[str, float]) -> bool:
        """Return whether every text's cosine in `agreement` is at least 0.999."""
        return agreement["lowest_cosine"] >= 0.999

    def count_flop(self) -> float:
        """Return the FLOP count of the encoder's layers on each round's distinct texts."""
        checkpoint = Checkpoint.resolve(self.encoder)
        config, tokenizer = checkpoint.load_config(), checkpoint.load_tokenizer()
        lengths = [len(ids) for texts in self.rounds for ids in tokenizer(list({*texts})).input_ids]
        return config.encoder_layers * count_layer_flop(
            config.d_model, config.encoder_ffn_dim, lengths
        )


BENCHMARK = Text
