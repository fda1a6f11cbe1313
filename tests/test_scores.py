import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import precision_recall_fscore_support

from askance.core.config.evaluation import CompareSettings
from askance.core.errors import AskanceError
from askance.evaluation.classification import estimate_macro_f1
from askance.evaluation.comparison import (
    compare_systems,
    group_comparable_runs,
)
from askance.evaluation.metrics import (
    build_ceiling_scorer,
    build_classification_scorer,
    build_correlation_scorer,
)

SETTINGS = CompareSettings(resamples=1000)
NO_GAZE = [pd.DataFrame(columns=["corpus", "system", "measure"])] * 2
GAZE, REFERENCE, CONTROL = "fusion:text+gaze", "fusion:text", "fusion:text+gaze@shuffled_gaze"


def build_predictions(correct, system="s", seed=0, reader_count=1):
    """Return binary predictions that match gold where `correct` is true, for every reader."""
    gold = np.arange(len(correct)) % 2
    rows = pd.DataFrame(
        {
            "corpus": "c",
            "label": "l",
            "system": system,
            "seed": seed,
            "fold": 0,
            "item": np.arange(len(correct)).astype(str),
            "predicted": np.where(correct, gold, 1 - gold).astype(str),
            "gold": gold.astype(str),
            "classes": [["0", "1"]] * len(gold),
            "probabilities": list(0.2 + 0.6 * np.eye(2)[np.where(correct, gold, 1 - gold)]),
        }
    )
    return pd.concat(rows.assign(reader=str(reader)) for reader in range(reader_count))


def compute_f1_interval(predictions):
    return estimate_macro_f1(predictions, SETTINGS).get_interval(0.95)


def compare_runs(runs):
    return compare_systems(group_comparable_runs(pd.concat(runs)), *NO_GAZE, SETTINGS)


@pytest.mark.parametrize("seed", range(5))
def test_macro_scores_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "item": rng.integers(40, size=300),
            "seed": rng.integers(2, size=300),
            "gold": rng.choice(["-1", "0", "1"], 300),
            "predicted": rng.choice(["-1", "0", "1"][: 2 + seed % 2], 300),
        }
    )
    actual = np.stack(list(build_classification_scorer(rows).score_seeds().values()), axis=1)
    for index, (_, seed_rows) in enumerate(rows.groupby("seed")):
        expected = precision_recall_fscore_support(
            seed_rows["gold"], seed_rows["predicted"], average="macro", zero_division=0
        )
        assert actual[index] == pytest.approx(100 * np.array(expected[:3]))


def test_correlations_match_scipy():
    rng = np.random.default_rng(0)
    gold = rng.integers(10, size=80).astype(float)
    predicted = gold**2 + rng.normal(0, 20, 80)
    rows = pd.DataFrame({"item": range(80), "seed": 0, "gold": gold, "predicted": predicted})
    assert build_correlation_scorer(rows).summarize_scores() == {
        "pearson": round(stats.pearsonr(gold, predicted).statistic, 4),
        "spearman": round(stats.spearmanr(gold, predicted).statistic, 4),
    }


@pytest.mark.parametrize("seed", range(3))
def test_resampled_correlations_match_scipy(seed):
    rng = np.random.default_rng(seed)
    gold, predicted = rng.integers(6, size=(2, 30)).astype(float)
    rows = pd.DataFrame({"item": range(30), "seed": 0, "gold": gold, "predicted": predicted})
    indices = rng.integers(30, size=30)
    scores = build_correlation_scorer(rows).compute_scores(np.bincount(indices, minlength=30)[None])
    for metric, correlate in {"pearson": stats.pearsonr, "spearman": stats.spearmanr}.items():
        assert scores[metric].item() == pytest.approx(
            correlate(gold[indices], predicted[indices])[0]
        )


def test_interval_has_binomial_width_for_any_reader_count():
    correct = np.arange(400) < 320
    low, high = compute_f1_interval(build_predictions(correct))
    assert (high - low) / 2 == pytest.approx(196 * np.sqrt(0.8 * 0.2 / 400), rel=0.1)
    assert compute_f1_interval(build_predictions(correct, reader_count=7)) == pytest.approx(
        (low, high)
    )


