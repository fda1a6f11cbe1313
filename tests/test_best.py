import numpy as np
import pandas as pd
import pytest
import torch
import transformers
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from askance.core.errors import AskanceError
from askance.evaluation.calibration import fit_temperature
from askance.evaluation.metrics import build_calibration_scorer
from askance.features.nli import NliEncoder
from askance.features.pretrained import Checkpoint
from askance.models.ridge import fit_ridge, fit_stack
from tests.helpers import BART, NLI_MODEL, TINY_BERT, corrupt_items
from tests.systems import (
    CORPUS,
    IDS,
    IN_FIRST_FOLD,
    NOISE,
    SARCASTIC,
    compute_f1,
    predict_systems,
    run_systems,
)

NLI_CONFIG = {"id2label": {0: "contradiction", 1: "neutral", 2: "entailment"}}


@pytest.mark.parametrize(("row_count", "column_count", "class_count"), [(40, 90, 2), (90, 7, 3)])
def test_ridge_held_out_scores_match_scikit_learn(row_count, column_count, class_count):
    rng = np.random.default_rng(row_count)
    inputs, folds = rng.normal(1, size=(row_count, column_count)), rng.integers(5, size=row_count)
    targets = np.eye(class_count)[inputs[:, :class_count].argmax(axis=1)]
    actual, centred = fit_ridge(inputs, targets, folds), targets - targets.mean(axis=0)
    ridge = Ridge(float(actual["penalty"]))
    assert actual["held_out"] == pytest.approx(
        cross_val_predict(ridge, inputs, centred, cv=PredefinedSplit(folds))
    )
    assert inputs @ actual["weights"] + actual["bias"] == pytest.approx(
        ridge.fit(inputs, centred).predict(inputs)
    )


def build_predictions(logits, gold):
    classes = np.array(["a", "b"])
    return pd.DataFrame(
        {
            "item": range(len(gold)),
            "seed": 0,
            "gold": classes[gold],
            "predicted": classes[logits.argmax(axis=1)],
            "classes": [classes.tolist()] * len(gold),
            "probabilities": list(softmax(logits, axis=1)),
        }
    )


def test_stack_weights_and_temperature_recover_logit_scale():
    rng = np.random.default_rng(0)
    true_logits, noise = rng.normal(size=(2, 8000, 2))
    gold = (rng.random(8000) < softmax(true_logits, axis=1)[:, 1]).astype(int)
    weights, bias = fit_stack([true_logits / 2, noise, -true_logits], np.eye(2)[gold])
    assert [*weights, *bias] == pytest.approx([2, 0, 0, 0, 0], abs=0.1)
    assert fit_temperature(build_predictions(3 * true_logits, gold)) == pytest.approx(3, rel=0.05)
    calibrated, overconfident = (
        build_calibration_scorer(build_predictions(scale * true_logits, gold)).summarize_scores()
        for scale in (1, 3)
    )
    assert calibrated["ece"] < 0.02 < 0.1 < overconfident["ece"]


def test_calibration_error_matches_loop_over_equal_mass_bins():
    rng = np.random.default_rng(0)
    rows = build_predictions(rng.normal(size=(200, 2)), rng.integers(2, size=200))
    confidence, is_correct = (
        np.stack(rows["probabilities"]).max(axis=1),
        rows["gold"] == rows["predicted"],
    )
    bins = np.split(np.argsort(confidence), 10)
    expected = np.mean(
        [abs(confidence[indices].mean() - is_correct[indices].mean()) for indices in bins]
    )
    assert build_calibration_scorer(rows).score_seeds()["ece"] == pytest.approx([expected])


@pytest.mark.parametrize("system", ["best", "best@shuffled_gaze", "best@no_gaze"])
def test_predictions_ignore_test_fold_labels_and_gaze(fp32, system):
    vectors = NOISE + SARCASTIC[:, None]
    expected, corrupted = (
        predict_systems(fp32, system, corpus=corpus, vectors=vectors)
        for corpus in (CORPUS, corrupt_items(CORPUS, IDS[IN_FIRST_FOLD]))
    )
    is_equal = (np.stack(expected["probabilities"]) == np.stack(corrupted["probabilities"])).all(
        axis=1
    )
    assert is_equal.tolist() == (expected["fold"] == 0).tolist()
    assert compute_f1(expected) > 85


