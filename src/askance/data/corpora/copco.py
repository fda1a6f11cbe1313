"""CopCo: Danish paragraphs read by people with and without dyslexia, with EyeBench's folds."""

import json
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from askance.core.tables import assign_responses
from askance.data.corpora.corpus import Corpus, CorpusFormat
from askance.data.corpora.download import Download, read_manifest
from askance.data.corpora.trial_folds import assign_trial_folds
from askance.data.tabular.cells import parse_numbers
from askance.data.tabular.reader import TableReader, read_user_table

_FOLD_NAME = "fold_{}_trial_ids_by_regime.csv"
_REPORT_COLUMNS = {
    "reader": "RECORDING_SESSION_LABEL",
    "speech": "speechid",
    "paragraph": "paragraphid",
    "area": "CURRENT_FIX_INTEREST_AREA_ID",
    "duration_ms": "CURRENT_FIX_DURATION",
}


def read_copco(directory: Path) -> Corpus:
    """Read the fixation reports, words, labels and folds under `directory`.

    Only the trials of the folds are kept, which leaves out titles and the practice speech.
    """
    folds = _read_folds(directory)
    required = ("speechid", "paragraphid", "word", "char_ia_ids")
    words = read_user_table(_find_file(directory, "word2char_IA_mapping.csv"), required)
    words["item"] = words["speechid"] + "_" + words["paragraphid"]
    words = words[words["item"].isin(folds["item"])]
    by_item = words.groupby("item", sort=False)
    items = by_item.agg(words=("word", list), text=("word", " ".join), group=("speechid", "first"))
    # The interest areas are characters. A few are listed under two words.
    areas = words.assign(word=by_item.cumcount(), area=words["char_ia_ids"].map(json.loads))
    areas = areas[["item", "area", "word"]].explode("area").drop_duplicates(["item", "area"])
    fixations = pd.concat(map(_read_report, sorted(directory.rglob("FIX_report_*.txt"))))
    trials = folds[["item", "reader"]].drop_duplicates()
    fixations = fixations.merge(trials).merge(areas.astype({"area": float}), how="left")
    corpus = Corpus.build(items.rename_axis("id").reset_index(), fixations)
    path = _find_file(directory, "participant_stats.csv")
    labels = read_user_table(path, ("subj", "dyslexia")).set_index("subj")["dyslexia"]
    responses = trials.assign(answer=trials["reader"].map(labels))
    corpus = replace(corpus, items=assign_responses(corpus.items, "dyslexia", responses))
    return assign_trial_folds(corpus, folds)


def _find_file(directory: Path, name: str) -> Path:
    return min(directory.rglob(name), default=directory / name)


def _read_folds(directory: Path) -> pd.DataFrame:
    columns = {"unique_paragraph_id": "item", "participant_id": "reader", "regime": "regime"}
    paths = (_find_file(directory, _FOLD_NAME.format(fold)) for fold in range(len(_FOLD_DIGESTS)))
    tables = (read_user_table(path, list(columns)) for path in paths)
    return pd.concat(rows.rename(columns=columns).assign(fold=n) for n, rows in enumerate(tables))


def _read_report(path: Path) -> pd.DataFrame:
    source = TableReader.open(path, _REPORT_COLUMNS.values(), free_text=False)
    rows = source.read({key: source.require_column(name) for key, name in _REPORT_COLUMNS.items()})
    return rows[["reader"]].assign(
        item=rows["speech"] + "_" + rows["paragraph"],
        area=parse_numbers(rows["area"], path, integer=True),
        duration_ms=parse_numbers(rows["duration_ms"], path),
    )


_COPCO_SOURCE = {
    "repository": "norahollenstein/copco-processing",
    "commit": "0b3bd294a3c09e186c551c085b709423181947f9",
}
_pin_eyebench_file = partial(
    Download.from_github,
    repository="EyeBench/eyebench",
    commit="47eb2d383666df5b83e55b5cb6813e9273bc5279",
)
_FOLD_DIGESTS = (
    "d335c48f2e9466b9bc3b0139523a4f5adc1a98d987ceec8ab6f0f7c6e7a03717",
    "392bc40b4434ad4a546c9dc53c6e203411c53a6483222d2f74ae4d9eaaeae2fa",
    "1d186d021b9392e718fb72411adb6b05e2c7dcc74266394f44bdc2a22257571c",
    "e3de6c364082d9c6ca7ed1a2f9742da0f8d4e0ac7fde602cdd81a71b94556c4f",
)
_FILES = (
    *read_manifest(
        Path(__file__).with_name("copco_reports.sha256"),
        "copco/FixationReports",
        path="FixationReports",
        **_COPCO_SOURCE,
    ),
    Download.from_github(
        "copco",
        path="word2char_IA_mapping.csv",
        sha256="6c9f3227d5f9efc1f63866fd10e066900d71fc11ccf7d779f0dcfc6f36c1b704",
        **_COPCO_SOURCE,
    ),
    _pin_eyebench_file(
        "copco/labels",
        path="data/CopCo/labels/participant_stats.csv",
        sha256="4f20057dae2c94e44469593ea1f1fb7632abf313fef2eac5b8814283faba3927",
    ),
    *(
        _pin_eyebench_file(
            "copco/folds",
            path=f"data/CopCo/folds_metadata/trial_ids/{_FOLD_NAME.format(fold)}",
            sha256=digest,
        )
        for fold, digest in enumerate(_FOLD_DIGESTS)
    ),
)
COPCO = CorpusFormat(
    read_copco,
    _FILES,
    "CopCo (Hollenstein, Barrett and Björnsdóttir, 2022), with EyeBench's labels and folds",
    {
        "dyslexia": "In EyeBench's folds, about two fifths of the test trials are by readers who "
        "are also in training. The readers without dyslexia include non-native speakers."
    },
)
