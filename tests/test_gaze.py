import re
import statistics

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import f_classif

from askance.data.eyetracking.label_alignment import align_labels
from askance.data.measures.trial import compute_trial_measures, get_measure_names
from askance.models.controls import apply_scanpath_control, shuffle_rows, swap_scanpaths
from askance.models.preprocessing import select_measures, standardize_by_reader, standardize_columns
from tests.helpers import ROOT


def build_fixations(words, durations, reader="r"):
    words = pd.array(words, "Int32")
    return pd.DataFrame({"item": "a", "reader": reader, "word": words, "duration_ms": durations})


def compute_measures(fixations, word_count=6):
    return compute_trial_measures(fixations, pd.Series({"a": word_count})).set_index("reader")


def test_trial_measures_match_worked_example():
    durations = [100, 200, 150, 250, 300, 120, 180]
    measures = compute_measures(build_fixations([0, 2, 2, 4, 1, 2, 5], durations)).drop(
        columns="item"
    )
    assert measures.loc["r"].to_dict() == pytest.approx(
        {
            "fixation_count": 7,
            "fixations_per_word": 7 / 6,
            "reading_ms": 1300,
            "reading_ms_per_word": 1300 / 6,
            "mean_fixation_ms": 1300 / 7,
            "median_fixation_ms": 180,
            "sd_fixation_ms": statistics.stdev(durations),
            "min_fixation_ms": 100,
            "max_fixation_ms": 300,
            "opening_fixation_ms": 100,
            "closing_fixation_ms": 180,
            "visited_word_count": 5,
            "skip_rate": 1 / 6,
            "first_pass_skip_rate": 2 / 6,
            "mean_first_fixation_ms": (100 + 300 + 200 + 250 + 180) / 5,
            "mean_first_pass_ms": (100 + 300 + 350 + 250 + 180) / 5,
            "mean_go_past_ms": (100 + 350 + 670 + 180) / 4,
            "max_go_past_ms": 250 + 300 + 120,
            "mean_dwell_ms": 1300 / 5,
            "max_dwell_ms": 470,
            "max_dwell_position": 3 / 6,
            "run_count": 6,
            "runs_per_visited_word": 6 / 5,
            "rereading_ms": 120,
            "refixation_count": 1,
            "refixation_rate": 1 / 6,
            "regression_count": 1,
            "regression_rate": 1 / 6,
            "regression_ms": 300,
            "mean_regression_words": 3,
            "max_regression_words": 3,
            "max_regression_origin": 5 / 6,
            "second_to_first_half_count": 1,
            "progression_count": 4,
            "mean_progression_words": 2,
            "max_progression_words": 3,
            "path_words": 11,
            "direction_change_count": 2,
        }
    )


def test_docs_define_all_trial_measures():
    names = get_measure_names(compute_measures(build_fixations([0], [1.0])))
    documented = re.findall(r"`(\w+)`", (ROOT / "docs/gaze.md").read_text())
    assert len(names) >= 31
    assert set(names) <= set(documented)


def test_trial_without_fixated_words_keeps_its_row():
    row = compute_measures(build_fixations([None], [200.0])).loc["r"]
    assert (row["fixation_count"], row["skip_rate"]) == (0, 1)
    assert np.isnan(row["mean_fixation_ms"])


@pytest.mark.parametrize("seed", range(10))
def test_measures_ignore_other_trials_and_off_text_fixations(seed):
    rng = np.random.default_rng(seed)
    count = 40
    words = [word if word < 6 else None for word in rng.integers(8, size=count)]
    fixations = build_fixations(words, rng.uniform(50, 400, count), rng.choice([*"xyz"], count))
    measures = compute_measures(fixations)
    for reader, trial in fixations.dropna().groupby("reader"):
        pd.testing.assert_series_equal(measures.loc[reader], compute_measures(trial).loc[reader])
    saccade_counts = measures[["refixation_count", "regression_count", "progression_count"]]
    assert (saccade_counts.sum(axis=1) == measures["fixation_count"] - 1).all()


