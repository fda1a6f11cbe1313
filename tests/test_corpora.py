"""Corpus formats, on synthetic rows that reproduce the defects of the real files."""

import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from askance.core.config.corpora import CorpusEntry
from askance.core.errors import AskanceError
from askance.core.tables import FIXATIONS, ITEMS, read_table, write_table
from askance.data.corpora import etsa2, formats, mustard, user_tables, zuco
from askance.data.corpora.corpus import Corpus, CorpusFormat, RequiredFile
from askance.data.corpora.formats import register_format
from askance.data.corpora.prepare import prepare_corpus
from tests.helpers import ROOT

MUSTARD = """\
SCENE,KEY,SENTENCE,END_TIME,SPEAKER,SHOW,Sarcasm
1_10,1_10_c_10,ANN: Last <i>turn</i>.,0:09,-,0,
1_10,1_10_c_2,"- First
turn. Bob: Yes?",0:01,BOB,BBT,
1_10,Disgust,I donÕt think I can'\u2019t.,0:02.43,ANN,BBT,0
2_7,2_7_u,Episode IV: lovely.,0:03,BOB,SV,1
"""


def write_csv_files(directory, **files):
    for name, content in files.items():
        (directory / f"{name}.csv").write_text(content, encoding="utf-8")
    return directory


def get_word_indices(fixations):
    return fixations["word"].fillna(-1).tolist()


def test_mustardpp_orders_context_without_leaking_columns(tmp_path):
    items = mustard.read_mustardpp(write_csv_files(tmp_path, **{"mustard++_text": MUSTARD})).items
    assert items["id"].tolist() == ["1_10", "2_7"]
    assert items["text"].tolist() == ["I don't think I can't.", "Episode IV: lovely."]
    assert items["context"].tolist() == [["- First turn. Yes?", "Last turn."], []]
    assert items["group"].tolist() == ["BBT", "SV"]
    assert list(items) == [*ITEMS, "label:sarcasm"]


def test_mustard_is_read_from_json(tmp_path):
    scene = {"utterance": "ANN: Lovely.", "speaker": "ANN", "show": "BBT", "sarcasm": True}
    scene |= {
        "context": [f"Turn {index}." for index in range(11)],
        "context_speakers": ["BOB"] * 11,
    }
    (tmp_path / "sarcasm_data.json").write_text(json.dumps({"1_60": scene}))
    [item] = mustard.read_mustard(tmp_path).items.to_dict("records")
    assert [item[key] for key in ("id", "text", "label:sarcasm")] == ["1_60", "Lovely.", "1"]
    assert item["context"] == scene["context"]


def test_unlabelled_class_keeps_items_with_null_label():
    entry = CorpusEntry(format="tables", folder=str(ROOT / "data/sample/read"), gaze_from="a")
    corpus = prepare_corpus(replace(entry, unlabelled={"sentiment": ("neutral",)}), ROOT)
    labels = corpus.items["label:sentiment"]
    assert (len(labels), labels.count(), labels.nunique()) == (140, 112, 2)
    with pytest.raises(AskanceError, match="does not have: 0"):
        prepare_corpus(replace(entry, unlabelled={"sentiment": ("0",)}), ROOT)


def test_balanced_restores_excel_errors_from_latin1_file(tmp_path):
    write_csv_files(tmp_path, **{"mustard++_text": MUSTARD})
    (tmp_path / "extended_dataset.csv").write_bytes(
        b"SCENE,KEY,SENTENCE,SPEAKER,SHOW,Sarcasm\n"
        b"2_7,2_7_u,#NAME?,BOB,SV,1\n4_1,4_1_u,It\x92s fine\x85,CY,HOUSE,0\n"
    )
    texts = mustard.read_balanced(tmp_path).items["text"].tolist()
    assert texts == ["Episode IV: lovely.", "It's fine..."]


