"""MUStARD, MUStARD++ and its Balanced extension: sitcom scenes, labelled for sarcasm."""

import json
import re
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from askance.core.errors import AskanceError
from askance.data.corpora.corpus import Corpus, CorpusFormat, raise_if_any
from askance.data.corpora.download import Download, read_manifest
from askance.data.tabular.reader import read_user_table
from askance.data.tabular.text import read_text
from askance.data.text import clean_text

# End times, emotions and context speakers leak the label, so only the audit reads them.
_COLUMNS = ("scene", "key", "sentence", "speaker", "show", "sarcasm")
_EXCEL_ERRORS = ("#NAME?", "#VALUE!")
_SUBTITLE_MARKUP = re.compile(r"</?i>")


def read_mustard(directory: Path) -> Corpus:
    """Read MUStARD from `sarcasm_data.json` in `directory`."""
    path = directory / "sarcasm_data.json"
    try:
        rows = []
        for scene, record in json.loads(read_text(path, "cp1252")).items():
            turns = enumerate(zip(record["context"], record["context_speakers"], strict=True))
            show, label = record["show"], str(int(record["sarcasm"]))
            rows += [(scene, f"{scene}_c_{index}", *turn, show, "") for index, turn in turns]
            rows.append((scene, scene, record["utterance"], record["speaker"], show, label))
    except (AttributeError, LookupError, TypeError, ValueError):
        raise AskanceError(f"{path} has an invalid schema. Use the file as published") from None
    return _build_corpus(pd.DataFrame(rows, columns=_COLUMNS))


def read_mustardpp(directory: Path) -> Corpus:
    """Read MUStARD++ from `mustard++_text.csv` in `directory`."""
    return _build_corpus(_read_mustardpp_rows(directory))


def read_balanced(directory: Path) -> Corpus:
    """Read MUStARD++ Balanced in `directory`, restoring cells that Excel replaced with errors."""
    rows = read_user_table(directory / "extended_dataset.csv", _COLUMNS, codec="latin_1")
    originals = _read_mustardpp_rows(directory).drop_duplicates("key").set_index("key")["sentence"]
    corrupt = rows["sentence"].isin(_EXCEL_ERRORS)
    rows.loc[corrupt, "sentence"] = rows.loc[corrupt, "key"].map(originals).fillna("")
    return _build_corpus(rows)


def _read_mustardpp_rows(directory: Path) -> pd.DataFrame:
    return read_user_table(directory / "mustard++_text.csv", _COLUMNS)


def _build_corpus(rows: pd.DataFrame) -> Corpus:
    rows = rows.assign(sentence=_clean_subtitles(rows["sentence"], rows["speaker"]))
    # The label marks the utterance: one utterance's key does not end in _u.
    labelled = rows["sarcasm"] != ""
    utterances, turns = rows[labelled], rows[~labelled & (rows["sentence"] != "")]
    orphans = turns["scene"][~turns["scene"].isin(utterances["scene"])]
    raise_if_any(orphans, "these scenes have no labelled row")
    turns = turns.assign(order=pd.to_numeric(turns["key"].str.extract(r"_c_(\d+)$")[0]))
    contexts = (
        turns.sort_values("order", kind="stable").groupby("scene")["sentence"].agg(list).to_dict()
    )
    items = {
        "id": utterances["scene"],
        "text": utterances["sentence"],
        "context": [contexts.get(scene, []) for scene in utterances["scene"]],
        "speaker": utterances["speaker"],
        # One row has 0 for its show; the other rows of its scene name it.
        "group": utterances["scene"].map(rows[rows["show"] != "0"].groupby("scene")["show"].last()),
        "sarcasm_type": utterances.get("sarcasm_type"),
        "label:sarcasm": utterances["sarcasm"],
    }
    columns = utterances.set_index("scene").drop(columns=["key", "sentence", "sarcasm"])
    columns["context_speakers"] = rows[~labelled].groupby("scene")["speaker"].agg("\n".join)
    return replace(Corpus.build(pd.DataFrame(items)), columns=columns.fillna(""))


def _clean_subtitles(subtitles: pd.Series, speakers: pd.Series) -> pd.Series:
    """Remove markup and speaker tags from `subtitles`, since the speaker is never model input."""
    names = "|".join(name for name in speakers.unique() if name.isalpha())
    tag = re.compile(rf"(?:^|(?<=[.?!-] ))(?:[A-Z]{{3,}}(?: [A-Z]+)*|(?i:{names})): ")
    return subtitles.map(lambda text: tag.sub("", clean_text(_SUBTITLE_MARKUP.sub("", text))))


MUSTARDPP_TEXT = Download.from_github(
    "mustardpp",
    repository="cfiltnlp/MUStARD_Plus_Plus",
    commit="723267b3543ee51a3c0d628d6e45172d8261d875",
    path="mustard++_text.csv",
    sha256="b134fa60bc4d0d7ba4c08953402dd298731670b9337f8bb2bad693e1890f6e4e",
)
_BALANCED_TEXT = Download.from_github(
    "mustardpp_balanced",
    repository="alexlrwilliams/Final-Year-Project",
    commit="a24a7d1c49a5a4cb9863f65631f0f05030048e19",
    path="data/extended_dataset.csv",
    sha256="8bed073e2a1e57124dfb41ceda59cc07548b18611710d0f0337de8fa10f90893",
)
_MUSTARD_TEXT = Download.from_github(
    "mustard",
    repository="soujanyaporia/MUStARD",
    commit="b34b5134beeec42a36cdac79330637de9cc9894e",
    path="data/sarcasm_data.json",
    sha256="ec9533032c5f143f197cb5fa5d4b29ab9bf56a20b0dc05d5b31d052f5957d39c",
)
# Third parties' copies. The official clips are on a drive that a program cannot download from.
_MUSTARD_CLIPS = partial(
    read_manifest,
    Path(__file__).with_name("mustard_utterances.sha256"),
    "mustard/utterances",
    repository="ik4sumi/SarCAN-Multimodal-Sarcasm-Detection",
    commit="4bc26c176624b6439716b61d355cdaa3fb227959",
    path="data/utterances_final",
)
_MUSTARDPP_AUDIO = partial(
    read_manifest,
    Path(__file__).with_name("mustardpp_audio.sha256"),
    "mustardpp/audio",
    repository="Huarada/sarcasm-detection-from-voice",
    commit="dc6d8424fe0ca7cc9cfc35115d3654fcb9b49550",
    path="audio_extracted_16k",
)
_MANUAL_DOWNLOAD = "Download them manually, from the link in the README of"
MUSTARD = CorpusFormat(
    read_mustard,
    (_MUSTARD_TEXT,),
    "MUStARD (Castro et al., 2019)",
    get_clip_downloads=_MUSTARD_CLIPS,
    clip_instructions=f"{_MANUAL_DOWNLOAD} https://github.com/soujanyaporia/MUStARD",
)
MUSTARDPP = CorpusFormat(
    read_mustardpp,
    (MUSTARDPP_TEXT,),
    "MUStARD++ (Ray et al., 2022)",
    get_clip_downloads=_MUSTARDPP_AUDIO,
    clip_instructions=f"{_MANUAL_DOWNLOAD} https://github.com/cfiltnlp/MUStARD_Plus_Plus",
)
MUSTARDPP_BALANCED = CorpusFormat(
    read_balanced, (_BALANCED_TEXT, MUSTARDPP_TEXT), "MUStARD++ Balanced (Bhosale et al., 2023)"
)
