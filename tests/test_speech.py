"""Speech encoders against transformers' own forward pass."""

import numpy as np
import pytest
import soundfile
import torch
import transformers
from typer.testing import CliRunner

from askance.cli.app import app
from askance.core.config.features import AudioSettings
from askance.core.errors import AskanceError
from askance.core.tables import read_metadata, read_table
from askance.features.audio import speech
from askance.features.audio.speech import SpeechCandidates, encode_speech
from askance.features.audio.speech_encoder import SpeechEncoder, pool_moments
from askance.features.pretrained import Checkpoint
from scripts.synthetic_media import synthesize_voice
from tests.helpers import TINY_BERT, WHISPER
from tests.speech_models import save_random_wav2vec2

SAMPLE_RATE = 16_000
WAV2VEC2 = "facebook/wav2vec2-base-960h"


def generate_speech(seconds, seed=0):
    rng = np.random.default_rng(seed)
    samples = synthesize_voice(rng.uniform(100, 250), seconds, SAMPLE_RATE)
    return rng.normal(samples, 0.01).astype(np.float32)


def write_wav(path, samples):
    soundfile.write(path, samples, SAMPLE_RATE, "FLOAT")
    return path


def compute_reference_states(name, samples, layers):
    """Return the frames of `layers`, from a model that accepts exactly this length."""
    preprocessor = transformers.AutoFeatureExtractor.from_pretrained(name)
    inputs = preprocessor(samples, sampling_rate=SAMPLE_RATE, padding=False, return_tensors="pt")
    model = transformers.AutoModel.from_pretrained(name).eval()
    if model.config.model_type == "whisper":
        model, frame_count = model.get_encoder(), inputs.input_features.shape[-1] // 2
        model.config.max_source_positions = frame_count
        weights = model.embed_positions.weight[:frame_count]
        model.embed_positions = torch.nn.Embedding.from_pretrained(weights)
    with torch.no_grad():
        states = model(**inputs, output_hidden_states=True).hidden_states
    return np.stack([states[layer][0].numpy() for layer in layers])


def pool_states(states):
    return np.concatenate([states.mean(axis=1), states.std(axis=1)], axis=1)


def assert_batch_matches_reference(name, runtime):
    windows = [generate_speech(seconds, seed) for seed, seconds in enumerate((0.4, 2.0, 1.1))]
    moments = SpeechEncoder(Checkpoint.resolve(name), (2, 1), runtime).compute_moments(windows)
    for window, window_moments in zip(windows, moments, strict=True):
        expected = pool_states(compute_reference_states(name, window, (2, 1)))
        np.testing.assert_allclose(pool_moments(window_moments), expected, atol=2e-4)


@pytest.mark.parametrize("name", [WHISPER, pytest.param(WAV2VEC2, marks=pytest.mark.slow)])
def test_padded_batch_matches_unpadded_reference(fp32, name):
    assert_batch_matches_reference(name, fp32)


@pytest.mark.filterwarnings("ignore:Support for mismatched")  # from WavLM's own attention
@pytest.mark.parametrize(
    ("model_type", "options"),
    [
        ("wav2vec2", {}),
        ("wav2vec2", {"do_stable_layer_norm": True, "feat_extract_norm": "layer"}),
        ("hubert", {}),
        ("wavlm", {}),
    ],
)
def test_wav2vec2_family_matches_reference(fp32, tmp_path, model_type, options):
    assert_batch_matches_reference(save_random_wav2vec2(tmp_path, model_type, **options), fp32)


def test_long_clip_is_pooled_over_all_windows(fp32, tmp_path):
    samples = np.concatenate([generate_speech(30, 1), generate_speech(4, 2)])
    windows = np.split(samples, [30 * SAMPLE_RATE])
    states = [compute_reference_states(WHISPER, window, (1,)) for window in windows]
    encoder = SpeechEncoder(Checkpoint.resolve(WHISPER), (1,), fp32)
    [vector] = encode_speech([write_wav(tmp_path / "long.wav", samples)], encoder)
    np.testing.assert_allclose(vector, pool_states(np.concatenate(states, axis=1)), atol=2e-4)


