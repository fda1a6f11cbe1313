import librosa
import numpy as np
import pytest
import soundfile

from askance.core.config.features import PAPER_AUDIO, SAMPLE_RATE, AudioSettings
from askance.core.errors import AskanceError
from askance.features.audio.acoustic import (
    AUDIO_NAMES,
    compute_acoustic_vector,
    extract_acoustic_features,
)
from askance.features.audio.prosody import (
    PROSODY_NAMES,
    VOICING_THRESHOLD,
    compute_prosody,
    track_pitch,
)
from askance.features.audio.separation import separate_vocals
from askance.features.media import read_audio_blocks
from scripts.synthetic_media import generate_frames, synthesize_voice, write_clip


def write_wav(path, samples, rate=SAMPLE_RATE):
    soundfile.write(path, samples, rate, "FLOAT")
    return path


def generate_tone(hertz, seconds=1.0, rate=SAMPLE_RATE):
    return 0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def test_feature_names_are_unique():
    assert len(set(AUDIO_NAMES)) == 291
    assert len(PROSODY_NAMES) == 35


@pytest.mark.parametrize(
    ("settings", "convert_mel", "fmax"),
    [
        (AudioSettings(), librosa.power_to_db, 7000),
        (AudioSettings(mel_unit="power", max_frequency_hz=11_025), np.asarray, None),
    ],
)
def test_mfcc_and_mel_match_librosa_averaged_over_seconds(tmp_path, settings, convert_mel, fmax):
    samples = synthesize_voice(150, 2.5, SAMPLE_RATE) + np.random.default_rng(0).normal(
        0, 0.01, round(2.5 * SAMPLE_RATE)
    )
    segments = [
        samples[:SAMPLE_RATE],
        samples[SAMPLE_RATE : 2 * SAMPLE_RATE],
        samples[2 * SAMPLE_RATE :],
    ]
    mfcc = [librosa.feature.mfcc(y=segment, n_mfcc=128, fmax=fmax) for segment in segments]
    mel = [
        convert_mel(librosa.feature.melspectrogram(y=segment, fmax=fmax)) for segment in segments
    ]
    vector = compute_acoustic_vector(write_wav(tmp_path / "a.wav", samples), settings)
    for actual, spectra in [(vector[:128], mfcc), (vector[128:256], mel)]:
        means = [spectrum.mean(axis=1) for spectrum in spectra]
        expected = np.average(means, axis=0, weights=[2, 2, 1])
        np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


def test_steady_tone_is_removed_only_with_separation(tmp_path):
    clip, index = (
        write_wav(tmp_path / "a.wav", generate_tone(200, 3)),
        AUDIO_NAMES.index("loudness_mean"),
    )
    assert compute_acoustic_vector(clip, AudioSettings())[index] == pytest.approx(
        0.3 / 2**0.5, rel=0.02
    )
    assert compute_acoustic_vector(clip, PAPER_AUDIO)[index] < 0.02


def test_default_spectrum_does_not_depend_on_sample_rate(tmp_path):
    samples = np.random.default_rng(0).normal(synthesize_voice(150, 2, 48_000), 0.02)
    clips = [
        write_wav(
            tmp_path / f"{rate}.wav",
            librosa.resample(samples, orig_sr=48_000, target_sr=rate),
            rate,
        )
        for rate in (16_000, 48_000)
    ]
    narrow, wide = extract_acoustic_features(clips, AudioSettings()).vectors[:, :256]
    np.testing.assert_allclose(narrow, wide, atol=0.1)
    narrow, wide = extract_acoustic_features(clips, AudioSettings(max_frequency_hz=11_025)).vectors[
        :, :256
    ]
    assert np.abs(narrow - wide).max() > 10


@pytest.mark.parametrize(("rate", "seconds"), [(SAMPLE_RATE, 0.8), (48_000, 2), (16_000, 3.5)])
def test_decoding_and_separation_match_librosa(tmp_path, rate, seconds):
    speech = synthesize_voice(150, seconds, rate) + generate_tone(100, seconds, rate)
    noisy = np.random.default_rng(0).normal(speech[:, None], 0.01, (len(speech), 2))
    clip = write_wav(tmp_path / "a.wav", noisy, rate)
    (samples,) = read_audio_blocks(clip, SAMPLE_RATE, 10 * SAMPLE_RATE)
    expected = librosa.resample(noisy.mean(axis=1), orig_sr=rate, target_sr=SAMPLE_RATE)
    np.testing.assert_allclose(samples, expected, atol=1e-5)

    spectrum = librosa.stft(samples)
    magnitude = np.abs(spectrum)
    medians = librosa.decompose.nn_filter(
        magnitude, aggregate=np.median, metric="cosine", width=8, mode="distance"
    )
    background = np.minimum(magnitude, medians)
    mask = librosa.util.softmask(magnitude - background, 10 * background, power=2)
    expected = librosa.istft(mask * spectrum, length=len(samples))
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(separate_vocals(samples, SAMPLE_RATE), expected, atol=1e-4)


