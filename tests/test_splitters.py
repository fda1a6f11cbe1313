"""The items, readers and gaze that each evaluation protocol holds out."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from askance.core.errors import AskanceError
from askance.core.system import EvaluationProtocol
from askance.data.corpora.corpus import Corpus
from askance.data.folds import normalize_text_key
from askance.data.memory_store import MemoryStore
from askance.data.task import build_transfer_task
from askance.evaluation.splitters import build_folds
from askance.models.controls import shuffle_gaze
from tests.helpers import build_task, mark_slow
from tests.systems import (
    CORPUS,
    FOLDS,
    IDS,
    IN_FIRST_FOLD,
    NOISE,
    SARCASTIC,
    THREE_FOLDS,
    build_store,
    compute_f1,
    predict_systems,
)

TOPICS = IDS.str.split("_").str[0]
TASK = build_task(Corpus(CORPUS.items.assign(group=TOPICS), CORPUS.fixations), folds=FOLDS)


def build_splits(subset=None, held_out=None, task=TASK, **options):
    folds = build_folds(task, THREE_FOLDS, EvaluationProtocol(subset, held_out), **options)
    return [fold.split for fold in folds]


def get_test_samples(split):
    return split.samples.select_items(~split.training_mask)


def list_test_ids(splits):
    return sorted(item for split in splits for item in get_test_samples(split).items["id"])


def corrupt_gaze(ids):
    fixations = CORPUS.fixations.copy()
    mask = fixations["item"].isin(ids)
    fixations.loc[mask, "duration_ms"] *= 9
    fixations.loc[mask, "word"] //= 2
    return Corpus(CORPUS.items, fixations)


@pytest.mark.parametrize("subset", [None, "d1", "d2", "d3"])
@pytest.mark.parametrize("held_out", [None, "split", "unseen_reader", "unseen_group"])
def test_held_out_texts_are_absent_from_training_set_and_auxiliary_trials(subset, held_out):
    keys = CORPUS.items.set_index("id")["text"].map(normalize_text_key)
    for split in build_splits(subset, held_out, recorded_items=60):
        training_ids = [*split.training_set.samples.items["id"], *split.auxiliary_trials["item"]]
        test_keys = set(keys[list_test_ids([split])])
        assert test_keys
        assert not set(keys[training_ids]) & test_keys
        assert test_keys <= split.excluded_text_keys


def test_d2_and_d3_partition_d1_with_equal_row_counts():
    d1, d2, d3 = (build_splits(subset, recorded_items=50) for subset in ("d1", "d2", "d3"))
    recorded_ids = list_test_ids(d2)
    assert len(recorded_ids) == 50
    assert sorted(recorded_ids + list_test_ids(d3)) == list_test_ids(d1) == sorted(IDS)
    assert set(d1[0].samples.row_counts) == {5}
    assert d1[0].samples.item_has_gaze.sum() == 50
    assert SARCASTIC[IDS.isin(recorded_ids)].mean() == pytest.approx(SARCASTIC.mean(), abs=0.03)


@pytest.mark.parametrize(
    "system",
    [
        *("fusion:gaze@d1", "fusion:gaze@d1@shuffled_gaze", "fusion:gaze+predicted_gaze@d2"),
        *("fusion:predicted_gaze@d3", "cnn:gaze@d2", mark_slow("plm_as@d2")),
    ],
)
def test_only_visible_gaze_changes_predictions(fp32, system):
    visible_ids = list_test_ids(build_splits("d2", recorded_items=60))
    corpora = [CORPUS, corrupt_gaze(set(IDS) - set(visible_ids)), corrupt_gaze(visible_ids[::2])]
    expected, hidden_changed, visible_changed = (
        np.stack(predict_systems(fp32, system, corpus=corpus, recorded_items=60)["probabilities"])
        for corpus in corpora
    )
    assert np.array_equal(expected, hidden_changed)
    assert not np.array_equal(expected, visible_changed)


def test_d1_imputes_missing_gaze_from_text(fp32):
    options = {"vectors": NOISE + 3 * SARCASTIC[:, None], "epochs": 15, "patience": None}
    rows = predict_systems(fp32, "fusion:gaze@d1", recorded_items=60, **options)
    hidden_ids = list_test_ids(build_splits("d3", recorded_items=60))
    assert compute_f1(rows[rows["item"].isin(hidden_ids)]) > 85


def test_unseen_reader_is_absent_from_training_rows():
    held_out = []
    for split in build_splits(held_out="unseen_reader"):
        test_readers = set(get_test_samples(split).rows["reader"])
        held_out += test_readers
        assert test_readers.isdisjoint(split.training_set.samples.rows["reader"])
        assert test_readers.isdisjoint(split.auxiliary_trials["reader"])
    assert sorted(held_out) == ["r1", "r2", "r3", "r4", "r5"]


def test_unseen_group_is_absent_from_training_items():
    splits = build_splits(held_out="unseen_group")
    assert list_test_ids(splits) == sorted(IDS)
    for split in splits:
        test_groups = set(get_test_samples(split).items["group"])
        assert test_groups.isdisjoint(split.training_set.samples.items["group"])


def test_single_split_is_stratified():
    [fold] = build_folds(TASK, THREE_FOLDS, EvaluationProtocol(held_out="split"), test_share=0.25)
    is_test, targets = ~fold.split.training_mask, TASK.labelled_samples.targets
    for target in range(2):
        assert is_test[targets == target].mean() == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize(
    ("columns", "protocol", "options", "message"),
    [
        ({"group": SARCASTIC.astype(str)}, (None, "unseen_group"), {}, "without False, no train"),
        ({"group": None}, (None, "unseen_group"), {}, "a group for every item"),
        ({}, ("d3", None), {}, "Set the experiment's recorded_items"),
        ({}, ("d2", None), {"recorded_items": 999}, "on 140 items"),
        ({}, (None, "split"), {"test_share": 0}, "no items to test on"),
    ],
)
def test_infeasible_protocol_error_names_cause(columns, protocol, options, message):
    with pytest.raises(AskanceError, match=message):
        build_splits(*protocol, task=replace(TASK, items=TASK.items.assign(**columns)), **options)


def test_transfer_tests_source_classes_without_training_on_target(fp32, fits):
    labels = CORPUS.items["label:sentiment"]
    is_polar = (labels != "neutral").to_numpy()
    source = MemoryStore.from_corpus("a", CORPUS, FOLDS).tables
    source |= {("a", "items"): CORPUS.items[is_polar]}
    flipped = labels.replace({"negative": "positive", "positive": "negative"})
    for corpus, target_labels in [(CORPUS, labels), (corrupt_gaze(IDS), flipped)]:
        items = CORPUS.items.assign(**{labels.name: target_labels})[IN_FIRST_FOLD]
        store = MemoryStore(source="a", tables=source | build_store(corpus, items=items).tables)
        rows = predict_systems(fp32, "plm_as@from_a", label="sentiment", store=store)
        assert set(rows["item"]) == set(IDS[is_polar & IN_FIRST_FOLD])
    assert torch.equal(*fits)
    [split] = build_splits(held_out="from_a", task=store.load_task("toy", "sentiment"))
    assert split.training_mask.sum() == (is_polar & ~IN_FIRST_FOLD).sum()
    with pytest.raises(AskanceError, match="must be in both"):
        replace(store, source="toy").load_task("a", "sentiment")


def test_shuffled_control_of_transfer_keeps_gaze_within_corpus():
    masks = (~IN_FIRST_FOLD, IN_FIRST_FOLD)
    task = build_transfer_task(*(replace(TASK, items=TASK.items[mask]) for mask in masks))
    [split] = build_splits(held_out="from_toy", task=task)
    # Zeros in training leave the test items' values nothing to adjust for length.
    values = np.where(split.training_mask, 0, 1.0 + np.arange(len(split.training_mask)))[:, None]
    samples = split.samples.add_item_features(predicted_gaze=values)
    shuffled = shuffle_gaze(samples, split, seed=0).item_features["predicted_gaze"]
    assert (shuffled != values)[~split.training_mask].mean() > 0.5
    assert ((shuffled[:, 0] == 0) == split.training_mask).all()