@pytest.mark.parametrize("seed", range(30))
def test_label_alignment_handles_wrapped_word_and_missing_label(seed):
    rng = np.random.default_rng(seed)
    words = ["".join(rng.choice([*"abcdefghijklmnopqrstuvwxyz"], 6)) for _ in range(20)]
    word_indices = sorted([*range(20), int(rng.integers(3, 12))])
    fixated = [area for area in range(len(word_indices)) if area > 15 or rng.random() < 0.7]
    labels = {area: words[word_indices[area]].upper() + "," for area in fixated} | {17: None}
    assert align_labels(labels, words).words == {area: word_indices[area] for area in fixated}


def test_selection_keeps_highest_f_scores_excluding_constants():
    rng = np.random.default_rng(0)
    classes = rng.integers(2, size=200)
    values = rng.normal(size=(200, 30)) + classes[:, None] * rng.random(30)
    expected = np.sort(np.argsort(f_classif(values, classes)[0])[-25:])
    with_constant = np.c_[np.zeros(200), values]
    assert select_measures(with_constant, classes, 25).tolist() == (expected + 1).tolist()
    assert select_measures(with_constant, classes, 31).tolist() == list(range(1, 31))


def test_scaling_uses_only_training_rows():
    values = np.array([[1, 5, np.nan], [3, 5, np.nan], [np.nan, 9, 1], [1000, 5, 2]])
    scores = standardize_columns(values, np.array([True, True, False, False]))
    assert scores.tolist() == [[-1, 0, 0], [1, 0, 0], [0, 0, 0], [6, 0, 0]]


def test_reader_scaling_falls_back_to_pooled_statistics():
    values = np.array([[0.0], [2], [3], [100], [102], [51]])
    training = np.array([True, True, False, True, True, False])
    scores = standardize_by_reader(values, pd.Series([*"aaabbc"]), training)
    assert scores.ravel().tolist() == [-1, 1, 2, -1, 1, 0]


def test_shuffled_gaze_preserves_reader_length_bin_and_fold():
    rng = np.random.default_rng(0)
    readers, folds = rng.choice([*"ab"], 600), rng.integers(3, size=600)
    lengths = np.repeat([5, 10, 20, 40], 150)
    sources = shuffle_rows(readers, lengths, folds, seed=1)
    assert sorted(sources) == list(range(600))
    assert (sources != np.arange(600)).mean() > 0.9
    for strata in (readers, lengths, folds):
        assert (strata[sources] == strata).all()


def test_scanpath_controls_replace_order_or_words():
    path, rng = np.array([0, 0, 1, 3, 1, 3, 3, 0]), np.random.default_rng(0)
    shuffled = apply_scanpath_control("shuffled_order", path, 9, rng)
    assert sorted(shuffled) == sorted(path)
    assert shuffled.tolist() != path.tolist()
    sampled = apply_scanpath_control("random_words", path, 9, rng)
    assert len(sampled) == len(path)
    assert set(path) != set(sampled) <= set(range(9))
    assert apply_scanpath_control("natural_order", path, 4, rng).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("item_count", [40, 80, 200])
def test_shuffle_has_few_fixed_points_in_small_corpus(item_count):
    item = np.arange(item_count).repeat(20)
    sources = shuffle_rows(np.tile(range(20), item_count), item % 17 + 5, item % 5, seed=0)
    assert (sources == np.arange(len(item))).mean() < 0.17


def test_swapped_scanpath_is_rescaled_to_target_length():
    paths = swap_scanpaths(
        [np.array([0, 1, 3]), np.array([0, 7, 2])], np.array([4, 8]), np.array([1, 0])
    )
    assert [path.tolist() for path in paths] == [[0, 1], [1, 1, 3, 3, 7, 7]]
