"""ETSA-I: short texts labelled for sentiment, with one Translog-II log for each trial."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from askance.core.errors import AskanceError, format_list
from askance.data.corpora.corpus import Corpus, CorpusFormat, RequiredFile, get_single_path
from askance.data.corpora.translog import read_log
from askance.data.eyetracking.label_alignment import match_characters
from askance.data.tabular.cells import parse_numbers
from askance.data.tabular.reader import read_user_table
from askance.data.text import clean_text

# Positive, negative and objective, in the coding of ZuCo and ETSA-II.
_SENTIMENTS = {"P": "1", "N": "-1", "O": "0"}
_LOG_NAME = re.compile(r"(P\d+)_(\d+)")
# Low enough for changed spelling and punctuation, and well above two unrelated sentences.
_MIN_TEXT_SIMILARITY = 0.7

_CITATION = "Eye-Tracking and Sentiment Analysis I (Joshi et al., 2014)"
_ANNOTATIONS = RequiredFile(
    "**/Annotation.csv", f"Get {_CITATION} from its authors at CFILT, IIT Bombay, and unpack it"
)
_LOGS = RequiredFile(
    "**/P[0-9]*_[0-9]*.xml", f"Unpack Translog-II.tar.gz, which is inside {_CITATION}"
)


def read_etsa1(directory: Path) -> Corpus:
    """Read `Annotation.csv` and the Translog-II logs, at any depth in `directory`."""
    annotations = _ANNOTATIONS.require_path(directory)
    items = _read_annotations(annotations)
    texts = dict(zip(items["id"], items["text"], strict=True))
    logs = _find_logs(directory)
    if unknown := [path for (item, _), path in logs.items() if item not in texts]:
        raise AskanceError(
            f"{annotations} has no row for the ID of {format_list(unknown)}. "
            "Add the rows, or remove those logs"
        )
    # A missing trial is normal in eye tracking, but an item with no trial is an error.
    if len(unread := items["id"][~items["id"].isin({item for item, _ in logs})]):
        raise AskanceError(
            f"{annotations} lists IDs that have no log P<n>_<ID>.xml: {format_list(unread)}. "
            "Unpack all the logs, or delete those rows"
        )
    rows = [
        (item, reader, *fixation)
        for (item, reader), path in logs.items()
        for fixation in _read_fixations(path, texts[item])
    ]
    fixations = pd.DataFrame(rows, columns=["item", "reader", "word", "duration_ms", "x", "y"])
    return Corpus.build(items, fixations.astype(dict.fromkeys(["duration_ms", "x", "y"], float)))


def _read_annotations(path: Path) -> pd.DataFrame:
    rows = read_user_table(path, ("id", "sentences", "consensus"), "cp1252")
    ids = parse_numbers(rows["id"], path, integer=True)
    texts = rows["sentences"].map(clean_text)
    labels = rows["consensus"].str.upper().map(_SENTIMENTS)
    for invalid, column, remedy in (
        (ids.isna() | ids.duplicated(), "id", "Use a unique number, as in the logs' names"),
        (texts == "", "sentences", "Fill in the text"),
        (labels.isna(), "consensus", "Use P (positive), N (negative) or O (objective)"),
    ):
        if invalid.any():
            row = invalid.idxmax()
            raise AskanceError(f"{path}, row {row}: {column} is {rows[column][row]!r}. {remedy}")
    ids = ids.astype(int).astype(str)
    return pd.DataFrame({"id": ids, "text": texts, "label:sentiment": labels})


def _find_logs(directory: Path) -> dict[tuple[str, str], Path]:
    """Return the path of each trial's log, by item and reader."""
    by_trial = defaultdict(list)
    for path in _LOGS.require_paths(directory):
        if not (match := _LOG_NAME.fullmatch(path.stem)):
            raise AskanceError(f"{path} is not named like P1_25.xml. Rename or remove it")
        by_trial[int(match[2]), match[1]].append(path)
    return {
        (str(item), reader): get_single_path(paths, "are logs of the same trial")
        for (item, reader), paths in sorted(by_trial.items())
    }


def _read_fixations(path: Path, text: str) -> Iterator[tuple[float | None, ...]]:
    """Yield the word index in `text`, duration, x and y of each fixation in the log `path`."""
    log = read_log(path)
    match = match_characters(log.text, text.split())
    if match.similarity < _MIN_TEXT_SIMILARITY:
        raise AskanceError(
            f"{path} shows {log.text!r}, but Annotation.csv has {text!r} for its ID. "
            "Correct the row or the log's name"
        )
    for fixation in log.fixations:
        word = None if fixation.cursor is None else match.words[fixation.cursor]
        yield word, fixation.duration_ms, fixation.x, fixation.y


ETSA1 = CorpusFormat(read_etsa1, citation=_CITATION, required_files=(_ANNOTATIONS, _LOGS))