def test_etsa2_aligns_fixations_without_aspect_prefix(tmp_path):
    areas = {
        1: [(1, "Aspect--My"), (2, "job "), (3, "It's"), (0, "0"), (5, "fun?"), (7, "#N/A")],
        2: [(3, "Show"), (4, "Well-made"), (5, "Well-made"), (6, "and"), (7, "#NAME?"), (8, "ok")],
    }
    rows = [f"P1,{text},{area},{word},200" for text in areas for area, word in areas[text]]
    corpus = etsa2.read_etsa2(
        write_csv_files(
            tmp_path,
            text_and_annorations="Text_ID,Text,Default_Polarity,Aspect,Source,Sarcasm\n"
            "1,It\\'s  such fun&#63;,-1,My job,web,Yes\n2,Well-made and -very ok,1,Show,web,No\n",
            Fixation_sequence="Participant_ID,Text_ID,Word_ID,Word,Fixation_Duration\n"
            + "\n".join(rows),
        )
    )
    assert corpus.items["text"].tolist() == ["It's such fun?", "Well-made and -very ok"]
    assert corpus.items["label:sentiment"].tolist() == ["-1", "1"]
    assert get_word_indices(corpus.fixations) == [-1, -1, 0, -1, 2, -1, -1, 0, 0, 1, 2, 3]


@pytest.fixture
def zuco_directory(tmp_path):
    return write_csv_files(
        tmp_path,
        Word_Infor="SN\tNW\tWORD\n1\t1\tDull;\n1\t2\tnull\n2\t1\tFine\n2\t2\tfilmmaking.1\n",
        scanpath="id\tsn\twn\tdur\nZAB\t2\t2\t100\nZAB\t2\t1\t50\n",
        sentiment_labels_task1="sentence_id;sentence;control;sentiment_label\n# a comment\n"
        "9;Dull; null;-1\n1;Fine filmmaking.;CONTROL;1\n",
    )


def test_zuco_joins_labels_by_order_with_durations_in_ms(zuco_directory):
    corpus = zuco.read_zuco_sr(zuco_directory)
    assert corpus.items[["id", "text", "label:sentiment"]].to_numpy().tolist() == [
        ["1", "Dull; null", "-1"],
        ["2", "Fine filmmaking.", "1"],
    ]
    assert get_word_indices(corpus.fixations) == [1, 0]
    assert corpus.fixations["duration_ms"].tolist() == [200, 100]


def test_zuco_rejects_reordered_labels(zuco_directory):
    write_csv_files(
        zuco_directory, sentiment_labels_task1="1;Fine filmmaking.;;1\n9;Dull; null;-1\n"
    )
    with pytest.raises(AskanceError, match="out of order"):
        zuco.read_zuco_sr(zuco_directory)


ITEM_ROWS = 'id,text,context,sarcasm\n007,NA  null,"one\ntwo",Yes\n8,b c,,yes\n9,d,,Yes\n10,e,,\n'
FIXATION_HEADER = "item,reader,word,duration_ms\n"


def test_user_tables_round_trip_through_parquet(tmp_path):
    fixations = FIXATION_HEADER + "007,01,0,200\n007,01,,90\n"
    corpus = user_tables.read_user_corpus(
        write_csv_files(tmp_path, items=ITEM_ROWS, fixations=fixations)
    )
    write_table(tmp_path / "items.parquet", corpus.items, ITEMS)
    write_table(tmp_path / "fixations.parquet", corpus.fixations, FIXATIONS)
    items = read_table(tmp_path / "items.parquet")
    assert items.loc[0, ["id", "text"]].tolist() == ["007", "NA null"]
    assert items["context"].map(list).tolist() == [["one", "two"], [], [], []]
    assert items["label:sarcasm"].fillna("none").tolist() == ["Yes", "Yes", "Yes", "none"]
    pd.testing.assert_frame_equal(read_table(tmp_path / "fixations.parquet"), corpus.fixations)


@pytest.mark.parametrize(
    ("items", "fixations", "message"),
    [
        ("id,text\n", "", "no items"),
        pytest.param(f"id,text\n1,{'a ' * 50_001}\n", "", "exceed 100,000 characters", id="long"),
        ("id,text\n1,a\n1,b\n", "", "row 3: duplicate id: 1"),
        ("id,text\n1,a\n2,\n", "", "row 3: the text is empty"),
        ("id,text\n,a\n", "", "row 2: the id is empty"),
        ("id,text\n1,a b\n", "2,r,0,100\n", "do not exist: reader r item 2"),
        ("id,text\n1,a b\n", "1,r,0,100\n1,r,3,100\n", "counted from 0"),
        ("id,text\n1,a b\n", "1,r,0.5,100\n", "row 2: word is '0.5'"),
        ("id,text\n1,a b\n", "1,r,0,-5\n", "row 2, .* the duration is missing or outside"),
        ("id,text\n1,a b\n", "1,,0,50\n", "row 2: the reader is empty"),
    ],
)
def test_invalid_user_tables_are_rejected(tmp_path, items, fixations, message):
    write_csv_files(
        tmp_path, items=items, **({"fixations": FIXATION_HEADER + fixations} if fixations else {})
    )
    with pytest.raises(AskanceError, match=message):
        user_tables.read_user_corpus(tmp_path)


