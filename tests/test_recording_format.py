"""The recording format as columns, as a baseline and in the audit."""

import json

import numpy as np
import pandas as pd
import pytest
import soundfile

from askance.data.corpora.corpus import Corpus
from askance.data.corpora.prepare import read_recording_formats
from askance.data.recording_format import FIELDS, count_formats, encode_formats
from scripts.synthetic_media import generate_frames, synthesize_voice, write_clip
from tests.helpers import corrupt_items, run_command
from tests.systems import CORPUS, IDS, IN_FIRST_FOLD, SARCASTIC, compute_f1_by_system, run_systems


def add_formats(corpus, **fields):
    values = dict(zip(FIELDS, (640, 480, 25, 44_100, 3), strict=True)) | fields
    columns = {f"utterance_clip:{field}": value for field, value in values.items()}
    return Corpus(corpus.items.assign(utterance_clip="a.mp4", **columns), corpus.fixations)


def test_header_fields_are_read_or_null(tmp_path):
    video = write_clip(
        tmp_path / "a.mp4", generate_frames([90, 90, 200], 20, (96, 64)), synthesize_voice(150, 2)
    )
    soundfile.write(tmp_path / "b.wav", synthesize_voice(150, 0.5, 8000), 8000)
    (tmp_path / "c.mp4").write_bytes(b"not a clip")
    clips = [str(video), str(tmp_path / "b.wav"), str(tmp_path / "c.mp4"), None]
    formats = read_recording_formats(pd.DataFrame({"utterance_clip": clips, "context_clip": None}))
    assert list(formats) == [f"utterance_clip:{field}" for field in FIELDS]
    expected = [[96, 64, 10, 16_000, 2], [*[np.nan] * 3, 8000, 0.5], *[[np.nan] * 5] * 2]
    np.testing.assert_allclose(formats, expected, atol=0.1)
    assert count_formats(formats) == 2
    assert np.isfinite(encode_formats(formats, np.ones(4, bool))).all()


@pytest.mark.parametrize(
    ("field", "values"),
    [
        ("width", (1280, 640)),
        ("frame_rate", (23.98, 25)),
        ("sample_rate", (48_000, 44_100)),
        ("duration_s", (8, 2)),
    ],
)
def test_baseline_and_stack_detect_leak_in_each_field(fp32, field, values):
    corpus = add_formats(CORPUS, **{field: np.where(SARCASTIC, *values)})
    systems = ("best@no_gaze", "best:text+recording_format@no_gaze")
    scores = compute_f1_by_system(run_systems(fp32, *systems, corpus=corpus).predictions)
    assert scores["recording_format"] == scores[systems[1]] == 100
    assert scores[systems[0]] < 65


def test_baseline_is_at_chance_on_random_formats_and_absent_without_clips(fp32):
    rng = np.random.default_rng(0)
    widths, durations = rng.integers(100, 140, len(IDS)), rng.uniform(1, 9, len(IDS))
    corpus = add_formats(CORPUS, width=widths, duration_s=durations)
    scores = compute_f1_by_system(run_systems(fp32, "best@no_gaze", corpus=corpus).predictions)
    assert scores["recording_format"] < 62
    assert "recording_format" not in compute_f1_by_system(
        run_systems(fp32, "best@no_gaze").predictions
    )


def test_held_out_labels_do_not_change_format_predictions(fp32):
    corpus = add_formats(CORPUS, width=np.random.default_rng(0).integers(3, size=len(IDS)))
    probabilities = []
    for version in (corpus, corrupt_items(corpus, IDS[IN_FIRST_FOLD])):
        rows = run_systems(fp32, "best:text+recording_format@no_gaze", corpus=version).predictions
        rows = rows[(rows["fold"] == 0) & rows["system"].str.contains("recording_format")]
        probabilities.append(np.stack(rows["probabilities"]))
    np.testing.assert_array_equal(*probabilities)


def test_held_out_items_do_not_change_categories_or_imputed_duration():
    durations = np.where(IN_FIRST_FOLD, 50, 2.0)
    durations[np.flatnonzero(~IN_FIRST_FOLD)[0]] = np.nan
    items = add_formats(CORPUS, width=np.where(IN_FIRST_FOLD, 1, 2), duration_s=durations).items
    training_rows = encode_formats(items, ~IN_FIRST_FOLD)[~IN_FIRST_FOLD]
    np.testing.assert_allclose(np.unique(training_rows, axis=0), [[1, 1, 1, 1, np.log(2)]])


@pytest.mark.parametrize("leaks", [True, False])
def test_audit_command_lists_sample_rate_only_if_it_leaks(tmp_path, leaks):
    indices = np.arange(60)
    items = pd.DataFrame({"id": indices, "text": [f"text {index}" for index in indices]})
    items.assign(label=indices % 2).to_csv(tmp_path / "items.csv", index=False)
    (tmp_path / "clips").mkdir()
    for index in indices[2:]:
        sample_rate = (8000, 16_000)[(index if leaks else index // 2) % 2]
        soundfile.write(tmp_path / f"clips/{index}.wav", np.zeros(sample_rate // 10), sample_rate)
    line = ["askance", "audit", "items.csv", "--label", "label", "--clips", "clips", "--json"]
    reported_leaks = json.loads(run_command(*line, cwd=tmp_path).stdout)["leaks"]
    expected = {"the utterance clip's sample_rate", "the utterance clip's recording_format"}
    assert {leak["column"] for leak in reported_leaks} == (expected if leaks else set())
    assert all("000 Hz" in leak["example"] for leak in reported_leaks)
