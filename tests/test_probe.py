"""The probe, its solver, its suffixes, and the calibration of other systems."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from askance.core.config.experiments import Experiment
from askance.core.errors import AskanceError
from askance.core.system import SystemSpec
from askance.core.tables import assign_responses
from askance.data.corpora.corpus import Corpus
from askance.evaluation.classification import build_full_scorer
from askance.evaluation.comparison import compare_systems, group_comparable_runs
from askance.evaluation.gain_curves import compute_gain_curves
from askance.models.logistic import fit_logistic, select_penalties
from tests.helpers import TINY_BERT, assign_three_folds, build_feature_table, corrupt_items
from tests.systems import (
    CORPUS,
    IDS,
    IN_FIRST_FOLD,
    NOISE,
    PARAMS,
    SARCASTIC,
    build_pipeline,
    build_store,
    predict_systems,
    run_systems,
)


def compare_predictions(predictions):
    return compare_systems(group_comparable_runs(predictions), None, None, PARAMS.compare)


@pytest.mark.parametrize("class_count", [2, 4])
@pytest.mark.parametrize("signal", [0.5, 20])
def test_solver_matches_scikit_learn(class_count, signal):
    rng = np.random.default_rng(0)
    targets, masks = rng.integers(class_count, size=200), rng.random((2, 200)) < 0.8
    inputs = rng.normal(size=(200, 6)) + signal * np.eye(6)[targets]
    penalties = np.array([0.1, 0.1, 1, 1, 100, 100])
    actual = fit_logistic(inputs, targets, masks, penalties, np.zeros((2, 6, class_count)))
    scaled = inputs / np.sqrt(penalties)
    for coefficients, mask in zip(actual, masks, strict=True):
        # With two classes, scikit-learn penalises the difference of their coefficients.
        model = LogisticRegression(
            alpha=0.5 if class_count == 2 else 1, fit_intercept=False, tol=1e-9, max_iter=999
        )
        expected = model.fit(scaled[mask], targets[mask]).predict_proba(scaled)
        assert softmax(inputs @ coefficients, axis=1) == pytest.approx(expected, abs=1e-3)


def test_search_penalises_noise_more_than_signal():
    rng = np.random.default_rng(0)
    targets, noise = rng.integers(2, size=300), rng.normal(size=(300, 20))
    is_test = np.arange(300) % 5 == np.arange(5)[:, None]
    candidates = [np.full(20, value) for value in np.logspace(5, 0, 6)]
    on_noise, on_signal = (
        select_penalties(inputs, targets, 2, (~is_test, is_test), candidates)[0][0]
        for inputs in (noise, noise + targets[:, None] - 0.5)
    )
    assert on_noise >= 100 * on_signal


def test_probe_adds_references_and_finds_planted_effect(fp32):
    rows = predict_systems(fp32, "probe:text+gaze", "probe:gaze@reader_mean")
    verdicts = compare_predictions(rows)["verdicts"]
    assert verdicts[["verdict", "reference"]].to_numpy().tolist() == [
        ["helps", "probe:text"],
        ["informative", "probe@reader_mean"],
    ]
    assert verdicts["gain_bits"].is_monotonic_increasing
    by_item = rows[rows["system"] == "probe:gaze@reader_mean"]
    assert sorted(by_item["item"]) == sorted(IDS)
    assert by_item["reader"].isna().all()


def test_gaze_adds_nothing_to_text_that_gives_label(fp32):
    rows = predict_systems(fp32, "probe:text+gaze", vectors=NOISE + 3 * SARCASTIC[:, None])
    [verdict] = compare_predictions(rows)["verdicts"].to_dict("records")
    assert (verdict["verdict"], verdict["at_ceiling"]) == ("no evidence", True)


def test_text_score_is_cross_fitted(fp32):
    """A ridge on 500 random columns fits its training items exactly."""
    vectors = np.random.default_rng(0).normal(size=(len(IDS), 500))
    rows = predict_systems(fp32, "probe:text", vectors=vectors)
    assert build_full_scorer(rows).summarize_scores()["log_loss"] < 1.06


@pytest.mark.parametrize("seed", range(3))
def test_uninformative_text_does_not_make_small_study_overconfident(fp32, seed):
    rng = np.random.default_rng(seed)
    items = CORPUS.items.drop_duplicates("text").sample(20, random_state=rng, ignore_index=True)
    items = items.filter(regex="^(?!label:)").assign(**{"label:sarcasm": [*"ab"] * 10})
    corpus = Corpus(items, CORPUS.fixations[CORPUS.fixations["item"].isin(items["id"])])
    store = build_store(corpus, rng.normal(size=(len(IDS), 100)), assign_three_folds(corpus))
    rows = predict_systems(fp32, "probe:text", store=store)
    assert build_full_scorer(rows).summarize_scores()["log_loss"] < 1.25


def test_uninformative_context_does_not_weaken_text_score(fp32):
    context = np.random.default_rng(0).normal(size=(len(IDS), 500))
    utterances = build_feature_table(IDS, NOISE + 0.5 * SARCASTIC[:, None])
    store = build_store(
        text=pd.concat([utterances, build_feature_table(IDS, context, ["context"])])
    )
    rows = predict_systems(fp32, "probe:text", "probe:text@no_context", store=store)
    first, second = (
        build_full_scorer(part).summarize_scores()["log_loss"] for _, part in rows.groupby("system")
    )
    assert first == pytest.approx(second, abs=0.05)
    assert first < 0.85


def test_identifying_reader_is_no_gain(fp32):
    rng, trials = np.random.default_rng(0), CORPUS.trials
    rates = np.where(trials["reader"].isin(["r1", "r2"]), 0.9, 0.1)
    responses = trials.assign(answer=np.where(rng.random(len(trials)) < rates, "a", "b"))
    corpus = Corpus(assign_responses(CORPUS.items, "y", responses), CORPUS.fixations)
    tables = compare_predictions(predict_systems(fp32, "probe:gaze", corpus=corpus, label="y"))
    assert tables["scores"].query("system == 'probe' and metric == 'auroc'")["value"].item() > 85
    assert tables["verdicts"]["verdict"].item() != "informative"


@pytest.mark.parametrize(
    "system",
    ["probe:text+gaze", "probe:text+gaze@encoder_tfidf@reader_mean", "fusion:text+gaze"],
)
def test_test_labels_change_no_calibrated_probability(fp32, system):
    changed = Corpus(corrupt_items(CORPUS, IDS[IN_FIRST_FOLD]).items, CORPUS.fixations)
    first, second = (
        run_systems(fp32, system, corpus=corpus).predictions for corpus in (CORPUS, changed)
    )
    is_equal = np.equal(*(np.stack(rows["probabilities"]) for rows in (first, second))).all(axis=1)
    assert is_equal[first["fold"] == 0].all()
    assert not is_equal[(first["fold"] != 0) & (first["system"] == system)].any()


def test_calibration_lowers_log_loss_of_overconfident_network(fp32):
    options = {"epochs": 40, "patience": None, "learning_rate": 0.01}
    raw = predict_systems(fp32, "fusion:text", **options)
    calibrated = run_systems(fp32, "fusion:text", **options).predictions[: len(raw)]
    before, after = (build_full_scorer(rows).summarize_scores() for rows in (raw, calibrated))
    assert before["log_loss"] > 1.5 > 1.2 > after["log_loss"]
    assert before["macro_f1"] == after["macro_f1"]


def test_shuffled_measures_keep_their_dependence_on_length(fp32):
    """With 36 items there is one length bin."""
    items = CORPUS.items[:36]
    store = build_store(Corpus(items, CORPUS.fixations[CORPUS.fixations["item"].isin(items["id"])]))
    trials = store.read_table("toy", "trials")[["item", "reader"]]
    lengths = trials["item"].map(items.set_index("id")["words"].map(len))
    noise = np.random.default_rng(0).normal(size=len(trials))
    store = store.add_tables("toy", {"trials": trials.assign(count=lengths, noise=noise)})
    original, shuffled = (
        pipeline.prepare_fit(folds[0].split, 0)[1].samples.row_features["gaze"]
        for pipeline, folds in (
            build_pipeline(fp32, name, store) for name in ("probe:gaze", "probe:gaze@shuffled_gaze")
        )
    )
    correlations = original.corrwith(shuffled)
    assert correlations["count"] > 0.99
    assert correlations["noise"] < 0.4


def test_encoders_are_compared_in_pairs(fp32):
    params = replace(PARAMS, encoders={"tiny": TINY_BERT})
    names = ("probe:text", "probe:text@encoder_tiny", "probe:text@encoder_tfidf")
    rows = predict_systems(fp32, *names, label="sentiment", params=params)
    differences = compare_predictions(rows)["differences"].query("metric == 'log_loss'")
    pairs = [[names[1], names[0]], [names[2], names[0]], [names[2], names[1]]]
    assert differences[["system", "against"]].to_numpy().tolist() == pairs
    assert differences["high"].iloc[0] < 0  # the study's own vectors are noise


def test_gain_grows_with_training_items_and_readers(fp32):
    entry = Experiment(corpus="toy", label="sarcasm", systems=("probe:gaze",))
    curves = compute_gain_curves(PARAMS, entry, build_store(), fp32).set_index(["axis", "count"])
    by_items, by_readers = (curves.loc[axis, "value"] for axis in ("training_items", "readers"))
    assert (by_items.index.tolist(), by_readers.index.tolist()) == ([23, 47, 93], [1, 2, 4, 5])
    assert by_items[23] < by_items[93]
    assert by_readers[1] < by_readers[5]
    verdicts = compare_predictions(predict_systems(fp32, "probe:gaze"))["verdicts"]
    assert by_items[93] == pytest.approx(verdicts["gain_bits"].item())


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("plm_as@reader_mean", "no mean"),
        ("probe:gaze@unseen_reader@reader_mean", "cannot take both"),
        ("probe:gaze@encoder_tfidf", "needs text"),
        ("text_only@encoder_tfidf", "fine-tunes"),
    ],
)
def test_invalid_suffix_is_rejected(name, message):
    with pytest.raises(ValueError, match=message):
        SystemSpec.parse(name)


def test_reader_mean_rejects_responses(fp32):
    responses = CORPUS.trials.assign(answer=np.resize(["a", "b", "b"], len(CORPUS.trials)))
    corpus = Corpus(assign_responses(CORPUS.items, "y", responses), CORPUS.fixations)
    with pytest.raises(AskanceError, match="@reader_mean needs labels"):
        predict_systems(fp32, "probe:gaze@reader_mean", corpus=corpus, label="y")