@pytest.mark.parametrize("hertz", [90, 200, 400])
def test_contours_of_noisy_voice_match_librosa(hertz):
    samples = np.random.default_rng(hertz).normal(synthesize_voice(hertz, 1, SAMPLE_RATE), 0.005)
    framing = {"hop_length": 256, "center": False}
    frames = librosa.util.frame(samples, frame_length=1024, hop_length=256, axis=0)
    pitch, voicing = track_pitch(frames, SAMPLE_RATE)
    expected, voiced, _ = librosa.pyin(samples, fmin=60, fmax=600, frame_length=1024, **framing)
    mask = voiced & (voicing > VOICING_THRESHOLD)
    assert mask.mean() > 0.6
    np.testing.assert_allclose(pitch[mask], expected[mask], rtol=0.03)

    values = dict(zip(PROSODY_NAMES, compute_prosody(samples, SAMPLE_RATE), strict=True))
    centroid = librosa.feature.spectral_centroid(y=samples, n_fft=1024, **framing)
    crossings = librosa.feature.zero_crossing_rate(samples, frame_length=1024, **framing)
    assert values["centroid_hz_mean"] == pytest.approx(centroid.mean(), rel=1e-4)
    assert values["zero_crossing_rate_sd"] == pytest.approx(crossings.std())


@pytest.mark.parametrize("hertz", [80, 150, 220, 440])
def test_prosody_of_pure_tone_matches_analytic_values(hertz):
    values = dict(
        zip(PROSODY_NAMES, compute_prosody(generate_tone(hertz), SAMPLE_RATE), strict=True)
    )
    assert values["pitch_hz_median"] == pytest.approx(hertz, rel=0.01)
    assert values["voicing_min"] > 0.95
    assert values["loudness_mean"] == pytest.approx(0.3 / np.sqrt(2), rel=0.02)
    assert values["zero_crossing_rate_mean"] == pytest.approx(2 * hertz / SAMPLE_RATE, rel=0.05)


def test_pitch_slope_matches_chirp_and_is_nan_for_noise():
    chirp = librosa.chirp(fmin=100, fmax=200, duration=1, linear=True)
    assert compute_prosody(chirp, SAMPLE_RATE)[
        PROSODY_NAMES.index("pitch_hz_slope")
    ] == pytest.approx(100, rel=0.05)
    assert np.isnan(
        compute_prosody(np.random.default_rng(0).normal(size=SAMPLE_RATE), SAMPLE_RATE)[:7]
    ).all()


def test_separation_removes_hum_but_not_voice():
    speech = librosa.chirp(fmin=300, fmax=3000, duration=3) * 0.3
    separated = separate_vocals(speech + generate_tone(100, 3), SAMPLE_RATE)
    assert abs(separated @ generate_tone(100, 3)) / (generate_tone(100, 3) ** 2).sum() < 0.05
    assert separated @ speech / (speech**2).sum() > 0.7


@pytest.mark.parametrize("seconds", [0.001, 0.1, 0.12, 0.3, 0.45, 1.02, 30.05])
@pytest.mark.parametrize("loudness", [0, 1])
@pytest.mark.parametrize("settings", [AudioSettings(), PAPER_AUDIO])
def test_short_and_silent_clips_give_finite_values(tmp_path, seconds, loudness, settings):
    clip = write_wav(tmp_path / "a.wav", loudness * synthesize_voice(180, seconds, SAMPLE_RATE))
    vector = compute_acoustic_vector(clip, settings)
    assert vector.shape == (291,)
    assert np.isfinite(vector).all()
    if seconds >= 0.3:
        assert (vector[AUDIO_NAMES.index("loudness_max")] > 0) == bool(loudness)


@pytest.mark.parametrize(
    ("rate", "channels"), [(SAMPLE_RATE, 1), (8000, 1), (48_000, 2), (44_100, 6)]
)
def test_decoding_is_independent_of_rate_and_channel_count(tmp_path, rate, channels):
    clip = write_wav(
        tmp_path / "é 1:a.wav", np.tile(generate_tone(200, 2.5, rate)[:, None], channels), rate
    )
    blocks = list(read_audio_blocks(clip, SAMPLE_RATE, SAMPLE_RATE))
    assert [len(block) for block in blocks] == pytest.approx(
        [SAMPLE_RATE, SAMPLE_RATE, SAMPLE_RATE / 2], abs=2
    )
    np.testing.assert_allclose(blocks[1], generate_tone(200), atol=0.01)


def test_changed_clip_invalidates_cache(tmp_path):
    pitches = []
    for hertz in (120, 240):
        features = extract_acoustic_features(
            [write_wav(tmp_path / "a.wav", generate_tone(hertz))], AudioSettings()
        )
        pitches.append(features.vectors[0, features.metadata["names"].index("pitch_hz_mean")])
    assert pitches == pytest.approx([120, 240], rel=0.01)


def test_error_lists_all_invalid_clips(tmp_path):
    (tmp_path / "broken.mp4").write_bytes(b"not a clip")
    clips = [
        write_clip(tmp_path / "mute.mp4", generate_frames([90, 90, 200], 3)),
        write_wav(tmp_path / "fine.wav", generate_tone(200)),
        tmp_path / "broken.mp4",
        tmp_path / "absent.mp4",
        write_wav(tmp_path / "empty.wav", generate_tone(200, 0)),
    ]
    with pytest.raises(AskanceError) as error:
        extract_acoustic_features(clips, AudioSettings())
    for message in [
        "4 of 5",
        "mute.mp4 has no audio stream",
        "broken.mp4 cannot be decoded",
        "absent.mp4 is missing",
        "empty.wav has an empty audio stream",
    ]:
        assert message in str(error.value)
