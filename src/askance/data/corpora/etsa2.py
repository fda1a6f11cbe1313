"""ETSA-II: seven readers' fixations on short texts, labelled for sentiment and sarcasm."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from askance.core.tables import assign_responses
from askance.data.corpora.corpus import Corpus, CorpusFormat
from askance.data.corpora.download import pin_github_files
from askance.data.eyetracking.label_alignment import align_labels
from askance.data.tabular.cells import parse_numbers
from askance.data.tabular.reader import read_user_table
from askance.data.text import clean_text

_SPREADSHEET_ERROR = re.compile(r"#N/A|#NAME\?|Err:\d+|0")


def read_etsa2(directory: Path) -> Corpus:
    """Read the annotations and the fixation sequences in `directory`."""
    required = ("text_id", "text", "default_polarity", "aspect", "source", "sarcasm")
    texts = read_user_table(directory / "text_and_annorations.csv", required)
    texts["text"] = texts["text"].map(_unescape_text)
    # The aspect leaks the sarcasm label, so only fixation alignment and the audit use it.
    items = {
        "id": texts["text_id"],
        "text": texts["text"],
        "group": texts["source"],
        "label:sarcasm": texts["sarcasm"],
        "label:sentiment": texts["default_polarity"],
    }
    fixations = _read_fixations(directory / "Fixation_sequence.csv", texts)
    corpus = Corpus.build(pd.DataFrame(items), fixations)
    by_reader = texts.filter(regex=r"^p\d$").rename(columns=str.upper).assign(item=texts["text_id"])
    responses = by_reader.melt("item", var_name="reader", value_name="answer")
    responses = responses[responses["answer"] != ""]
    items = assign_responses(corpus.items, "answer", responses)
    polarity = responses["item"].map(texts.set_index("text_id")["default_polarity"])
    is_wrong = (responses["answer"] != polarity).map({True: "yes", False: "no"})
    items = assign_responses(items, "wrong", responses.assign(answer=is_wrong))
    return replace(corpus, items=items, columns=texts.set_index("text_id")[["aspect", "source"]])


def _unescape_text(text: str) -> str:
    return clean_text(re.sub(r"\\(.)", lambda escape: " " if escape[1] == "n" else escape[1], text))


def _read_fixations(path: Path, texts: pd.DataFrame) -> pd.DataFrame:
    required = ("participant_id", "text_id", "word_id", "word", "fixation_duration")
    rows = read_user_table(path, required)
    rows["area"] = parse_numbers(rows["word_id"], path, integer=True).fillna(0).astype(int) - 1
    area_labels: dict[str, dict[int, str | None]] = defaultdict(dict)
    areas = rows[rows["area"] >= 0].drop_duplicates(["text_id", "area"])
    for item, area, word in zip(areas["text_id"], areas["area"], areas["word"], strict=True):
        area_labels[item][area] = None if _SPREADSHEET_ERROR.fullmatch(word) else word
    word_indices = {
        (item, area): index
        for item, text, aspect in texts[["text_id", "text", "aspect"]].itertuples(index=False)
        for area, index in _align_areas(area_labels[item], text.split(), aspect).items()
    }
    return pd.DataFrame({"item": rows["text_id"], "reader": rows["participant_id"]}).assign(
        word=[word_indices.get(key) for key in zip(rows["text_id"], rows["area"], strict=True)],
        duration_ms=parse_numbers(rows["fixation_duration"], path),
    )


def _align_areas(labels: Mapping[int, str | None], words: list[str], aspect: str) -> dict[int, int]:
    """Map areas to indices in `words`. The display began with `aspect`, in one of two forms."""
    prefixes = [f"Aspect--{aspect}".split(), f"Aspect : {aspect}".split()]
    candidates = ((align_labels(labels, prefix + words), len(prefix)) for prefix in prefixes)
    alignment, start = min(candidates, key=lambda candidate: candidate[0].cost)
    return {area: word - start for area, word in alignment.words.items() if word >= start}


_FILES = pin_github_files(
    "etsa2",
    repository="aeye-lab/EMNLP-SyntheticScanpaths-NLU-PretrainedLM",
    commit="e5ef0025c1c6c4780a3388b2e6941f0de55c8508",
    path="data/Eye-Tracking-Sentiment-AnalysisII",
    digests={
        "Fixation_sequence.csv": "890dfaad2c00dc1075822c9b336a055e3a688aabd9d94fea78b20a4b90190b57",
        "text_and_annorations.csv": (
            "dffb7d0b72db424dfa7228b1352be17414582fd48405528c3cbe8d84661b2316"
        ),
    },
)
ETSA2 = CorpusFormat(
    read_etsa2,
    _FILES,
    "Eye-Tracking and Sentiment Analysis II (Mishra, Kanojia and Bhattacharyya, 2016)",
    {"sarcasm": "Sarcasm in ETSA-II is confounded with topic and length."},
)
