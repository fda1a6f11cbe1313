from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

from askance.core.config.models import GazeEncoderSettings
from askance.data.gaze_corpus import GazeCorpus
from askance.evaluation.gaze_prediction import predict_held_out_gaze
from askance.evaluation.metrics import build_correlation_scorer
from askance.models.gaze_regression import GazeRegressor
from askance.models.nn.layers import add_adapters
from askance.models.tokenized_corpus import TokenizedCorpus
from askance.models.tuned_regressor import TunedRegressor
from tests.helpers import TINY_BERT, corrupt_items
from tests.systems import (
    CORPUS,
    FOLDS,
    IDS,
    IN_FIRST_FOLD,
    NOISE,
    PARAMS,
    SARCASTIC,
    build_pipeline,
    build_store,
    override_params,
)

MODELS = ["ffnn", "cnn", "svm", "ridge", "roberta", "roberta_adapter"]
ENCODER = GazeEncoderSettings(
    encoder=TINY_BERT, trained_layers=1, epochs=8, learning_rate=0.003, adapter_learning_rate=0.01
)
CORRUPTED = corrupt_items(CORPUS, IDS[IN_FIRST_FOLD])


def build_gaze_corpus(corpus=CORPUS, vectors=NOISE):
    return GazeCorpus.from_store(build_store(corpus, vectors), "toy")


def build_regressor(model, runtime, corpus=CORPUS, **options):
    if not model.startswith("roberta"):
        return GazeRegressor.from_settings(
            replace(PARAMS.gaze_predictor, **options), runtime, model
        )
    tokens = TokenizedCorpus(corpus.items, ENCODER, runtime)
    regressor = TunedRegressor(tokens, ENCODER, runtime, has_adapters=model == "roberta_adapter")
    return GazeRegressor(regressor, over_length=True)


@pytest.mark.parametrize("model", [*MODELS, "length"])
def test_predictions_ignore_held_out_gaze(fp32, model):
    regressor = build_regressor(model, fp32)
    expected, corrupted = (
        regressor.fit_predict(build_gaze_corpus(corpus), ~IN_FIRST_FOLD, 0)
        for corpus in (CORPUS, CORRUPTED)
    )
    assert expected.equals(corrupted)
    assert np.isfinite(expected).all(axis=1).tolist() == IN_FIRST_FOLD.tolist()


def test_predicted_gaze_ignores_test_fold_and_same_item(fp32):
    def predict_folds(corpus):
        params = override_params("gaze_predictor", model="ffnn")
        pipeline, folds = build_pipeline(fp32, "fusion:predicted_gaze", build_store(corpus), params)
        tables = []
        for fold in folds:
            _, training_set, test_samples = pipeline.prepare_fit(fold.split, 42)
            parts = [
                samples.item_features["predicted_gaze"].set_index(samples.items["id"])
                for samples in (training_set.samples, test_samples)
            ]
            tables.append(pd.concat(parts).loc[IDS])
        return np.stack(tables)

    expected, corrupted = predict_folds(CORPUS), predict_folds(CORRUPTED)
    assert np.isfinite(expected).all()
    assert np.array_equal(expected[0], corrupted[0])
    assert np.array_equal(expected[:, IN_FIRST_FOLD], corrupted[:, IN_FIRST_FOLD])
    assert not np.array_equal(expected[1], corrupted[1])


def test_cross_fit_matches_fit_on_other_folds(fp32):
    regressor, corpus = build_regressor("ffnn", fp32), build_gaze_corpus()
    expected = regressor.fit_predict(corpus, ~IN_FIRST_FOLD, 0)
    assert regressor.cross_fit(corpus, IDS, 0)[IN_FIRST_FOLD].equals(expected[IN_FIRST_FOLD])


def test_transfer_excludes_texts_in_both_corpora(fp32):
    regressor, corpus = build_regressor("ffnn", fp32), build_gaze_corpus()
    target = GazeCorpus(corpus.items[IN_FIRST_FOLD], NOISE[IN_FIRST_FOLD], corpus.trials[:0])
    expected = regressor.transfer_gaze(corpus, target, 0)
    for mask, is_equal in [(IN_FIRST_FOLD, True), (FOLDS["fold"] == 1, False)]:
        source = build_gaze_corpus(corrupt_items(CORPUS, IDS[mask]))
        assert regressor.transfer_gaze(source, target, 0).equals(expected) == is_equal


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.slow
def test_regressor_learns_from_informative_inputs(fp32, model):
    informative = build_gaze_corpus(vectors=NOISE + 3 * SARCASTIC[:, None])
    informative.items["words"] = [[word] * 3 for word in np.where(SARCASTIC, "slow", "quick")]
    scores = []
    for corpus in (build_gaze_corpus(), informative):
        regressor = build_regressor(model, fp32, corpus, epochs=40, learning_rate=0.01)
        rows = predict_held_out_gaze(corpus, {model: regressor.fit_predict}, [0])
        rows = rows[rows["measure"] == "mean_fixation_ms"]
        assert sorted(rows["item"]) == sorted(IDS)
        scores.append(build_correlation_scorer(rows).summarize_scores()["pearson"])
    assert scores[1] > max(0.6, scores[0] + 0.25)


def test_net_per_measure_trains_one_network_per_measure(fp32, fits):
    regressor = build_regressor("ffnn", fp32, net_per_measure=True, epochs=1)
    measures = regressor.fit_predict(build_gaze_corpus(), ~IN_FIRST_FOLD, 0)
    assert measures.shape == (len(IDS), len(fits)) == (140, 38)


def test_adapters_start_as_identity_and_freeze_other_parameters(fp32):
    encoder = TokenizedCorpus(CORPUS.items, replace(ENCODER, trained_layers=None), fp32).encoder
    original, adapted = (
        encoder.copy_trained_layers(),
        add_adapters(encoder.copy_trained_layers(), 4),
    )
    assert torch.equal(original(*encoder.get_inputs([0, 1])), adapted(*encoder.get_inputs([0, 1])))
    trainable_count = sum(weight.numel() for weight in adapted.parameters() if weight.requires_grad)
    assert trainable_count == 2 * (2 * 128 * 4 + 4 + 128)
