"""Encoders with unusual limits, tokenizers or heads, and corpora with a damaged clip."""

import json
import pickle
import shutil
import string
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import transformers

from askance.core.config.features import TextSettings
from askance.core.config.loading import parse_corpus_entry
from askance.core.config.models import PlmAsSettings
from askance.core.errors import AskanceError
from askance.data.corpora.prepare import prepare_corpus
from askance.data.recording_format import get_clip_streams
from askance.features.clip_tables import compute_clip_features
from askance.features.clip_validation import find_clip_errors
from askance.features.nli import NliEncoder
from askance.features.pretrained import Checkpoint, override_hub_settings
from askance.features.text import TextEncoder, WordEncoder
from askance.features.tokenization import tokenize_words
from askance.models.tokenized_corpus import TokenizedCorpus
from tests.helpers import RUN_STAGES, run_command
from tests.test_media import build_audio, build_video, truncate_file, write_media

CHARACTERS = [*string.ascii_letters, *".,:!"]
SPECIAL_TOKENS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
NLI_LABELS = {0: "contradiction", 1: "neutral", 2: "entailment"}
HYPOTHESIS = "It is!"


def build_fast_tokenizer(kind=transformers.RobertaTokenizer, **options):
    """Return a byte-level tokenizer with one token per character, and no `model_max_length`."""
    tokens = [*SPECIAL_TOKENS, "Ġ", *CHARACTERS]
    return kind(vocab={token: index for index, token in enumerate(tokens)}, merges=[], **options)


def build_decoder_tokenizer(**options):
    special = dict.fromkeys(["bos_token", "eos_token", "unk_token"], "</s>")
    return build_fast_tokenizer(transformers.GPT2Tokenizer, **special | options)


def build_bertweet_tokenizer(directory):
    tokens = ["oh", *CHARACTERS, *(f"{character}@@" for character in CHARACTERS)]
    (directory / "vocab.txt").write_text("".join(f"{token} 1\n" for token in tokens))
    (directory / "bpe.codes").write_text("o h</w> 1\n")
    return transformers.BertweetTokenizer(
        str(directory / "vocab.txt"), str(directory / "bpe.codes")
    )


def save_model(directory, model_type, tokenizer, **options):
    """Save a random NLI model, which is also a text encoder, and return it with its checkpoint."""
    torch.manual_seed(0)
    defaults = {
        "vocab_size": len(tokenizer),
        "hidden_size": 16,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
        "intermediate_size": 16,
        "initializer_range": 0.2,
        "id2label": NLI_LABELS,
        "bos_token_id": 0,
        "eos_token_id": 2,
    }
    with override_hub_settings():
        config = transformers.AutoConfig.for_model(model_type, **defaults | options)
        model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
        model.save_pretrained(directory)
        tokenizer.save_pretrained(directory)
    return model, Checkpoint.resolve(str(directory))


def build_text_encoder(checkpoint, runtime):
    return TextEncoder(TextSettings(encoder=str(checkpoint)), runtime)


def run_plm_as_encoder(checkpoint, words, runtime):
    """Return the hidden states of `words` from the encoder of PLM-AS and the regressors."""
    items = pd.DataFrame({"id": ["a"], "words": [words]})
    corpus = TokenizedCorpus(
        items, PlmAsSettings(encoder=str(checkpoint), trained_layers=1), runtime
    )
    inputs, packing = corpus.encoder.get_inputs([0])
    return packing.split(corpus.encoder.copy_trained_layers()(inputs, packing))[0].detach()


@pytest.fixture
def bertweet(tmp_path):
    tokenizer = build_bertweet_tokenizer(tmp_path)
    options = {"max_position_embeddings": 130, "tokenizer_class": "BertweetTokenizer"}
    directory = tmp_path / "bertweet"
    model, _ = save_model(directory, "roberta", tokenizer, type_vocab_size=1, **options)
    shutil.copy(tmp_path / "bpe.codes", directory)  # with its counts, as on the Hub
    return model, Checkpoint.resolve(str(directory))


