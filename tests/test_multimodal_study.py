"""The multimodal study with small settings, on generated clips with planted effects."""

import json

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from askance.core.config.loading import read_yaml
from scripts.synthetic_media import generate_frames, synthesize_voice, write_clip
from tests.helpers import ROOT, TINY_BERT, WHISPER
from tests.project import Project

pytestmark = pytest.mark.slow

ITEM_COUNT = 64
MINIMAL_TRAINING = {"seed_offsets": [0, 1], "epochs": 1, "patience": None}
SMALL_SETTINGS = {
    "folds": {"count": 3, "inner_parts": 2},
    "compare": {"resamples": 200},
    "text": {"encoder": TINY_BERT},
    "video": {"max_frames": 1},
    "gaze_predictor": {"model": "ridge", "seed_offsets": [0]},
    "fusion": MINIMAL_TRAINING | {"shared_size": 4, "projection_size": 4},
    "best": {"seed_offsets": [0, 1], "encoders": [], "judges": [], "speech_encoders": [WHISPER]},
}


def write_corpus(directory, *, format_leaks):
    """Write items whose label determines the pitch and, if `format_leaks`, the frame width."""
    rng, indices = np.random.default_rng(0), np.arange(ITEM_COUNT)
    for index in indices:
        is_sarcastic = index % 2
        width = 64 + 16 * (is_sarcastic if format_leaks else index // 2 % 2)
        frames = generate_frames(rng.integers(60, 200, 3).tolist(), 4, (width, 48))
        speech = synthesize_voice(rng.uniform(100, 130) + 120 * is_sarcastic, 0.4)
        write_clip(directory / f"clips/{index}.mp4", frames, speech)
    texts = ["".join(rng.choice(list("aeiknst "), 12)) + "." for _ in indices]
    groups = np.where(indices < ITEM_COUNT // 2, "<b>first", "second")
    labels = np.where(indices % 2, "sarcastic", "not_sarcastic")
    items = pd.DataFrame({"id": indices, "text": texts, "group": groups, "sarcasm": labels})
    items.to_csv(directory / "items.csv", index=False)


def test_study_separates_real_gain_from_format_leak_and_exports_models(tmp_path):
    project = Project.create(tmp_path)
    project.run("askance study multimodal")
    params = read_yaml(project.root / "params.yaml")
    for name, format_leaks in (("mustardpp", False), ("mustard", True)):
        write_corpus(project.root / "data/raw" / name, format_leaks=format_leaks)
        params["corpora"][name].update(
            format="tables", folder=f"data/raw/{name}", download_clips=False, clips=["clips"]
        )
    params["corpora"]["etsa2"].update(format="tables", folder=str(ROOT / "data/sample/read"))
    params["experiments"]["predictors"] = {}
    params["experiments"]["best"]["mustardpp_sarcasm"]["systems"] += ["best:text+recording_format"]
    for section, values in SMALL_SETTINGS.items():
        params[section].update(values)
    YAML().dump(params, project.root / "params.yaml")
    project.run_stages()

    gains = pd.read_csv(project.root / "results/multimodal/modalities.csv")
    verdicts = gains.dropna(subset="verdict").set_index(["corpus", "system"])["verdict"]
    assert verdicts["mustard", "best:text+audio"] == "gain, format may explain it"
    assert verdicts["mustardpp", "best:text+audio"] == "gain beyond format"
    assert verdicts["mustardpp", "best:text+audio@unseen_group"] == "gain, format not ruled out"
    page = (project.root / "reports/multimodal/report.html").read_text()
    assert "<b>&lt;b&gt;first</b>, 32 items" in page
    audits = {
        name: json.loads(project.read_metrics()[f"metrics/audit/{name}.json"])["leaks"]["sarcasm"]
        for name in ("mustard", "mustardpp")
    }
    assert audits["mustard"]["the utterance clip's resolution"] == 100
    assert not audits["mustardpp"]

    for pitch_hz, expected in ((115, "not_sarcastic"), (235, "sarcastic")):
        write_clip(
            project.root / "new.mp4",
            generate_frames([90, 90, 200], 4),
            synthesize_voice(pitch_hz, 0.4),
        )
        line = "askance predict models/multimodal/sarcasm Lovely. --clip new.mp4 --json"
        assert json.loads(project.run(line).stdout)[0]["label"] == expected
