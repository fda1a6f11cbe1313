"""Cross-validation of each system on the sample corpus, and its isolation from the test fold."""

from itertools import combinations

import numpy as np
import pytest
import torch
from torch.nn import functional

from askance.core.config.models import SearchSpace
from askance.core.errors import AskanceError
from askance.core.registry import MODALITIES
from askance.core.runtime import Runtime
from askance.core.system import SystemSpec
from askance.data.corpora.corpus import Corpus
from askance.models import trainer
from askance.models.factory import PipelineFactory
from askance.models.nn.convolutions import SequenceCnn, Windows
from tests.helpers import ROBERTA, build_feature_table, corrupt_items, mark_slow
from tests.systems import (
    ALL,
    CORPUS,
    IDS,
    IN_FIRST_FOLD,
    NOISE,
    PARAMS,
    SARCASTIC,
    build_store,
    compute_f1,
    compute_f1_by_system,
    predict_systems,
    run_systems,
)

CORRUPTED_INPUTS = {
    "corpus": corrupt_items(CORPUS, IDS[IN_FIRST_FOLD]),
    "vectors": NOISE + 50 * IN_FIRST_FOLD[:, None],
}


@pytest.mark.parametrize(
    "system",
    [
        *(ALL, ALL + "@shuffled_gaze", ALL + "@unseen_reader", "plm_as", "text_only", "mlp"),
        *("cnn:text+gaze", "cnn:gaze@shuffled_gaze"),
    ],
)
def test_held_out_data_does_not_change_weights(fp32, fits, system, monkeypatch, tmp_path):
    predict_systems(fp32, system)
    monkeypatch.setenv("ASKANCE_CACHE", str(tmp_path / "empty_cache"))  # or fold 0 is a hit
    predict_systems(fp32, system, **CORRUPTED_INPUTS)
    assert torch.equal(fits[0], fits[3])
    assert not torch.equal(fits[1], fits[4])


@pytest.mark.parametrize("system", ["naive_bayes", "svm"])
def test_held_out_labels_do_not_change_baseline_or_linear_predictions(fp32, system):
    first, second = (
        run_systems(fp32, system, **inputs).predictions for inputs in ({}, CORRUPTED_INPUTS)
    )
    is_equal = first["predicted"] == second["predicted"]
    assert first["system"].unique().tolist() == [system, "majority", "length", "speaker"]
    assert is_equal[first["fold"] == 0].all()
    assert not is_equal.all()


def test_speaker_baseline_detects_label_leak(fp32):
    items = CORPUS.items.assign(speaker=CORPUS.items["label:sarcasm"].str[:3])
    predictions = run_systems(fp32, "svm", corpus=Corpus(items, CORPUS.fixations)).predictions
    assert compute_f1_by_system(predictions)["speaker"] == 100


@pytest.mark.parametrize("dropped_count", [0, 1])
def test_majority_baseline_is_constant_for_balanced_classes(fp32, dropped_count):
    corpus = CORPUS.drop_items(CORPUS.items.index < dropped_count, "test")
    rows = run_systems(fp32, "svm", corpus=corpus).predictions.query("system == 'majority'")
    assert rows["predicted"].nunique() == 1


def test_gaze_only_fusion_removes_class_prior(fp32):
    corpus = CORPUS.drop_items(SARCASTIC & (CORPUS.items.index % 6 != 1), "test")
    options = {"corpus": corpus, "epochs": 10, "patience": None}
    rows = predict_systems(fp32, "fusion:gaze@shuffled_gaze", **options)
    assert (rows["gold"] == "sarcastic").mean() < 0.3 < (rows["predicted"] == "sarcastic").mean()


def test_search_selects_best_candidate_without_test_fold(fp32, fits, monkeypatch, tmp_path):
    options = {"search": SearchSpace(learning_rate=(1e-7, 0.01)), "patience": None, "epochs": 5}
    result = run_systems(fp32, "fusion:gaze", **options)
    assert set(result.epochs["chosen"]) == {"learning_rate 0.01"}
    assert len(fits) == 3 * 4  # two candidates, the fit and its calibration
    monkeypatch.setenv("ASKANCE_CACHE", str(tmp_path / "empty_cache"))
    run_systems(fp32, "fusion:gaze", **options, **CORRUPTED_INPUTS)
    assert len(fits) == 2 * 3 * 4
    assert all(map(torch.equal, fits[:3], fits[12:15]))