@pytest.mark.parametrize(
    ("model_type", "options", "limit"),
    [
        ("roberta", {}, 512),
        ("roberta", {"pad_token_id": 3}, 510),
        ("xlm-roberta", {}, 512),
        ("camembert", {}, 512),
        ("data2vec-text", {}, 512),
        ("mpnet", {"pad_token_id": 0}, 512),
        ("longformer", {"attention_window": 8}, 512),
        ("bert", {}, 514),
        ("opt", {"ffn_dim": 16}, 514),
    ],
)
def test_long_context_is_truncated_to_usable_positions(tmp_path, fp32, model_type, options, limit):
    model, checkpoint = save_model(
        tmp_path, model_type, build_fast_tokenizer(), max_position_embeddings=514, **options
    )
    encoder = build_text_encoder(checkpoint, fp32)
    tokens = encoder.tokenize_context(["so " * 300])
    assert len(tokens) == limit
    assert np.isfinite(encoder.encode([tokens]).vectors).all()
    with pytest.raises((IndexError, RuntimeError), match=r"out of (bounds|range)|must match"):
        model(torch.tensor([[*tokens, tokens[1]]]))


def test_roberta_limit_applies_to_judges_word_vectors_and_plm_as(tmp_path, fp32):
    _, checkpoint = save_model(
        tmp_path, "roberta", build_fast_tokenizer(), max_position_embeddings=514, type_vocab_size=1
    )
    judge, word_encoder = NliEncoder(checkpoint, fp32), WordEncoder(checkpoint, fp32)
    [pair] = judge.tokenize_pairs({"a": "Oh"}, ["so " * 300], HYPOTHESIS)
    assert len(pair) == 512
    assert np.isfinite(judge.encode_pairs([pair]).decision).all()
    assert word_encoder.encode({"a": ["o" * 510]})[0].shape == (1, 16)
    assert run_plm_as_encoder(checkpoint, ["o" * 510], fp32).shape == (512, 16)
    with pytest.raises(AskanceError, match="limit of 512 tokens"):
        word_encoder.encode({"a": ["o" * 511]})
    with pytest.raises(AskanceError, match="limit of 512 tokens"):
        run_plm_as_encoder(checkpoint, ["o" * 511], fp32)


def test_xlnet_is_rejected_by_model_type_not_token_limit(tmp_path, fp32):
    _, checkpoint = save_model(tmp_path, "xlnet", build_fast_tokenizer(), d_model=16, n_head=2)
    with pytest.raises(AskanceError, match="model_type xlnet is not supported"):
        NliEncoder(checkpoint, fp32)
    with pytest.raises(AskanceError, match="got xlnet"):
        run_plm_as_encoder(checkpoint, ["oh"], fp32)


def test_bertweet_tokens_align_with_words(bertweet):
    tokenizer, words = bertweet[1].load_tokenizer(), ["oh", "joy!", "é", "</s>", "a"]
    assert not tokenizer.is_fast
    [text] = tokenize_words(tokenizer, {"a": words})
    assert text.ids == tokenizer(" ".join(words)).input_ids
    assert text.tokens_of_word == [[1], [2, 3, 4, 5], [6], [7], [8]]
    with pytest.raises(AskanceError, match=r"limit of 128 tokens.*: b$"):
        tokenize_words(tokenizer, {"a": ["oh"] * 126, "b": ["oh"] * 127})


def test_bertweet_matches_transformers_in_every_encoder(bertweet, fp32):
    model, checkpoint = bertweet
    tokenizer, words = checkpoint.load_tokenizer(), ["oh", "so"]
    with torch.no_grad():
        output = model(**tokenizer("oh so", return_tensors="pt"), output_hidden_states=True)
        [logits] = model(**tokenizer("oh so", HYPOTHESIS, return_tensors="pt")).logits.tolist()
    layers = torch.cat(output.hidden_states[1:]).numpy()
    # Workers receive the encoder as a pickle.
    encoder = pickle.loads(pickle.dumps(build_text_encoder(checkpoint, fp32)))
    [vector] = encoder.encode(encoder.tokenize_utterances({"a": "oh so"})).vectors
    np.testing.assert_allclose(vector, layers.mean(axis=(0, 1)), atol=1e-5)
    assert encoder.tokenize_context(["a " * 200 + "oh"]) == tokenizer("a " * 125 + "oh").input_ids
    [vectors] = WordEncoder(checkpoint, fp32).encode({"a": words})
    np.testing.assert_allclose(vectors, [layers[-1, 1], layers[-1, 2:4].mean(axis=0)], atol=1e-5)
    np.testing.assert_allclose(run_plm_as_encoder(checkpoint, words, fp32), layers[-1], atol=1e-5)
    judge = NliEncoder(checkpoint, fp32)
    pairs = judge.tokenize_pairs({"a": "oh so", "b": "</s>"}, ["", "a " * 200], HYPOTHESIS)
    assert (len(pairs[1]), pairs[1].count(tokenizer.sep_token_id)) == (128, 3)
    assert judge.encode_pairs(pairs).margins[0] == pytest.approx(logits[2] - logits[0], abs=1e-5)


