from dataclasses import replace

import numpy as np
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

from askance.core.cache import list_cached_files
from askance.core.config.features import DEFAULT_ENCODER, TextSettings
from askance.core.errors import AskanceError
from askance.features.pretrained import Checkpoint
from askance.features.text import TextEncoder
from askance.features.tokenization import tokenize_words
from benchmarks.benchmark import compute_cosines
from tests.helpers import BART, TINY_BERT

TEXTS = ["Oh, great.", "word " * 30, "word " * 28, "Oh, great.", "Another Monday, how thrilling!"]


def encode_texts(encoder):
    return encoder.encode(encoder.tokenize_utterances(dict(enumerate(TEXTS))))


@pytest.fixture
def encoder(fp32):
    return TextEncoder(TextSettings(encoder=TINY_BERT), fp32)


@pytest.mark.slow
def test_vector_matches_unpadded_mean_of_last_four_bart_layers(fp32):
    model, tokenizer = AutoModel.from_pretrained(BART), AutoTokenizer.from_pretrained(BART)
    expected = []
    with torch.no_grad():
        for text in TEXTS:
            output = model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True)
            expected.append(torch.cat(output.encoder_hidden_states[-4:]).mean(dim=(0, 1)).numpy())
    features = encode_texts(TextEncoder(TextSettings(encoder=BART), fp32))
    np.testing.assert_allclose(features.vectors, expected, atol=1e-4)
    assert features.metadata["encoder"] == BART
    bf16_features = encode_texts(
        TextEncoder(TextSettings(encoder=BART), replace(fp32, precision="bf16"))
    )
    assert compute_cosines(bf16_features.vectors, expected).min() > 0.999


def test_overlong_context_drops_oldest_turns(encoder):
    turns = ["old " * 300, "middle " * 300, "new " * 100, "last"]
    assert encoder.tokenize_context(turns) == encoder.tokenize_context(turns[1:])
    assert len(encoder.tokenize_context(turns)) == 403
    truncated = encoder.tokenize_context(["old " * 600 + "last"])
    assert len(truncated) == 512
    assert truncated[-2:] == encoder.tokenize_context(["last"])[-2:]


def test_overlong_utterance_error_names_text(encoder):
    with pytest.raises(AskanceError, match=r"512 tokens.*: b$"):
        encoder.tokenize_utterances({"a": "word " * 510, "b": "word " * 511})


def test_only_uncached_batches_are_encoded(encoder, monkeypatch):
    expected = encode_texts(encoder).vectors
    next(iter(list_cached_files())).unlink()
    encode_batch, calls = encoder._encode_batch, []
    monkeypatch.setattr(
        encoder, "_encode_batch", lambda batch: calls.append(batch) or encode_batch(batch)
    )
    assert np.array_equal(encode_texts(encoder).vectors, expected)
    assert len(calls) == 1


def test_multilingual_tokens_align_with_words():
    tokenizer = Checkpoint.resolve(DEFAULT_ENCODER).load_tokenizer()
    texts = {
        "zh": ["今天", "的", "天气", "好。"],
        "ar": ["يا", "له", "من", "يوم!"],
        "da": ["Sikke", "smørrebrød"],
    }
    assert tokenizer.model_max_length == 512
    for words, text in zip(texts.values(), tokenize_words(tokenizer, texts), strict=True):
        decoded = [
            tokenizer.decode([text.ids[i] for i in span]).strip() for span in text.tokens_of_word
        ]
        assert decoded == words