def test_interval_covers_variation_over_seeds():
    items = np.arange(2000)
    low, high = compute_f1_interval(
        pd.concat([build_predictions(items < 1200), build_predictions(items < 1800, seed=1)])
    )
    assert low < 62
    assert high > 88


def test_paired_difference_detects_gain_within_overlapping_intervals():
    items = np.arange(300)
    counts = {REFERENCE: 200, GAZE: 212, CONTROL: 200}
    runs = [
        build_predictions(items < count, system, seed)
        for system, count in counts.items()
        for seed in (0, 1)
    ]
    tables = compare_runs(runs)
    f1 = tables["scores"].query("metric == 'macro_f1'").set_index("system")
    assert f1.loc[GAZE, "low"] < f1.loc[REFERENCE, "value"]
    differences = tables["differences"].query("metric == 'macro_f1'")
    assert differences["against"].tolist() == [REFERENCE, CONTROL]
    assert differences["value"].tolist() == pytest.approx([4, 4])
    assert tables["verdicts"][["system", "verdict"]].to_numpy().tolist() == [[GAZE, "helps"]]


def test_control_with_one_seed_leaves_gain_unconfirmed():
    items = np.arange(300)
    runs = [build_predictions(items < 200, REFERENCE, seed) for seed in (0, 1)] + [
        build_predictions(items < 200, CONTROL)
    ]
    runs += [build_predictions(items < 257, GAZE, 0), build_predictions(items < 260, GAZE, 1)]
    tables = compare_runs(runs)
    differences = tables["differences"].query("metric == 'macro_f1'")
    assert differences["value"].tolist() == pytest.approx([19.5, 19], abs=0.01)
    assert differences["seeds"].tolist() == [2, 1]
    assert tables["verdicts"]["verdict"].tolist() == ["unconfirmed"]


def test_protocols_are_compared_separately():
    runs = [
        build_predictions(np.ones(20, bool), REFERENCE),
        build_predictions(np.ones(10, bool), GAZE + "@d2"),
    ]
    verdicts = compare_runs(runs)["verdicts"]
    assert verdicts["verdict"].tolist() == ["not compared"]


def test_predicted_class_absent_from_test_set_counts_as_error():
    rows = build_predictions(np.ones(4, bool)).assign(predicted=["0", "1", "0", "2"])
    assert build_classification_scorer(rows).summarize_scores()["macro_recall"] == 75


def test_minimum_detectable_effect_has_80_percent_power():
    rng, detected = np.random.default_rng(0), []
    reference = np.arange(600) < 400

    def estimate_gain(fixed, broken):
        uniform = rng.random(600)
        correct = np.where(reference, uniform > broken, uniform < fixed)
        first, second = (
            estimate_macro_f1(build_predictions(mask), CompareSettings(resamples=200))
            for mask in (correct, reference)
        )
        return first.subtract(second)

    # A sixth of the predictions change. The balance of fixed and broken ones sets the true gain.
    effect = (
        np.mean([estimate_gain(1 / 4, 1 / 8).get_detectable_effect(0.95) for _ in range(5)]) / 100
    )
    for _ in range(100):
        gain = estimate_gain(1 / 4 + 1.5 * effect, 1 / 8 - 0.75 * effect)
        detected.append(gain.get_interval(0.95)[0] > 0)
    assert np.mean(detected) == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize(("reader_count", "noise"), [(2, 1.0), (7, 2.0)])
def test_noise_ceiling_matches_score_of_true_values(reader_count, noise):
    rng = np.random.default_rng(0)
    true = rng.normal(size=4000)
    observed = pd.DataFrame(rng.normal(true, noise, (reader_count, len(true))))
    rows = pd.DataFrame(
        {"item": observed.columns, "gold": observed.mean(), "gold_variance": observed.sem() ** 2}
    )
    expected = stats.pearsonr(true, observed.mean()).statistic
    assert build_ceiling_scorer(rows).summarize_scores()["pearson"] == pytest.approx(
        expected, abs=0.02
    )


def test_comparison_rejects_systems_with_different_rows():
    runs = [
        build_predictions(np.ones(20, bool), REFERENCE),
        build_predictions(np.ones(20, bool), GAZE, reader_count=2),
    ]
    with pytest.raises(AskanceError, match="different rows"):
        compare_runs(runs)