def test_bertweet_without_vocabulary_is_rejected(bertweet):
    directory = bertweet[1].name
    Path(directory, "vocab.txt").unlink()
    with pytest.raises(AskanceError, match="has no vocabulary"):
        Checkpoint.resolve(directory).load_tokenizer()


def test_bertweet_merges_without_counts_are_rejected(bertweet):
    directory = bertweet[1].name
    Path(directory, "bpe.codes").write_text("o h</w>\n")
    with pytest.raises(AskanceError, match=r"Replace its bpe\.codes"):
        Checkpoint.resolve(directory).load_tokenizer()


def test_bertweet_vocabulary_is_downloaded_if_only_config_is_cached(
    bertweet, tmp_path, monkeypatch
):
    remote, cache = bertweet[1].name, tmp_path / "hub"
    cache.mkdir()
    shutil.copy(Path(remote, "config.json"), cache)

    def mock_hub(load):
        return lambda _, local_files_only=False, **__: load(cache if local_files_only else remote)

    for kind in (transformers.AutoConfig, transformers.AutoTokenizer):
        monkeypatch.setattr(kind, "from_pretrained", mock_hub(kind.from_pretrained))
    assert Checkpoint("lab/bertweet", "0" * 40).load_tokenizer().tokenize("oh") == ["oh"]


def test_missing_tokenizer_dependency_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sacremoses", None)
    transformers.XLMConfig().save_pretrained(tmp_path)
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "XLMTokenizer"}')
    with pytest.raises(AskanceError, match="install sacremoses"):
        Checkpoint.resolve(str(tmp_path)).load_tokenizer()


@pytest.mark.parametrize(
    ("model_type", "pad_token_id", "tokenizer_options"),
    [
        ("gpt2", None, {}),
        ("gpt2", 2, {}),
        ("llama", 4, {"pad_token": "<pad>"}),
        ("llama", 2, {"add_eos_token": True}),
    ],
)
def test_decoder_judge_returns_state_that_its_head_reads(
    tmp_path, fp32, model_type, pad_token_id, tokenizer_options
):
    tokenizer = build_decoder_tokenizer(**tokenizer_options)
    model, checkpoint = save_model(tmp_path, model_type, tokenizer, pad_token_id=pad_token_id)
    # The lengths differ, but are close enough to share a padded batch.
    texts = {"a": "B: " + "so " * 20, "b": "B: " + "oh " * 20 + "a", "c": "B: " + "no " * 20}
    judge = NliEncoder(checkpoint, fp32)
    output = judge.encode_pairs(judge.tokenize_pairs(texts, [""] * 3, HYPOTHESIS))
    with torch.no_grad():
        inputs = [tokenizer(text, HYPOTHESIS, return_tensors="pt") for text in texts.values()]
        logits = torch.cat([model(pair.input_ids).logits for pair in inputs])
        np.testing.assert_allclose(model.score(torch.tensor(output.decision)), logits, atol=1e-4)
    np.testing.assert_allclose(output.margins, logits[:, 2] - logits[:, 0], atol=1e-4)
    assert len(np.unique(output.decision.round(3), axis=0)) == len(texts)


def test_causal_judge_that_reads_first_token_is_rejected(tmp_path, fp32):
    _, checkpoint = save_model(tmp_path, "roberta", build_fast_tokenizer(), is_decoder=True)
    with pytest.raises(AskanceError, match="is_decoder=true, but its head reads the first token"):
        NliEncoder(checkpoint, fp32)


def test_decoder_text_vector_is_unpadded_mean_even_for_empty_context(tmp_path, fp32):
    tokenizer = build_decoder_tokenizer()
    model, checkpoint = save_model(tmp_path, "gpt2", tokenizer)
    texts = ["B: " + "so " * 20, "B: " + "oh " * 20 + "a"]
    items = pd.DataFrame({"id": ["a", "b"], "text": texts, "context": [["Hi."], []]})
    _, features = build_text_encoder(checkpoint, fp32).encode_items(items, "text")
    for text, vector in zip([*texts, "Hi.", "</s>"], features.vectors, strict=True):
        with torch.no_grad():
            output = model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True)
        expected = torch.cat(output.hidden_states[1:]).mean(dim=(0, 1))
        np.testing.assert_allclose(vector, expected, atol=1e-5)
    with pytest.raises(AskanceError, match=r"model_type must be one of .*; got gpt2"):
        run_plm_as_encoder(checkpoint, ["oh"], fp32)


