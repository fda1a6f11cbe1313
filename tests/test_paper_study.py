"""The paper study with small settings, on generated files in the published layouts."""

import numpy as np
import pandas as pd
import pytest
from ruamel.yaml import YAML

from askance.core.config.loading import read_yaml
from askance.report.published import load_published_figures, normalize_system_name
from scripts.synthetic_media import generate_frames, synthesize_voice, write_clip
from tests import layouts
from tests.helpers import RESNET, TINY_BERT
from tests.project import Project

pytestmark = pytest.mark.slow

MINIMAL_TRAINING = {"seed_offsets": [0], "epochs": 1, "patience": None}
SMALL_SETTINGS = {
    "folds": {"count": 3, "inner_parts": 2},
    "compare": {"resamples": 100},
    "text": {"encoder": TINY_BERT},
    # Katna takes seconds for each clip, and is tested separately.
    "video": {"encoder": RESNET, "selector": "pyav", "max_frames": 1},
    "gaze_predictor": MINIMAL_TRAINING | {"hidden_sizes": [4]},
    "gaze_encoder": MINIMAL_TRAINING | {"encoder": TINY_BERT},
    "classical": MINIMAL_TRAINING | {"embeddings": TINY_BERT},
    "plm_as": MINIMAL_TRAINING | {"encoder": TINY_BERT},
    "fusion": MINIMAL_TRAINING | {"search": {"shared_size": [4, 8], "projection_size": [4]}},
}


def generate_tables(name, classes):
    rng = np.random.default_rng(list(name.encode()))
    items = [
        (str(n + 1), f"{name} text number {n} here", classes[n % len(classes)]) for n in range(30)
    ]
    fixations = [
        (item, f"P{reader}", int(word), 2.0 * rng.integers(60, 200))
        for item, _, _ in items
        for reader in (1, 2)
        for word in rng.integers(5, size=rng.integers(3, 8))
    ]
    return layouts.tables(items, fixations)


def write_raw_files(directory):
    layouts.write_mustardpp_gaze(
        directory / "mustardpp", [f"Oh{' so' * n} good." for n in range(24)], 12
    )
    for number in range(24):
        for name in (f"final_utterance_videos/1_{number}_u", f"final_context_videos/1_{number}_c"):
            frames = generate_frames([80, 5 * number + 60, 160], 4)
            write_clip(
                directory / f"mustardpp/{name}.mp4", frames, synthesize_voice(100 + 5 * number, 0.4)
            )
    layouts.write_etsa2(directory / "etsa2", *generate_tables("second", ["1", "-1", "-1"]))
    layouts.write_etsa1(directory / "etsa1", *generate_tables("first", ["1", "-1", "0"]))
    (directory / "zuco").mkdir()
    layouts.write_zuco(directory / "zuco", *generate_tables("zurich", ["1", "-1", "0"]), "7.3")


def test_study_lists_missing_files_then_scores_every_published_system(tmp_path):
    project = Project.create(tmp_path)
    project.run("askance study paper")
    for line in ("askance missing", "dvc repro"):
        result = project.run(line, check=False)
        assert result.returncode
        assert result.stdout.count("Running stage") <= 1
        for name in ("features_VTAG", "context_videos", "Annotation.csv", "_SR.mat", "osf.io"):
            assert name in result.stderr

    write_raw_files(project.root / "data/raw")
    params = read_yaml(project.root / "params.yaml")
    params["corpora"]["etsa2"].update(folder="data/raw/etsa2", download=False)
    params["experiments"]["plm_as"]["etsa2_unseen_reader"]["repeats"] = 1
    for section, values in SMALL_SETTINGS.items():
        params[section].update(values)
    YAML().dump(params, project.root / "params.yaml")
    project.run("askance missing")
    project.run_stages()

    scores = pd.read_csv(project.root / "results/paper/scores.csv")
    actual, expected = (
        {
            (row.corpus, row.label, normalize_system_name(row.label, row.system))
            for row in table.itertuples()
        }
        for table in (scores, load_published_figures())
    )
    assert expected <= actual
    predictions = pd.read_parquet(project.root / "results/paper/predictions.parquet")
    item_counts = predictions.groupby(["corpus", "system"])["item"].nunique()
    systems = [f"fusion:text@d{subset}@split" for subset in (1, 2, 3)]
    assert item_counts["mustardpp"][systems].tolist() == [5, 3, 2]
    assert item_counts["zuco_sr"][["plm_as@from_etsa1", "plm_as@split"]].tolist() == [20, 3]
    assert "fitted outside our folds" in (project.root / "reports/paper/report.html").read_text()