@pytest.mark.slow
def test_informative_candidate_gets_highest_weight(fp32):
    options = {
        "judges": (NLI_MODEL,),
        "encoders": (TINY_BERT,),
        "vectors": NOISE + SARCASTIC[:, None],
    }
    for selected_params in run_systems(fp32, "best@no_gaze", **options).epochs["chosen"]:
        weights = {
            name: float(value)
            for name, value in (entry.rsplit(" ", 1) for entry in selected_params.split(", "))
        }
        assert list(weights) == ["text", TINY_BERT, f"{NLI_MODEL} decision", f"{NLI_MODEL} tokens"]
        assert max(weights, key=weights.get) == "text"


@pytest.mark.slow
def test_zero_shot_depends_on_hypothesis_not_labels(fp32):
    items = CORPUS.items.assign(context=[[]] * len(IDS))
    items["label:sentiment"] = np.where(SARCASTIC, "negative", "positive")
    items["text"] = np.where(items["label:sentiment"] == "positive", "I love ", "I hate ") + IDS
    options = {
        "corpus": type(CORPUS)(items, CORPUS.fixations),
        "label": "sentiment",
        "judges": (NLI_MODEL,),
    }
    assert compute_f1(predict_systems(fp32, "zero_shot", **options)) > 90
    negated = {"sentiment": {"negative": "The writer feels positive about it."}}
    assert compute_f1(predict_systems(fp32, "zero_shot", **options, hypotheses=negated)) < 10
    with pytest.raises(AskanceError, match=r"hypotheses\.sentiment .* negative, positive"):
        predict_systems(fp32, "best", **options, hypotheses={"sentiment": {"good": "It is good."}})


@pytest.mark.parametrize("name", [NLI_MODEL, TINY_BERT, BART])
@pytest.mark.slow
def test_nli_batch_matches_transformers_on_each_pair(fp32, tmp_path, name):
    auto_class, tokenizer = (
        transformers.AutoModelForSequenceClassification,
        transformers.AutoTokenizer.from_pretrained(name),
    )
    layer_counts = {"encoder_layers": 1, "decoder_layers": 1} if name == BART else {}
    model = auto_class.from_pretrained(
        name, **{} if name == NLI_MODEL else NLI_CONFIG | layer_counts, dtype=torch.float32
    ).eval()
    for component in (model, tokenizer):
        component.save_pretrained(tmp_path / "nli")
    encoder, texts = (
        NliEncoder(Checkpoint.resolve(str(tmp_path / "nli")), fp32),
        ["so " * 20, "oh " * 21],
    )
    margins = encoder.encode_pairs(
        encoder.tokenize_pairs(dict(enumerate(texts)), ["", "A: hi B: "], "It is.")
    ).margins
    indices = {label: index for index, label in model.config.id2label.items()}
    for premise, margin in zip([texts[0], "A: hi B: " + texts[1]], margins, strict=True):
        [logits] = model(**tokenizer(premise, "It is.", return_tensors="pt")).logits.tolist()
        assert margin == pytest.approx(
            logits[indices["entailment"]] - logits[indices["contradiction"]], abs=1e-4
        )
    token_ids = encoder.tokenize_pairs(
        {"a": "so </s> so [SEP]", "b": "so " * 9}, ["", "long " * 2000], "It is."
    )
    assert len({ids.count(tokenizer.sep_token_id) for ids in token_ids}) == 1
    with pytest.raises(AskanceError, match="shorten or split them: a"):
        encoder.tokenize_pairs({"a": "so " * 2000}, [""], "It is.")


def test_model_without_entailment_label_is_rejected(fp32):
    with pytest.raises(AskanceError, match="must be an NLI model"):
        NliEncoder(Checkpoint.resolve(TINY_BERT), fp32)