def test_seeds_share_one_search(fp32, fits):
    run_systems(fp32, "fusion:text", search=SearchSpace(dropout=(0.1, 0.5)), seed_offsets=(0, 1, 2))
    assert len(fits) == 3 * (2 + 3 + 1)


def test_wildcard_expands_to_all_modality_combinations(fp32):
    names = ("fusion:*@split", "fusion:*@no_context@split", "fusion:*@split@shuffled_gaze")
    counts = predict_systems(fp32, *names, epochs=1, batch_size=128)["system"].value_counts()
    subsets = [subset for size in range(1, 5) for subset in combinations(MODALITIES[:4], size)]
    assert {f"fusion:{'+'.join(subset)}@split" for subset in subsets} <= set(counts.index)
    assert (len(counts), counts.nunique()) == (15 + 14 + 8, 1)


def test_wildcard_skips_unavailable_modalities(fp32):
    empty = build_feature_table(IDS, NOISE)[:0]
    store = build_store(Corpus(CORPUS.items, CORPUS.fixations[:0]), audio=empty, video=empty)
    factory = PipelineFactory(PARAMS, store, store.load_task("toy", "sarcasm"), fp32)
    names = list(map(str, factory.expand_systems([SystemSpec.parse("fusion:*")])))
    assert names == ["fusion:text", "fusion:predicted_gaze", "fusion:text+predicted_gaze"]


def test_no_context_removes_context_streams(fp32, fits):
    run_systems(fp32, "fusion:text@split", "fusion:text@no_context@split")
    assert len(fits[0]) - len(fits[1]) == (12 + 1 + 4) * 16 + 1


def test_text_system_predicts_each_trial_of_uneven_items(fp32):
    fixations = CORPUS.fixations
    uneven_fixations = fixations[(fixations["reader"] != "r1") | fixations["item"].isin(IDS[::3])]
    inputs = {
        "corpus": Corpus(CORPUS.items, uneven_fixations),
        "vectors": NOISE + 5 * SARCASTIC[:, None],
    }
    rows = predict_systems(fp32, "fusion:text", **inputs, epochs=15, patience=None)
    assert len(rows) == len(uneven_fixations[["item", "reader"]].drop_duplicates())
    assert compute_f1(rows) == 100


@pytest.mark.parametrize(
    ("system", "control", "epochs"),
    [mark_slow("plm_as", "plm_as:natural_order", 6), ("cnn:gaze", "cnn:gaze@shuffled_gaze", 20)],
)
def test_scanpath_model_beats_control_on_planted_rereading(fp32, system, control, epochs):
    scores = compute_f1_by_system(predict_systems(fp32, system, control, epochs=epochs))
    assert scores[system] > scores[control] + 10


@pytest.mark.parametrize("system", ["naive_bayes", "svm", "mlp", "cnn:text"])
@pytest.mark.parametrize("label", ["sarcasm", "sentiment"])
def test_classical_system_learns_class_word(fp32, system, label):
    word = CORPUS.items[f"label:{label}"].str.split("_").str[0]
    items = CORPUS.items.assign(text=(word + " ") * 3 + IDS.str.split("_").str[0])
    rows = predict_systems(
        fp32, system, corpus=Corpus(items, CORPUS.fixations), label=label, epochs=30
    )
    assert compute_f1(rows) > 95


def test_cnn_matches_torch_convolution_per_sequence(fp32):
    torch.manual_seed(0)
    pooled = SequenceCnn({"gaze": 2}, 2, PARAMS.classical).pooled["gaze"]
    table = functional.pad(torch.randn(9, 2), (0, 0, 0, 1))
    paths = [np.array(path, int) for path in ([3], [], [0, 8, 8, 2, 5, 1, 7], [4, 6])]
    outputs = pooled(Windows.from_sequences(table, paths, 5, fp32))
    assert not outputs[1].any()
    for row in (0, 2, 3):
        expected = [
            functional.conv1d(
                functional.pad(table[paths[row]].T, (0, width - 1)),
                filters.weight.unflatten(1, (width, 2)).mT,
                filters.bias,
            ).amax(dim=1)
            for width, filters in zip(PARAMS.classical.widths, pooled.filters, strict=True)
        ]
        torch.testing.assert_close(outputs[row], torch.cat(expected).relu())