@pytest.mark.parametrize("family", ["whisper", "wav2vec2"])
def test_any_length_gives_finite_values_in_input_order(fp32, tmp_path, family):
    name = WHISPER if family == "whisper" else save_random_wav2vec2(tmp_path / "model", family)
    encoder = SpeechEncoder(Checkpoint.resolve(name), (1,), fp32)
    durations = [0.001, 1.0, 0.02, 1.03, 30.001, 1.05]
    clips = [
        write_wav(tmp_path / f"{index}.wav", generate_speech(seconds, index))
        for index, seconds in enumerate(durations)
    ]
    clips += [write_wav(tmp_path / "silent.wav", np.zeros(8000)), clips[1]]
    vectors = encode_speech(clips, encoder)
    assert np.isfinite(vectors).all()
    expected = np.concatenate([encode_speech([clip], encoder) for clip in clips])
    np.testing.assert_allclose(vectors, expected, atol=1e-3)


def test_second_extraction_reads_cache(fp32, tmp_path, monkeypatch):
    clips = [write_wav(tmp_path / "a.wav", generate_speech(1))]
    encoder = SpeechEncoder(Checkpoint.resolve(WHISPER), (1,), fp32)
    expected = encode_speech(clips, encoder)
    monkeypatch.delattr(speech, "read_audio_blocks")
    np.testing.assert_array_equal(encode_speech(clips, encoder), expected)


def test_candidates_skip_missing_and_unselected_layers(fp32, tmp_path):
    clips = [write_wav(tmp_path / "a.wav", generate_speech(1))]
    vectors = SpeechCandidates([WHISPER], (1, 4, 9), fp32).extract_vectors(clips)
    assert list(vectors) == [f"{WHISPER} layer 1", f"{WHISPER} layer 4"]
    selected = SpeechCandidates([WHISPER], (1, 4, 9), fp32, {f"{WHISPER} layer 4"})
    [(name, values)] = selected.extract_vectors(clips).items()
    np.testing.assert_array_equal(values, vectors[name])
    with pytest.raises(AskanceError, match=r"speech_layers must include one from 1 to 4 .* \[9\]"):
        SpeechCandidates([WHISPER], (9,), fp32)


@pytest.mark.parametrize(
    ("name", "layers", "message"),
    [(WHISPER, (5,), r"from 1 to 4 .*; got \[5\]"), (TINY_BERT, (1,), "not a speech encoder")],
)
def test_invalid_encoder_is_rejected(fp32, name, layers, message):
    with pytest.raises(AskanceError, match=message):
        SpeechEncoder(Checkpoint.resolve(name), layers, fp32)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": (2,)}, "layers has no effect without an encoder"),
        ({"encoder": WHISPER, "separate_vocals": True}, "separate_vocals has no effect with"),
        ({"encoder": WHISPER, "layers": (0, 1)}, "distinct numbers from 1"),
        ({"encoder": WHISPER, "layers": ()}, "distinct numbers from 1"),
    ],
)
def test_ineffective_audio_settings_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        AudioSettings(**options)


def test_command_writes_selected_layers_with_revision(tmp_path):
    samples, output = generate_speech(1), tmp_path / "audio.parquet"
    clip = write_wav(tmp_path / "a.wav", samples)
    options = f"--model {WHISPER} --layer 1 --layer 3 --precision fp32".split()
    arguments = ["features", "audio", str(clip), "-o", str(output), *options]
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
    expected = pool_states(compute_reference_states(WHISPER, samples, (1, 3))).ravel()
    np.testing.assert_allclose(read_table(output)["vector"][0], expected, atol=2e-4)
    metadata = read_metadata(output)
    assert (metadata["encoder"], metadata["layers"]) == (WHISPER, [1, 3])
    assert metadata["revision"] == Checkpoint.resolve(WHISPER).revision
