"""Log-loss, AUROC, their intervals, and the verdict that rests on them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, softmax
from sklearn.metrics import log_loss, roc_auc_score

from askance.core.config.evaluation import CompareSettings
from askance.core.system import get_references
from askance.evaluation.bootstrap import Estimate
from askance.evaluation.classification import (
    build_full_scorer,
    estimate_breakdowns,
    estimate_scores,
)
from askance.evaluation.comparison import compare_systems, group_comparable_runs
from askance.evaluation.verdict import GazeComparison
from askance.report.headlines import build_headlines
from askance.report.tables import build_score_tables
from benchmarks.verdict import SCENARIOS, load_material, simulate_study
from tests.helpers import TINY_BERT, mark_slow

SETTINGS = CompareSettings(resamples=1000)
GAZE, REFERENCE, CONTROL = "fusion:text+gaze", "fusion:text", "fusion:text+gaze@shuffled_gaze"
PROBES = ("probe:text", "probe:text+gaze", "probe:text+gaze@shuffled_gaze")


def build_predictions(margins, system="probe", **columns):
    """Return binary predictions whose logit for the gold class is `margins`."""
    gold = columns.pop("gold", np.arange(len(margins)) % 2)
    positive = expit(margins * (2 * gold - 1))
    defaults = {"corpus": "c", "label": "l", "system": system, "seed": 0, "fold": 0, "reader": "r"}
    return pd.DataFrame(defaults | {"item": np.arange(len(margins))} | columns).assign(
        gold=gold.astype(str),
        predicted=(positive > 0.5).astype(int).astype(str),
        classes=[["0", "1"]] * len(gold),
        probabilities=list(np.stack([1 - positive, positive], axis=1)),
    )


def compare_runs(*runs):
    return compare_systems(group_comparable_runs(pd.concat(runs)), None, None, SETTINGS)


def compare_probes(reference, with_gaze, label="l"):
    margins = (reference, with_gaze, reference)
    return [build_predictions(*pair, label=label) for pair in zip(margins, PROBES, strict=True)]


def compute_width(predictions, metric="log_loss"):
    return np.ptp(estimate_scores(predictions, SETTINGS)[metric].get_interval(0.95))


@pytest.mark.parametrize("class_count", [2, 3, 5])
def test_log_loss_and_auroc_match_scikit_learn(class_count):
    rng, classes = np.random.default_rng(class_count), list("abcde"[:class_count])
    gold = rng.integers(class_count, size=400)
    # Rounding gives ties.
    probabilities = softmax(
        (np.eye(class_count)[gold] + rng.normal(size=(400, class_count))).round(), 1
    )
    rows = pd.DataFrame({"item": rng.integers(50, size=400), "seed": np.arange(400) % 2}).assign(
        gold=np.array(classes)[gold],
        predicted="a",
        classes=[classes] * 400,
        probabilities=list(probabilities),
    )
    actual = build_full_scorer(rows).score_seeds()
    for seed in (0, 1):
        targets, scores = gold[seed::2], probabilities[seed::2]
        assert actual["log_loss"][seed] == pytest.approx(log_loss(targets, scores) / np.log(2))
        expected = roc_auc_score(np.eye(class_count)[targets], scores)
        assert actual["auroc"][seed] == pytest.approx(
            100 * expected, abs=0.2 * (class_count == 2) + 1e-9
        )


def test_resampled_auroc_approximates_exact_weighted_auroc():
    rng = np.random.default_rng(0)
    rows = build_predictions(rng.normal(0.5, 1, 300))
    weights = rng.multinomial(300, np.full(300, 1 / 300), 30).astype(float)
    scores = np.stack(rows["probabilities"])[:, 1]
    expected = [100 * roc_auc_score(rows["gold"], scores, sample_weight=row) for row in weights]
    actual = build_full_scorer(rows).compute_scores(weights)["auroc"][:, 0]
    assert actual == pytest.approx(expected, abs=0.2 * np.std(expected))


def test_copies_of_items_do_not_narrow_interval():
    margins = np.random.default_rng(0).normal(1, 1, 100)
    copies = build_predictions(np.tile(margins, 4), cluster=np.arange(400) % 100)
    assert compute_width(copies) == pytest.approx(compute_width(build_predictions(margins)))


def test_interval_for_new_readers_is_students_over_readers():
    readers = np.arange(3000) // 1000
    rows = build_predictions(
        np.array([1.0, 1.2, 1.6])[readers], reader=readers, item=np.arange(3000) % 1000
    )
    losses = -np.log2(expit([1.0, 1.2, 1.6]))
    expected = np.ptp(stats.ttest_1samp(losses, 0).confidence_interval())
    assert compute_width(rows.assign(scope="new readers")) == pytest.approx(expected, rel=0.2)
    assert compute_width(rows.assign(scope="these readers")) < expected / 10


@pytest.mark.parametrize("seed_count", [2, 3, 5])
def test_interval_over_seeds_is_students(seed_count):
    margins = np.linspace(0.3, 0.34, seed_count)
    rows = pd.concat(build_predictions(np.full(4000, m), seed=n) for n, m in enumerate(margins))
    expected = np.ptp(stats.ttest_1samp(-np.log2(expit(margins)), 0).confidence_interval())
    assert compute_width(rows) == pytest.approx(expected, rel=0.2)


def test_log_loss_detects_gain_that_changes_no_prediction():
    margins = np.random.default_rng(0).normal(1, 1, 500)
    tables = compare_runs(*compare_probes(margins, np.where(margins > 0, 1.3, 0.7) * margins))
    differences = tables["differences"].query("against == 'probe:text'").set_index("metric")
    [verdict] = tables["verdicts"].to_dict("records")
    assert differences.loc["macro_f1", "value"] == 0
    assert (verdict["verdict"], verdict["scope"]) == ("helps", "these readers")
    assert verdict["gain_low"] == pytest.approx(-differences.loc["log_loss", "high"])


@pytest.mark.parametrize(("item_count", "expected"), [(72, "no evidence"), (700, "negligible")])
def test_identical_predictions_are_negligible_only_in_large_study(item_count, expected):
    margins = np.random.default_rng(0).normal(1, 1, item_count)
    tables = compare_runs(*compare_probes(margins, margins))
    assert tables["verdicts"]["verdict"].tolist() == [expected]
    assert tables["verdicts"]["gain_high"].item() == pytest.approx(3 / item_count, rel=0.01)
    assert (tables["differences"]["detectable"] >= 1e-4).all()


def test_consistent_gain_on_few_items_helps():
    margins = np.random.default_rng(0).normal(0, 0.3, 24)
    [verdict] = compare_runs(*compare_probes(margins, margins + 0.1))["verdicts"].to_dict("records")
    assert verdict["gain_bits"] < 3 / 24
    assert verdict["verdict"] == "helps"


@pytest.mark.parametrize(("margin", "expected"), [(1, False), (5, True)])
def test_headline_says_when_text_leaves_nothing_to_gain(margin, expected):
    margins = np.random.default_rng(0).normal(margin, 1, 200)
    [headline] = build_headlines(
        build_score_tables(compare_runs(*compare_probes(margins, margins)))
    )
    assert ("nothing to gain" in " ".join(headline.list_details())) == expected


def test_headline_is_corrected_for_other_comparisons():
    reference, noise = np.random.default_rng(0).normal(size=(2, 400))
    losses = np.logaddexp(0, -reference) - 0.05 * ((noise - noise.mean()) / noise.std() + 2.3 / 20)
    with_gaze = -np.log(np.expm1(losses.clip(1e-3)))
    runs = compare_probes(reference, with_gaze)
    others = [run for label in "abcdefghi" for run in compare_probes(reference, reference, label)]
    alone, among_ten = (
        build_headlines(build_score_tables(compare_runs(*runs, *rest)))[0] for rest in ([], others)
    )
    assert alone.sentence.endswith("it helps.")
    assert among_ten.sentence.endswith("no evidence that it helps.")
    details = " ".join(among_ten.list_details())
    assert "the study's 10 comparisons" in details
    assert "as in the tables, it is: helps" in details


def test_scores_by_reader_and_regime_match_scikit_learn():
    rng, index = np.random.default_rng(0), np.arange(600)
    readers, folds = index % 20, index // 300
    regimes = np.where(index // 20 % 3, "seen", "unseen")
    rows = build_predictions(
        rng.normal(0.1, 1, 600),
        gold=readers % 2,
        reader=readers,
        item=index // 20,
        fold=folds,
        regime=regimes,
        scope="new readers",
    )
    actual = {name: score.value for name, score in estimate_breakdowns(rows, SETTINGS).items()}
    rows["score"] = np.stack(rows["probabilities"])[:, 1]

    def compute_auroc(part):
        return 100 * roc_auc_score(part["gold"], part["score"])

    for name, part in {"": rows, ":unseen": rows[regimes == "unseen"]}.items():
        assert actual[f"fold_mean_auroc{name}"] == pytest.approx(
            part.groupby("fold").apply(compute_auroc).mean()
        )
    by_reader = rows.groupby(["reader", "gold"], as_index=False)["score"].mean()
    assert actual["auroc:by_reader"] == pytest.approx(compute_auroc(by_reader))


@pytest.mark.parametrize(
    ("system", "intervals", "seeds", "expected"),
    [
        (GAZE, {REFERENCE: (2, 3), CONTROL: (1, 3)}, 2, ("helps", CONTROL)),
        (GAZE, {REFERENCE: (1, 3), CONTROL: (1, 3)}, 1, ("unconfirmed", REFERENCE)),
        (GAZE, {REFERENCE: (1, 3)}, 3, ("unconfirmed", CONTROL)),
        (GAZE, {REFERENCE: (1, 3), CONTROL: (-1, 3)}, 3, ("no evidence", CONTROL)),
        (GAZE, {REFERENCE: (0, 3), CONTROL: (1, 3)}, 3, ("no evidence", REFERENCE)),
        (GAZE, {REFERENCE: (-3, 0.4), CONTROL: (1, 3)}, 3, ("negligible", REFERENCE)),
        (GAZE, {REFERENCE: (-3, 0.4), CONTROL: (1, 3)}, 1, ("no evidence", REFERENCE)),
        (GAZE, {REFERENCE: (-3, -1), CONTROL: (1, 3)}, 3, ("worse", REFERENCE)),
        (GAZE, {CONTROL: (1, 3)}, 3, ("not compared", REFERENCE)),
        (
            "fusion:gaze",
            {"length": (1, 3), "fusion:gaze@shuffled_gaze": (2, 3)},
            2,
            ("informative", "length"),
        ),
        (
            "probe:gaze",
            {"probe": (1, 3), "probe:gaze@shuffled_gaze": (2, 3)},
            1,
            ("informative", "probe"),
        ),
        (
            "plm_as",
            {"text_only": (1, 3), "plm_as:random_words": (1, 3)},
            3,
            ("unconfirmed", "plm_as:shuffled_order"),
        ),
    ],
)
def test_verdict_names_deciding_comparison(system, intervals, seeds, expected):
    gains = {
        name: Estimate(np.full(seeds, np.mean(ends)), np.repeat(ends, 50))
        for name, ends in intervals.items()
    }
    comparison = GazeComparison(system, get_references(system), gains, {}, "these readers")
    assert comparison.decide_verdict(0.95, margin_bits=0.5) == expected


@pytest.fixture(scope="module")
def material(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("ASKANCE_CACHE", str(tmp_path_factory.mktemp("cache")))
        return load_material(None, TINY_BERT)


@pytest.mark.parametrize(
    ("name", "count"),
    [
        *(("longer_fixations", 2), ("length", 2), ("two_seeds", 40)),
        *(
            mark_slow(name, 3)
            for name in ("no_effect", "few_items", "copies", "reader_label", "varying_effects")
        ),
    ],
)
def test_simulated_studies_meet_target(material, name, count):
    """`python -m benchmarks verdict` runs 200 of each."""
    scenario = SCENARIOS[name]
    rate = np.mean([simulate_study(material, name, n) == scenario.outcome for n in range(count)])
    assert scenario.limits[0] <= rate <= scenario.limits[1]
