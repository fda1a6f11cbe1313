"""Each modality's gain over text, and its verdict, on predictions of known accuracy."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from askance.core.config.evaluation import CompareSettings
from askance.core.config.experiments import ExportSettings
from askance.core.system import SystemSpec
from askance.evaluation.comparison import group_comparable_runs
from askance.evaluation.modalities import compare_modalities
from askance.report.tables import build_modality_tables

ITEM_COUNT = 600
GOLD = np.arange(ITEM_COUNT) % 2
GROUPS = np.where(np.arange(ITEM_COUNT) < 300, "first", "second").astype(object)
GROUPS[[1, 3, 5, 6]] = "small"
IDS = [f"item {index:03}" for index in range(ITEM_COUNT)]
AUDIO, FORMAT = "best:text+audio", "best:text+recording_format"
NESTED = "best:text+audio+recording_format"


def predict_classes(accuracy):
    return np.where(np.random.default_rng(0).random(ITEM_COUNT) < accuracy, GOLD, 1 - GOLD)


def compare_accuracies(accuracies, seeds=(1, 2), single_format_corpora=()):
    columns = {"corpus": "toy", "label": "sarcasm", "item": IDS, "reader": "", "fold": 0}
    predictions = pd.concat(
        pd.DataFrame(columns).assign(
            gold=GOLD, system=system, seed=seed, predicted=predict_classes(accuracy)
        )
        for system, accuracy in accuracies.items()
        for seed in seeds
    )
    items = pd.DataFrame({"corpus": "toy", "id": IDS, "group": GROUPS})
    tasks = group_comparable_runs(predictions.reset_index(drop=True))
    return compare_modalities(tasks, items, single_format_corpora, CompareSettings(resamples=200))


@pytest.mark.parametrize(
    ("accuracies", "options", "expected"),
    [
        ({AUDIO: 0.7}, {}, "no evidence"),
        ({AUDIO: 0.6}, {}, "worse"),
        ({AUDIO: 0.8}, {}, "gain, format not ruled out"),
        ({AUDIO: 0.8}, {"seeds": [1]}, "unconfirmed"),
        ({AUDIO: 0.8, FORMAT: 0.7}, {}, "gain beyond format"),
        (
            {AUDIO: 0.8, FORMAT: 0.7},
            {"single_format_corpora": ["toy"]},
            "gain, format not ruled out",
        ),
        ({AUDIO: 0.8, FORMAT: 0.8}, {}, "gain, format may explain it"),
        ({AUDIO: 0.8, FORMAT: 0.8, NESTED: 0.8}, {}, "gain, format may explain it"),
        ({AUDIO: 0.8, FORMAT: 0.8, NESTED: 0.9}, {}, "gain beyond format"),
    ],
)
def test_verdict_follows_both_gains(accuracies, options, expected):
    gains = compare_accuracies({"best": 0.7} | accuracies, **options)
    assert gains.dropna(subset="verdict")[["system", "verdict"]].to_numpy().tolist() == [
        [AUDIO, expected]
    ]


def test_gain_on_unseen_groups_never_rules_out_format():
    accuracies = {"best": 0.7, AUDIO: 0.8, FORMAT: 0.7}
    gains = compare_accuracies(
        {f"{name}@unseen_group": value for name, value in accuracies.items()}
    )
    assert gains["verdict"].dropna().tolist() == ["gain, format not ruled out"]


def test_gains_match_scikit_learn_overall_and_by_group():
    with_audio = np.where(GROUPS == "first", 0.9, 0.7)
    gains = compare_accuracies({"fusion:text": 0.7, "fusion:text+audio": with_audio})
    gains = gains.set_index("group")
    for group in ("", "first", "second"):
        mask = (group == GROUPS) | (group == "")
        first, second = (
            100 * f1_score(GOLD[mask], predict_classes(accuracy)[mask], average="macro")
            for accuracy in (with_audio, 0.7)
        )
        assert gains.loc[group, "value"] == pytest.approx(first - second)
        assert gains.loc[group, "items"] == mask.sum()
    assert gains.loc["first", "low"] > 0
    assert gains.loc["second", ["low", "high"]].tolist() == pytest.approx([0, 1], rel=0.01)
    assert np.isnan(gains.loc["small", "value"])


def test_systems_are_paired_only_within_model_and_protocol():
    systems = [
        *("best", AUDIO, FORMAT, NESTED, f"{AUDIO}@shuffled_gaze", "best:text+video@no_gaze"),
        *("best@unseen_group", f"{AUDIO}@unseen_group", "fusion:text", "fusion:audio"),
        *("fusion:text+audio@paper_audio", "fusion:text+audio+predicted_gaze"),
    ]
    gains = compare_accuracies(dict.fromkeys(systems, 0.7))
    assert set(zip(gains["system"], gains["against"], strict=True)) == {
        (AUDIO, "best"),
        (AUDIO, FORMAT),
        (NESTED, FORMAT),
        (FORMAT, "best"),
        (f"{AUDIO}@unseen_group", "best@unseen_group"),
        ("fusion:text+audio@paper_audio", "fusion:text"),
    }
    folds, unseen = build_modality_tables(gains)
    assert (folds.title, unseen.title) == ("toy, sarcasm", "toy, sarcasm @unseen_group")
    zero = "+0.0 [+0.0, +0.5]"
    assert folds.format_overall()[1][0] == [AUDIO, zero, zero, zero, "no evidence"]
    assert unseen.format_overall() == (
        ["System", "Over text", "Verdict"],
        [[AUDIO, zero, "no evidence"]],
    )
    assert folds.get_group_sizes(scored=False) == {"small": 4}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("best:text", "must start with one of best, "),
        ("best:audio", "must start with one of best, "),
        ("best:text+video+audio", "must start with one of best, "),
        ("best:text+audio+audio", "must start with one of best, "),
        ("best:text+gaze", "must start with one of best, "),
        ("best:text+audio@from_other", "a transfer reads no clips"),
        ("best:text+audio@paper_audio", "@paper_audio, which is for fusion"),
        ("fusion:text@paper_audio", "has no audio, so cannot take @paper_audio"),
        ("fusion:text+recording_format", "in that order"),
        (FORMAT, "only a control"),
        ("fusion:audio@paper_audio", "remove @paper_audio"),
    ],
)
def test_invalid_system_or_export_is_rejected(name, message):
    with pytest.raises(ValueError, match=message):
        ExportSettings(corpus="toy", label="sarcasm", system=name)


def test_system_name_round_trips_with_every_suffix():
    name = "fusion:audio+predicted_gaze@paper_audio@no_context@d3@split@shuffled_gaze"
    assert str(SystemSpec.parse(name)) == name
