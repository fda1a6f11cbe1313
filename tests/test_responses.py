"""Labels by reader, and predefined splits."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from askance.core.config.evaluation import CompareSettings
from askance.core.errors import AskanceError
from askance.core.system import EvaluationProtocol, get_references
from askance.core.tables import assign_responses
from askance.data.corpora.corpus import Corpus
from askance.data.folds import assign_folds, normalize_text_key
from askance.evaluation.comparison import compare_systems, group_comparable_runs
from askance.evaluation.error_analysis import compute_gain_by_reader_count
from askance.evaluation.splitters import build_folds
from tests.helpers import build_task, compute_measures, mark_slow
from tests.systems import (
    CORPUS,
    FOLDS,
    IDS,
    IN_FIRST_FOLD,
    THREE_FOLDS,
    compute_f1_by_system,
    predict_systems,
    run_systems,
)

# A response is "hard" if the trial's regression_count is above the item's mean.
TRIALS = compute_measures(CORPUS)
IS_ABOVE_MEAN = TRIALS["regression_count"] > TRIALS.groupby("item")["regression_count"].transform(
    "mean"
)
RESPONSES = TRIALS[["item", "reader"]].assign(answer=np.where(IS_ABOVE_MEAN, "hard", "easy"))[3:]
# With no exception, these would be a label of readers.
IS_HARD = (RESPONSES["reader"] == "r1") | (RESPONSES.index == 4)
BIASED_RESPONSES = RESPONSES.assign(answer=np.where(IS_HARD, "hard", "easy"))


def build_inputs(responses=RESPONSES):
    return {
        "corpus": Corpus(assign_responses(CORPUS.items, "difficulty", responses), CORPUS.fixations),
        "label": "difficulty",
    }


def test_trial_responses_are_predictable_only_from_gaze(fp32):
    systems = ("fusion:text", "fusion:text+gaze", "fusion:text+gaze@shuffled_gaze")
    rows = run_systems(fp32, *systems, **build_inputs(), epochs=15, patience=None).predictions
    for _, system_rows in rows.groupby("system"):
        assert sorted(system_rows[["item", "reader", "gold"]].to_numpy().tolist()) == sorted(
            RESPONSES.to_numpy().tolist()
        )
    scores = compute_f1_by_system(rows)
    assert scores[systems[1]] > 65 > 56 > max(scores[systems[0]], scores[systems[2]])
    assert compute_gain_by_reader_count(group_comparable_runs(rows), CompareSettings()).empty


def test_reader_baseline_learns_response_bias(fp32):
    assert (
        compute_f1_by_system(
            run_systems(fp32, "naive_bayes", **build_inputs(BIASED_RESPONSES)).predictions
        )["reader"]
        > 99
    )


@pytest.mark.parametrize(
    "system",
    [
        *("text_only", "plm_as", "best"),
        *map(mark_slow, ("plm_as:generated", "plm_as@shuffled_gaze")),
        *("svm", "mlp", "cnn:text", "cnn:gaze"),
        *("fusion:text+predicted_gaze", "fusion:gaze@unseen_reader"),
    ],
)
def test_held_out_responses_do_not_change_predictions(fp32, system):
    flipped = RESPONSES["answer"].map({"hard": "easy", "easy": "hard"})
    corrupted = RESPONSES.assign(
        answer=flipped.where(RESPONSES["item"].isin(IDS[IN_FIRST_FOLD]), RESPONSES["answer"])
    )
    first, second = (
        predict_systems(fp32, system, **build_inputs(responses))
        for responses in (RESPONSES, corrupted)
    )
    is_equal = (np.stack(first["probabilities"]) == np.stack(second["probabilities"])).all(axis=1)
    assert is_equal[first["fold"] == 0].all()
    assert not is_equal[first["fold"] != 0].all()


def test_text_only_model_learns_response_fractions(fp32):
    rows = predict_systems(fp32, "text_only", **build_inputs(BIASED_RESPONSES), epochs=4)
    assert np.stack(rows["probabilities"])[:, 1].mean() == pytest.approx(0.2, abs=0.06)


@pytest.mark.parametrize("seed", range(5))
def test_given_split_excludes_test_texts_from_training(seed):
    is_test = np.random.default_rng(seed).random(len(IDS)) < 0.15
    items = CORPUS.items.assign(split=np.where(is_test, "test", "train"))
    task = build_task(Corpus(items, CORPUS.fixations), folds=FOLDS)
    [fold] = build_folds(task, THREE_FOLDS, EvaluationProtocol(held_out="given_split"))
    keys = items["text"].map(normalize_text_key)
    ids, training_mask = fold.split.samples.items["id"], fold.split.training_mask
    assert ids[~training_mask].tolist() == IDS[is_test].tolist()
    assert ids[training_mask].tolist() == IDS[~keys.isin(keys[is_test])].tolist()
    with pytest.raises(AskanceError, match=r"columns\.split"):
        build_folds(build_task(CORPUS), THREE_FOLDS, EvaluationProtocol(held_out="given_split"))


@pytest.mark.slow
def test_reader_identification_is_not_gaze_gain(fp32):
    rng, rows, responses = np.random.default_rng(0), [], []
    for (item, words), reader in product(CORPUS.items[["id", "words"]].to_numpy(), range(4)):
        path = [*range(len(words)), 0, 1, 2] if reader < 2 else [0, 1, 2, *range(len(words))]
        rows += [(item, f"r{reader}", word, 200) for word in path]
        responses.append((item, f"r{reader}", str(rng.random() < (0.85 if reader < 2 else 0.15))))
    items = assign_responses(
        CORPUS.items, "difficulty", pd.DataFrame(responses, columns=list(RESPONSES))
    )
    corpus = Corpus.build(
        items, pd.DataFrame(rows, columns=["item", "reader", "word", "duration_ms"])
    )
    systems = [
        "text_only",
        "plm_as",
        *get_references("plm_as").controls,
        "plm_as@shuffled_gaze",
    ]
    rows = run_systems(
        fp32, *systems, corpus=corpus, label="difficulty", epochs=3, seed_offsets=(0, 1)
    ).predictions

    def compute_verdict(rows):
        empty = pd.DataFrame(columns=["corpus"])
        return compare_systems(
            group_comparable_runs(rows), empty, empty, CompareSettings(resamples=200)
        )["verdicts"]["verdict"].item()

    assert compute_verdict(rows) == "no evidence"
    assert compute_verdict(rows[rows["system"] != systems[-1]]) == "unconfirmed"


def test_hidden_gaze_keeps_all_responses():
    task = build_task(**build_inputs(), folds=FOLDS)
    folds = build_folds(task, THREE_FOLDS, EvaluationProtocol("d1"), recorded_items=30)
    splits = [fold.split for fold in folds]
    assert sum(split.samples.row_counts[~split.training_mask].sum() for split in splits) == len(
        RESPONSES
    )


def test_given_split_requires_all_classes_in_test_set():
    items = CORPUS.items.assign(split=np.where(CORPUS.items.index == 0, "test", "train"))
    with pytest.raises(AskanceError, match="no test item has the sarcasm class sarcastic"):
        assign_folds(items, THREE_FOLDS)
