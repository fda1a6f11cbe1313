"""Corpus formats on the published files, against the counts that their authors report."""

import re

import pandas as pd
import pytest

from askance.data.corpora.download import fetch_files
from askance.data.corpora.formats import FORMATS
from tests.helpers import compute_measures


@pytest.fixture
def load_corpus(real_data, tmp_path, monkeypatch):
    monkeypatch.setenv("ASKANCE_DATA", str(real_data / "corpora"))

    def read_corpus(name):
        fetch_files(FORMATS[name].downloads, tmp_path / name)
        return FORMATS[name].read(tmp_path / name)

    return read_corpus


@pytest.mark.parametrize(
    ("name", "scene_count", "sarcastic_count", "sentence_count"),
    [("mustardpp", 1202, 601, 6041), ("mustardpp_balanced", 1366, 691, 6581)],
)
def test_mustardpp_matches_published_counts(
    load_corpus, name, scene_count, sarcastic_count, sentence_count
):
    items = load_corpus(name).items
    assert (len(items), (items["label:sarcasm"] == "1").sum()) == (scene_count, sarcastic_count)
    assert "1_S11E03_067" in set(items["id"])
    texts = pd.concat([items["text"], items["context"].explode()])
    assert len(texts) == sentence_count
    assert not texts.str.contains(r"#[A-Z]+[?!]|\n|<i>|''|[ÃÕ\x80-\x9f]|LEONARD:|Dinesh:").any()


@pytest.mark.slow
def test_etsa2_matches_published_counts_and_scanpath(load_corpus, real_data):
    corpus = load_corpus("etsa2")
    items, fixations = corpus.items, corpus.fixations
    assert items["label:sentiment"].value_counts().to_dict() == {"-1": 611, "1": 383}
    assert (items["label:sarcasm"] == "Yes").sum() == 350
    assert not items["text"].str.contains(r"\\|&#|Aspect").any()
    assert len(fixations) == 161_003

    trials = compute_measures(corpus).set_index(["item", "reader"])
    assert len(trials) == 6820
    assert trials.loc[("663", "P6"), "fixation_count"] == 0

    # Figure 1 of the PLM-AS paper, which counts words from 1. Its last entry is not in the data.
    expected_path = [1, 1, 2, 2, 3, 4, 5, 7, 7, 8, 9, 11, 10, 12, 13, 14, 13, 14, 16, 16, 10, 3]
    trial = fixations[(fixations["item"] == "763") & (fixations["reader"] == "P2")]
    assert (trial["word"][:22] + 1).tolist() == expected_path

    path = real_data / "corpora/etsa2/Fixation_sequence.csv"
    area_labels = pd.read_csv(path, na_filter=False)["Word"]
    on_text = fixations.assign(displayed=area_labels).dropna(subset="word")
    assert not on_text["displayed"].str.startswith("Aspect--").any()
    words = dict(zip(items["id"], items["words"], strict=True))
    matches = [
        re.sub("[^a-z]", "", displayed.lower()) == re.sub("[^a-z]", "", words[item][word].lower())
        for item, word, displayed in on_text[["item", "word", "displayed"]].itertuples(index=False)
    ]
    # The rest are spelling differences and spreadsheet errors.
    # Removing the two aspect prefixes, without alignment, gives 98.9%.
    assert sum(matches) / len(matches) > 0.996


def test_zuco_matches_published_counts(load_corpus):
    sentiment, normal = load_corpus("zuco_sr"), load_corpus("zuco_nr")
    counts = sentiment.items["label:sentiment"].value_counts().to_dict()
    assert counts == {"-1": 123, "0": 137, "1": 140}
    assert not sentiment.items["text"].str.contains(r"CONTROL|11111|^\".*;").any()
    assert sentiment.fixations["duration_ms"].median() == 194
    assert (len(normal.items), len(normal.fixations)) == (300, 94_442)
    assert normal.fixations["reader"].nunique() == 12