@pytest.mark.parametrize("seed", range(5))
def test_scatter_pooling_matches_bag_values_and_gradients(fp32, seed):
    lengths = np.random.default_rng(seed).choice([0, 0, 1, 2, 9], size=12)
    windows = Windows.from_sequences(
        torch.zeros(10, 1), [np.arange(length) for length in lengths], 3, fp32
    )
    torch.manual_seed(seed)
    outputs, weights = torch.randn(len(windows.values), 4, requires_grad=True), torch.randn(12, 4)
    pooled = windows.pool_by_bag(outputs), windows.pool_by_scatter(outputs)
    assert torch.equal(*pooled)
    assert torch.equal(*(torch.autograd.grad(values, outputs, weights)[0] for values in pooled))


@pytest.mark.slow
def test_fully_tuned_plm_as_learns_three_classes(fp32):
    options = {"trained_layers": None, "epochs": 3, "learning_rate": 0.001}
    rows = predict_systems(fp32, "plm_as", label="sentiment", **options)
    assert set(rows["predicted"]) == {"negative", "neutral", "positive"}
    assert compute_f1(rows) > 45


@pytest.mark.slow
def test_roberta_plm_as_detects_planted_rereading():
    options = {"encoder": ROBERTA, "trained_layers": 0, "epochs": 6, "learning_rate": 0.001}
    assert (
        compute_f1(
            predict_systems(Runtime.select("cpu"), "plm_as@split", test_share=0.3, **options)
        )
        > 60
    )


@pytest.mark.slow
def test_resumed_run_matches_uninterrupted_run(fp32, fits, monkeypatch, tmp_path):
    expected = predict_systems(fp32, "plm_as")
    monkeypatch.setenv("ASKANCE_CACHE", str(tmp_path / "empty_cache"))
    train_network = trainer.train_network

    def train_or_interrupt(*arguments):
        if len(fits) == 5:
            raise KeyboardInterrupt
        return train_network(*arguments)

    monkeypatch.setattr(trainer, "train_network", train_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_systems(fp32, "plm_as")
    monkeypatch.setattr(trainer, "train_network", train_network)
    resumed = predict_systems(fp32, "plm_as")
    assert np.array_equal(*(np.stack(rows["probabilities"]) for rows in (resumed, expected)))
    assert len(fits) == 6
    assert torch.equal(fits[5], fits[2])


def test_added_repeat_reuses_cached_fits(fp32, fits):
    predict_systems(fp32, ALL)
    assert predict_systems(fp32, ALL, seed_offsets=(0, 158))["seed"].unique().tolist() == [42, 200]
    assert len(fits) == 6


def test_missing_modality_is_rejected(fp32):
    table = build_feature_table(IDS, NOISE, ("utterance", "context"))
    for tables, system, message in [
        ({"audio": table[:0]}, "fusion:audio", "has no clips with any"),
        ({"audio": table[1:]}, "fusion:audio", "leave out: train_1"),
        (
            {"corpus": Corpus(CORPUS.items, CORPUS.fixations[:0])},
            "fusion:predicted_gaze",
            "gaze_from",
        ),
    ]:
        with pytest.raises(AskanceError, match=message):
            run_systems(fp32, system, store=build_store(**tables))
    for ids, message in [(IDS[:0], "has none"), (IDS[1:], "those with none: train_1")]:
        corpus = Corpus(CORPUS.items, CORPUS.fixations[CORPUS.fixations["item"].isin(ids)])
        for system in ("plm_as", "fusion:gaze", "cnn:gaze"):
            with pytest.raises(AskanceError, match=message):
                run_systems(fp32, system, corpus=corpus)


@pytest.mark.parametrize(
    ("system", "settings", "min_f1"),
    [
        (ALL, {"epochs": 15, "patience": 5}, 65),
        ("plm_as", {"epochs": 6}, 60),
        ("plm_as", {"epochs": 6, "trained_layers": None, "learning_rate": 0.001}, 60),
        ("cnn:text+gaze", {"epochs": 20}, 55),
    ],
)
def test_gpu_training_is_accurate_and_deterministic(
    gpu, fits, system, settings, min_f1, monkeypatch, tmp_path
):
    assert compute_f1(predict_systems(gpu, system, **settings)) > min_f1
    expected = torch.cat(fits)
    fits.clear()
    monkeypatch.setenv("ASKANCE_CACHE", str(tmp_path / "empty_cache"))
    run_systems(gpu, system, **settings)
    assert torch.equal(torch.cat(fits), expected)
    assert not torch.are_deterministic_algorithms_enabled()
