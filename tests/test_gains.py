import numpy as np
import pandas as pd
import pytest

from askance.core.config.evaluation import CompareSettings
from askance.evaluation.comparison import group_comparable_runs
from askance.evaluation.error_analysis import (
    compute_gain_by_reader_count,
    count_errors,
    find_changed_items,
)


def build_predictions(system, gold_probabilities):
    """Return predictions from `gold_probabilities`, with shape (items, readers)."""
    item_count, reader_count = gold_probabilities.shape
    gold = (np.arange(item_count) % 2).repeat(reader_count)
    positive = np.where(gold, gold_probabilities.ravel(), 1 - gold_probabilities.ravel())
    rows = pd.MultiIndex.from_product(
        [range(item_count), range(reader_count)], names=["item", "reader"]
    )
    return rows.to_frame(index=False).assign(
        corpus="c",
        label="l",
        system=system,
        seed=0,
        fold=0,
        gold=gold.astype(str),
        predicted=(positive > 0.5).astype(int).astype(str),
        classes=[["0", "1"]] * len(gold),
        probabilities=list(np.stack([1 - positive, positive], axis=1)),
    )


def build_tasks(reference, gaze):
    return group_comparable_runs(
        pd.concat([build_predictions("text_only", reference), build_predictions("plm_as", gaze)])
    )


def test_item_is_fixed_or_broken_by_majority_of_readers():
    reference = np.array([[0.0], [0.0], [1.0], [1.0]]).repeat(3, axis=1)
    gaze = np.array([[1.0, 1, 0], [1, 0, 0], [0, 0, 1], [1, 1, 0]])
    changed = find_changed_items(build_tasks(reference, gaze))
    assert changed["fixed"].tolist() == [True, False, False, False]
    assert changed["broken"].tolist() == [False, False, True, False]
    items = pd.DataFrame(
        {"corpus": "c", "id": range(4), "group": list("aabb"), "sarcasm_type": None}
    )
    counts = count_errors(changed, items)[["by", "value", "items", "fixed", "broken"]]
    expected = [["all", "all", 4, 1, 1], ["group", "a", 2, 1, 0], ["group", "b", 2, 0, 1]]
    assert counts.to_numpy().tolist() == expected


def test_gain_increases_with_reader_count():
    # Each reader has 80% accuracy, so a majority of three has 89.6% and of five 94.2%.
    gaze = np.where(np.random.default_rng(0).random((3000, 5)) < 0.8, 0.9, 0.1)
    reference = np.where(np.arange(3000) < 2400, 1.0, 0.0)[:, None].repeat(5, axis=1)
    tasks = build_tasks(reference, gaze)
    table = compute_gain_by_reader_count(tasks, CompareSettings(resamples=100))
    gains = table.set_index("readers")["value"]
    assert gains[[1, 3, 5]].tolist() == pytest.approx([0, 9.6, 14.2], abs=1)
