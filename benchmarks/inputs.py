"""The benchmarks' texts and gaze: real if there is a data directory, and otherwise generated."""

import numpy as np
import pandas as pd

from askance.core.tables import LABEL_PREFIX
from benchmarks.benchmark import Options

# One token each in any English vocabulary. The first two carry the generated label.
WORDS = ("good", "bad", "the", "a", "film", "day", "work", "is", "was", "so", "very", "and", "we")


def load_utterances(options: Options) -> tuple[str, list[str]]:
    """Return a description and a list of short texts, for `options`."""
    if options.data_directory:
        from askance.data.corpora.mustard import read_mustardpp

        items = read_mustardpp(options.data_directory / "corpora/mustardpp").items
        return "MUStARD++ utterances", items["text"].tolist()
    return "generated texts", list(map(" ".join, _generate_sentences(1200, 15)))


def load_gaze_corpus(options: Options) -> tuple[str, pd.DataFrame, pd.DataFrame]:
    """Return a description, items with a sentiment label, and their fixations, for `options`."""
    if options.data_directory:
        from askance.data.corpora.etsa2 import read_etsa2

        corpus = read_etsa2(options.data_directory / "corpora/etsa2")
        return "ETSA-II texts", corpus.items, corpus.fixations
    sentences, rng = _generate_sentences(1000, 22), np.random.default_rng(0)
    labels = [str(words.count("good") > words.count("bad")) for words in sentences]
    items = pd.DataFrame(
        {"text": map(" ".join, sentences), "words": sentences, LABEL_PREFIX + "sentiment": labels}
    ).assign(id=lambda table: table.index.astype(str))
    fixations = [
        (item, f"reader {reader}", word)
        for item, words in zip(items["id"], sentences, strict=True)
        for reader in range(7)
        for word in rng.choice([-2, 0, 1, 2, 3], len(words)).cumsum().clip(0, len(words) - 1)
    ]
    table = pd.DataFrame(fixations, columns=["item", "reader", "word"])
    return "generated texts", items, table.assign(duration_ms=200.0)


def _generate_sentences(count: int, median_words: int) -> list[list[str]]:
    rng = np.random.default_rng(0)
    lengths = rng.lognormal(np.log(median_words), 0.5, count).clip(3, 100).astype(int)
    return [rng.choice(WORDS, length).tolist() for length in lengths]