def prepare_items(directory, files, **entry):
    write_csv_files(directory, items=ITEM_ROWS)
    for clip in files:
        (directory / clip).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / "data/sample/filmed/utterance/gym_1.mp4", directory / clip)
    entry = CorpusEntry(format="tables", folder=str(directory), gaze_from="x", **entry)
    return prepare_corpus(entry, directory / "unused").items.set_index("id")


def test_clips_match_ids_with_optional_suffix(tmp_path):
    clips = ["u/007_u.mp4", "u/8.MP4", "u/9.mp4", "u/9.txt", "c/007_c.mp4", "c/8_c.mp4"]
    items = prepare_items(tmp_path, clips, clips=("u", "c"), scenes="with_clips")
    assert items.index.tolist() == ["007", "8"]
    assert items["utterance_clip"].tolist() == [str(tmp_path / clip) for clip in clips[:2]]
    assert items.loc["8", "context_clip"] == str(tmp_path / "c/8_c.mp4")


def test_scenes_list_selects_items(tmp_path):
    assert prepare_items(tmp_path, [], scenes=("9", "007")).index.tolist() == ["007", "9"]


@pytest.mark.parametrize(
    ("files", "entry", "message"),
    [
        ([], {"clips": ("u",)}, "no clip directory"),
        (["u/other.mp4"], {"clips": ("u",)}, "named after an item"),
        (["u/8.mp4", "u/8_u.mp4"], {"clips": ("u",)}, "all match item 8"),
        ([], {"scenes": ("7",)}, "does not have: 7"),
        ([], {"scenes": "with_clips"}, "`clips` lists no directory"),
    ],
)
def test_invalid_entry_is_rejected(tmp_path, files, entry, message):
    with pytest.raises(AskanceError, match=message):
        prepare_items(tmp_path, files, **entry)


def test_excluding_items_filters_every_table():
    items = pd.DataFrame({"id": ["1", "2"], "text": ["a", "b"]})
    rows = pd.DataFrame({"item": ["1", "2"], "reader": "r", "word": 0, "duration_ms": 200.0})
    corpus = replace(Corpus.build(items, rows), reported=rows, mismatches=rows)
    corpus = corpus.drop_items(items["id"] == "1", "practice_items")
    for table in (corpus.fixations, corpus.reported, corpus.mismatches):
        assert table["item"].tolist() == ["2"]
    assert corpus.removed == {"practice_items": 1}


def read_replies(directory):
    items = pd.read_csv(directory / "replies.csv", dtype=str)
    return Corpus.build(items.rename(columns={"sarcasm": "label:sarcasm"}))


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(formats, "FORMATS", formats.FORMATS.copy())
    return formats.FORMATS


def test_registered_format_is_used_by_entry(tmp_path, registry):
    required_file = RequiredFile("replies.csv", "Export it from the survey")
    register_format("replies", CorpusFormat(read_replies, required_files=(required_file,)))
    entry = CorpusEntry(format="replies", folder=str(tmp_path), gaze_from="replies")
    with pytest.raises(AskanceError, match=r"no replies\.csv .* Export it from the survey"):
        prepare_corpus(entry, tmp_path / "unused")
    write_csv_files(tmp_path, replies="id,text,sarcasm\n1,Oh good,1\n2,Thank you,0\n")
    items = prepare_corpus(entry, tmp_path / "unused").items
    assert items["label:sarcasm"].tolist() == ["1", "0"]


def test_register_format_rejects_duplicate_name(registry):
    with pytest.raises(AskanceError, match="'etsa2' is already registered"):
        register_format("etsa2", CorpusFormat(read_replies))
    assert registry["etsa2"] is etsa2.ETSA2
