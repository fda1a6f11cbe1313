import numpy as np
import pandas as pd
import pytest
from scipy import stats

from askance.core.tables import assign_responses, get_responses
from askance.data.corpora.etsa2 import read_etsa2
from askance.data.measures.reader_statistics import (
    adjust_p_values,
    compute_fleiss_kappa,
    compute_hedges_g,
    compute_t_tests,
)
from tests.helpers import compute_measures
from tests.systems import CORPUS, IDS, SARCASTIC


def build_responses(*by_item):
    rows = [(item, response) for item, responses in enumerate(by_item) for response in responses]
    return pd.DataFrame(rows, columns=["item", "answer"])


def test_fleiss_kappa_matches_worked_example():
    # Pairs agree in 1, 1/3 and 1 of cases, against (5/9)^2 + (4/9)^2 by chance.
    assert compute_fleiss_kappa(build_responses("aaa", "aab", "bbb")) == pytest.approx(
        (63 - 41) / (81 - 41)
    )
    assert compute_fleiss_kappa(build_responses("aaa", "bb", "a")) == 1
    assert compute_fleiss_kappa(build_responses("aa", "aa")) is None
    assert compute_fleiss_kappa(build_responses()) is None


def test_holm_correction_and_hedges_g_match_worked_examples():
    adjusted = adjust_p_values(pd.Series([0.04, 0.01, 0.03, 0.9]))
    assert adjusted.tolist() == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert compute_hedges_g(pd.Series([3, 4, 5]), pd.Series([1, 2, 3])) == pytest.approx(2 * 0.8)


def test_t_tests_detect_only_planted_effect():
    trials = compute_measures(CORPUS)
    random_labels = np.random.default_rng(0).choice(["a", "b"], len(IDS))
    table = compute_t_tests(CORPUS.items.assign(**{"label:random": random_labels}), trials)
    significant = (table["p_holm"] < 0.05).groupby(table["label"]).sum().to_dict()
    assert significant == {"sarcasm": 2 * (5 + 1), "random": 0}  # five readers, and all pooled
    durations_ms = trials[trials["reader"] == "r1"].set_index("item")["mean_fixation_ms"]
    expected = stats.ttest_ind(
        durations_ms[IDS[SARCASTIC]], durations_ms[IDS[~SARCASTIC]], equal_var=False
    )
    assert table.loc[1, ["first", "t", "p"]].tolist() == [
        "sarcastic",
        *map(pytest.approx, expected),
    ]


@pytest.mark.slow
def test_etsa2_has_responses_of_seven_readers(real_data):
    corpus = read_etsa2(real_data / "corpora/etsa2")
    responses = get_responses(corpus.items, "answer")
    gold = responses["item"].map(corpus.items.set_index("id")["label:sentiment"])
    accuracies = (responses["answer"] == gold).groupby(responses["reader"]).mean()
    assert len(accuracies) == 7
    assert accuracies[["P1", "P5"]].tolist() == pytest.approx([0.77, 0.77], abs=0.01)


def test_pooled_t_test_counts_each_reader_once_for_label_of_readers():
    trials = compute_measures(CORPUS)
    responses = trials.assign(answer=np.where(trials["reader"] < "r3", "b", "a"))
    table = compute_t_tests(assign_responses(CORPUS.items, "group", responses), trials)
    [row] = table.query("label == 'group' and measure == 'mean_fixation_ms'").to_dict("records")
    means = trials.groupby("reader")["mean_fixation_ms"].mean()
    expected = stats.ttest_ind(means[:2], means[2:], equal_var=False)
    assert (row["reader"], row["p"]) == ("all readers", pytest.approx(expected.pvalue))
