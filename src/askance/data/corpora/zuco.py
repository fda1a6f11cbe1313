"""ZuCo 1.0 as exported to tables: sentiment reading (SR) and normal reading (NR)."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

import pandas as pd

from askance.core.errors import AskanceError
from askance.data.corpora.corpus import Corpus, CorpusFormat
from askance.data.corpora.download import Download, pin_github_files
from askance.data.tabular.cells import parse_numbers
from askance.data.tabular.reader import read_user_table
from askance.data.tabular.text import read_text
from askance.data.text import clean_text

MS_PER_SAMPLE = 2
# Some rows lack the control field, and a sentence that holds a semicolon is in quotes.
_LABELLED_SENTENCE = re.compile(r"^\d+;(.*?)(?:;|;CONTROL)?;(-?\d)$", re.MULTILINE)


@dataclass(frozen=True)
class SentimentLabels:
    """The `sentences` and `sentiments` of the label file `path`.

    Its sentence ids differ from those of the gaze files, so the two are joined by order.
    """

    path: Path
    sentences: list[str]
    sentiments: list[str]

    @classmethod
    def read(cls, path: Path) -> "SentimentLabels":
        """Parse the semicolon-delimited label file `path`."""
        rows = _LABELLED_SENTENCE.findall(read_text(path))
        for sentence, label in rows:
            if label not in ("-1", "0", "1"):
                raise AskanceError(f"{path} labels {sentence!r} as {label}. Use -1, 0 or 1")
        sentences = [re.sub(r'^"(.*;.*)"$', r"\1", sentence) for sentence, _ in rows]
        return cls(path, sentences, [label for _, label in rows])

    def validate_order(self, texts: Sequence[str | None], source: Path) -> None:
        """Raise `AskanceError` unless `texts`, read from `source`, match `sentences` in order.

        A text that is None is not compared.
        """
        remedy = "Use both files as published"
        if len(self.sentences) != len(texts):
            counts = f"{len(self.sentences)} labels for the {len(texts)} sentences"
            raise AskanceError(f"{self.path} has {counts} of {source}. {remedy}")
        for text, sentence in zip(texts, self.sentences, strict=True):
            if text is None or text == sentence:
                continue
            if SequenceMatcher(None, text, sentence, False).ratio() < 0.9:
                mismatch = f"{sentence!r} is where {source} has {text!r}"
                raise AskanceError(f"{self.path} is out of order: {mismatch}. {remedy}")


def read_zuco_nr(directory: Path) -> Corpus:
    """Read the unlabelled normal-reading task from `directory`."""
    return Corpus.build(_read_sentences(directory), _read_fixations(directory))


def read_zuco_sr(directory: Path) -> Corpus:
    """Read the sentiment-reading task and its labels from `directory`."""
    items = _read_sentences(directory)
    labels = SentimentLabels.read(directory / "sentiment_labels_task1.csv")
    labels.validate_order(items["text"].tolist(), directory / "Word_Infor.csv")
    # The word table has spurious digits in a few words, and the label file does not.
    texts = [
        clean_text(sentence) if len(sentence.split()) == len(text.split()) else text
        for text, sentence in zip(items["text"], labels.sentences, strict=True)
    ]
    items = items.assign(text=texts, **{"label:sentiment": labels.sentiments})
    return Corpus.build(items, _read_fixations(directory))


def _read_sentences(directory: Path) -> pd.DataFrame:
    path = directory / "Word_Infor.csv"
    words = read_user_table(path, ("sn", "nw", "word"))
    words["sentence"] = parse_numbers(words["sn"], path, integer=True)
    words["position"] = parse_numbers(words["nw"], path, integer=True)
    words = words.sort_values(["sentence", "position"])
    texts = words.groupby("sn", sort=False)["word"].agg(" ".join).map(clean_text)
    return pd.DataFrame({"id": texts.index, "text": texts.to_numpy()})


def _read_fixations(directory: Path) -> pd.DataFrame:
    path = directory / "scanpath.csv"
    rows = read_user_table(path, ("id", "sn", "wn", "dur"))
    return pd.DataFrame({"item": rows["sn"], "reader": rows["id"]}).assign(
        word=parse_numbers(rows["wn"], path, integer=True) - 1,
        duration_ms=parse_numbers(rows["dur"], path) * MS_PER_SAMPLE,
    )


CITATION = "ZuCo 1.0 (Hollenstein et al., 2018)"
_READER_CAVEAT = "This export of ZuCo has only 2 of its 12 readers."
_SR_CAVEATS = {"sentiment": _READER_CAVEAT, "gaze": _READER_CAVEAT}
_SR_FILES = pin_github_files(
    "zuco_sr",
    repository="chuan111111/ScanDL",
    commit="0deea022745b1a86a7ab9403925625937d741270",
    path="data/zuco/task1/Matlab_files",
    digests={
        "Word_Infor.csv": "9ecc3f3a87855474182e39aa994d72ad6929b9423337027fedf3fc15ac3fb1e4",
        "scanpath.csv": "0e660072e8efedd47f7bbf319509fdb30eab64b0a68923a7084917b8ff5650b0",
    },
)
_NR_FILES = pin_github_files(
    "zuco_nr",
    repository="iuliia-mozhina/eyettention-v2.0",
    commit="1f0a42f79870f380b0f4eda86c51326b5b8cd092",
    path="Data/zuco/task2/Matlab_files",
    digests={
        "Word_Infor.csv": "13da8b178ebde9800eca8af0e77031821f7dc7e5aa8151187f53585ad6d906ba",
        "scanpath.csv": "1f02118dd6efc6a0ccba98354f84ae4bb24f1c2a6761a1be4eaaa93a83361217",
    },
)
LABELS = Download.from_github(
    "zuco_sr",
    repository="MikeWangWZHL/EEG-To-Text",
    commit="a07cf91452a4ee67eb413c38ff7bab56c6987545",
    path="dataset/ZuCo/task_materials/sentiment_labels_task1.csv",
    sha256="100b7f7304fe6c69f3e663af3e3407996478682b82ca64956ca929cabb4c4543",
)
ZUCO_SR = CorpusFormat(read_zuco_sr, (*_SR_FILES, LABELS), CITATION, _SR_CAVEATS)
ZUCO_NR = CorpusFormat(read_zuco_nr, _NR_FILES, CITATION)
