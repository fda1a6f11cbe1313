"""ZuCo 1.0's sentiment reading as its authors released it: one MATLAB file for each reader."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from askance.core.errors import AskanceError
from askance.data.corpora import zuco
from askance.data.corpora.corpus import Corpus, CorpusFormat, RequiredFile, get_single_path
from askance.data.corpora.matlab import Struct, read_structs
from askance.data.eyetracking.label_alignment import align_labels
from askance.data.text import clean_text

_RESULTS = RequiredFile(
    "**/results?*_SR.mat",
    f"Download the Matlab files of task1-SR in {zuco.CITATION} from https://osf.io/q3zws/",
)
_LABELS = RequiredFile.from_download(zuco.LABELS, "**/")


def read_zuco_matlab(directory: Path) -> Corpus:
    """Read the label file and each reader's `results*_SR.mat`, at any depth in `directory`."""
    labels = zuco.SentimentLabels.read(_LABELS.require_path(directory))
    by_reader = defaultdict(list)
    for path in _RESULTS.require_paths(directory):
        by_reader[path.stem.removeprefix("results").removesuffix("_SR")].append(path)
    files = {name: get_single_path(by_reader[name], "are of the same reader") for name in by_reader}
    texts = list(map(clean_text, labels.sentences))
    ids = [str(index + 1) for index in range(len(texts))]  # from 1, as in `zuco_sr`
    items = pd.DataFrame({"id": ids, "text": texts, "label:sentiment": labels.sentiments})
    fixations = [
        _read_fixations(path, labels, items).assign(reader=reader)
        for reader, path in sorted(files.items())
    ]
    return Corpus.build(items, pd.concat(fixations))


def _read_fixations(path: Path, labels: zuco.SentimentLabels, items: pd.DataFrame) -> pd.DataFrame:
    trials = read_structs(path, "sentenceData", ("content", "wordbounds", "allFixations"))
    # A missing trial has NaN for `allFixations`, and sometimes for `content` too.
    contents = (trial["content"] for trial in trials)
    displayed = [clean_text(content) if isinstance(content, str) else None for content in contents]
    labels.validate_order(displayed, path)
    tables = []
    for item, text, line, trial in zip(items["id"], items["text"], displayed, trials, strict=True):
        if isinstance(trial["allFixations"], dict):
            words = align_labels(dict(enumerate((line or text).split())), text.split()).words
            try:
                tables.append(_parse_trial(trial, words).assign(item=item))
            except (KeyError, ValueError) as error:
                raise AskanceError(
                    f"{path}, sentence {item}: allFixations or wordbounds is incomplete ({error}). "
                    "Use the file as published"
                ) from None
    if not tables:
        raise AskanceError(f"{path} has no recorded trial. Remove it")
    return pd.concat(tables)


def _parse_trial(trial: Struct, word_by_box: dict[int, int]) -> pd.DataFrame:
    """Assign each fixation of `trial` to the first word box that contains it.

    `word.fixPositions` cannot do this. It ranks only the fixations that are on a word and last
    100 ms or more, so it does not index `allFixations`.
    """
    fields = ("x", "y", "duration", "pupilsize")
    x, y, sample_counts, pupil = (np.ravel(trial["allFixations"][field]) for field in fields)
    durations = sample_counts * zuco.MS_PER_SAMPLE
    table = pd.DataFrame({"duration_ms": durations, "x": x, "y": y, "pupil": pupil})
    left, top, right, bottom = np.atleast_2d(trial["wordbounds"]).T
    x, y = x[:, None], y[:, None]
    inside = (left <= x) & (x <= right) & (top <= y) & (y <= bottom)
    words = [word_by_box.get(boxes.argmax()) if boxes.any() else None for boxes in inside]
    return table.assign(word=pd.array(words, "Int32"))


ZUCO_MATLAB = CorpusFormat(
    read_zuco_matlab, citation=zuco.CITATION, required_files=(_RESULTS, _LABELS)
)