def write_wav(path):
    return write_media(path, build_audio("pcm_s16le", rate=8000))


def write_damaged_video(path):
    """Write a clip whose header declares audio and video, but which cannot be decoded."""
    options = {"movflags": "faststart"}
    return truncate_file(write_media(path, build_video(), build_audio(seconds=4), **options))


@pytest.fixture
def lab_directory(tmp_path):
    """A directory with 13 items: 12 with a WAV file, and the last with a damaged video."""
    ids = range(1, 14)
    texts = [f"Sentence {letter * 5}" for letter in string.ascii_lowercase[:13]]
    items = pd.DataFrame({"id": ids, "text": texts, "label": [item % 2 for item in ids]})
    items.to_csv(tmp_path / "items.csv", index=False)
    (tmp_path / "clips").mkdir()
    for item in ids[:-1]:
        write_wav(tmp_path / f"clips/{item}.wav")
    write_damaged_video(tmp_path / "clips/13.mp4")
    return tmp_path


def prepare_items(directory, **options):
    entry = {"folder": str(directory), "items": "items.csv", "clips": ["clips"]}
    entry |= {"format": "tables", "gaze_from": "own"} | options
    return prepare_corpus(parse_corpus_entry(entry, "the entry"), Path())


def test_error_lists_only_damaged_video(lab_directory):
    with pytest.raises(AskanceError, match=r"cannot use 1 of 13 clips.*bad_clips=true") as error:
        prepare_items(lab_directory)
    [line] = str(error.value).splitlines()[1:]
    assert "13.mp4 is truncated" in line


@pytest.mark.parametrize("variant", ["damaged", "damaged_context", "video_only"])
def test_excluding_video_item_leaves_audio_corpus(lab_directory, variant):
    clip = lab_directory / "clips/13.mp4"
    if variant == "damaged_context":
        clip.rename(clip.with_stem("13_c"))
        write_media(clip, build_video(), build_audio())
    elif variant == "video_only":
        write_media(clip, build_video())
    corpus = prepare_items(lab_directory, exclude={"bad_clips": True})
    assert corpus.items["id"].tolist() == [str(item) for item in range(1, 13)]
    assert corpus.removed == {"items_with_bad_clips": 1}
    assert get_clip_streams(corpus.items) == ["utterance"]
    rows, _ = compute_clip_features(corpus.items, "video", lambda _: pytest.fail("no video"))
    assert rows.empty


def test_missing_stream_error_names_clip_that_has_it(tmp_path):
    video = write_media(tmp_path / "a.mp4", build_video(), build_audio())
    audio = write_wav(tmp_path / "b.wav")
    expected = f"{audio} has no video stream, unlike other clips, such as a.mp4"
    assert find_clip_errors([audio, video]) == {audio: expected}


def test_error_does_not_suggest_bad_clips_if_already_set(lab_directory):
    for clip in lab_directory.glob("clips/*.wav"):
        clip.write_text("not audio")
    with pytest.raises(AskanceError, match=r"cannot use 13 of 13 clips\. Replace them:"):
        prepare_items(lab_directory, exclude={"bad_clips": True})


@pytest.mark.slow
def test_init_and_stages_agree_on_streams_after_exclusion(lab_directory):
    options = ["--items", "items.csv", "--clips", "clips", "-S", "exclude.bad_clips=true"]
    process = run_command("askance", "init", "study", *options, cwd=lab_directory)
    assert "12 items" in process.stdout
    study, stages = lab_directory / "study", ["prepare", "video"]
    params = (study / "params.yaml").read_text()
    assert "fusion:text+audio+video" not in params
    targets = [f"{stage}@own" for stage in ["fetch", *stages]]
    dvc_cache = lab_directory / "dvc"
    run_command(sys.executable, RUN_STAGES, *targets, cwd=study, DVC_SITE_CACHE_DIR=dvc_cache)
    prepare, video = (
        json.loads((study / f"metrics/{name}/own.json").read_text()) for name in stages
    )
    assert (prepare["utterance_clips"], video["present"]) == (12, False)
