"""ETSA-I on generated releases, and the Translog-II parser on a real log from another study."""

import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest

from askance.core.errors import AskanceError
from askance.data.corpora import etsa1
from askance.data.corpora.translog import read_log
from askance.data.eyetracking.label_alignment import match_characters
from tests.layouts import (
    VOCABULARY,
    assert_corpus_equals,
    generate_tables,
    tables,
    write_etsa1,
    write_translog,
)

ITEMS, FIXATIONS = tables(
    [("1", "A fine film", "1"), ("2", "Dull, dull plot", "-1"), ("30", "It opens today", "0")],
    [
        ("1", "P1", 0, 200),
        ("1", "P1", None, 90),
        ("1", "P1", 2, 310),
        ("1", "P2", 0, 150),
        ("2", "P1", 1, 120),
        ("30", "P2", 2, 180),
    ],
)


@pytest.fixture
def release(tmp_path):
    return write_etsa1(tmp_path, ITEMS, FIXATIONS)


def find_file(release, name):
    return next(release.rglob(name))


def replace_in_file(path, pattern, replacement):
    path.write_text(re.sub(pattern, replacement, path.read_text("utf-8")), "utf-8")


def test_release_with_missing_trials_round_trips(release):
    corpus = etsa1.read_etsa1(release)
    assert_corpus_equals(corpus, ITEMS, FIXATIONS)
    assert corpus.fixations.loc[2, ["x", "y"]].tolist() == [90, 40]


@pytest.mark.parametrize("seed", range(10))
def test_random_release_round_trips(tmp_path, seed):
    items, fixations = generate_tables(seed)
    assert_corpus_equals(
        etsa1.read_etsa1(write_etsa1(tmp_path, items, fixations)), items, fixations
    )


def test_padded_ids_and_lowercase_labels_are_accepted(release):
    replace_in_file(find_file(release, "Annotation.csv"), r"30,(.*),O", r"030,\1,o")
    find_file(release, "P1_2.xml").rename(release / "P1_002.xml")
    assert_corpus_equals(etsa1.read_etsa1(release), ITEMS, FIXATIONS)


def test_cursor_offsets_map_to_annotation_words(release):
    displayed = "  Dull ,\ndull plot!"
    cursors = [
        displayed.index(","),
        displayed.index("dull"),
        displayed.index("!"),
        len(displayed) + 5,
    ]
    write_translog(find_file(release, "P1_2.xml"), displayed, [(cursor, 100) for cursor in cursors])
    words = etsa1.read_etsa1(release).fixations.query("item == '2'")["word"]
    assert words.fillna(-1).tolist() == [0, 1, 2, -1]


def test_log_without_fixations_is_missing_trial(release):
    write_translog(find_file(release, "P2_1.xml"), "A fine film", [])
    assert_corpus_equals(etsa1.read_etsa1(release), ITEMS, FIXATIONS.drop(3))


@pytest.mark.parametrize(
    ("displayed", "text", "expected"),
    [
        (" ab cd ", "ab cd", "0001111"),
        ("ab\ncd", "ab cd", "00011"),
        ("Good,bad", "good , bad", "00001222"),
        ("is n't it", "isn't it", "000000111"),
        ("my colour &amp; I", "my color & I", "00111111122222233"),
        ("RT so good", "so good", "--00011111"),
        ("so good", "so very good", "0022222"),
        ("it\u2019s ok", "it's ok", "0000111"),
    ],
)
def test_match_characters_returns_word_indices(displayed, text, expected):
    words = match_characters(displayed, text.split()).words
    assert "".join("-" if word is None else str(word) for word in words) == expected


@pytest.mark.parametrize("seed", range(20))
def test_match_characters_ignores_whitespace_and_case(seed):
    rng = np.random.default_rng(seed)
    words = rng.choice(VOCABULARY, 30).tolist()
    displayed = "".join(
        rng.choice(["", "", "", " ", "\n", " \t"]) + rng.choice([letter, letter.upper()])
        for letter in "".join(words)
    )
    pairs = zip(displayed, match_characters(displayed, words).words, strict=True)
    assert [word for letter, word in pairs if not letter.isspace()] == [
        position for position, word in enumerate(words) for _ in word
    ]


@pytest.mark.parametrize(
    ("name", "pattern", "replacement", "message"),
    [
        ("Annotation.csv", ",N\n", ",X\n", "row 3: consensus is 'X'. Use P"),
        ("Annotation.csv", ",N\n", ",\n", "row 3: consensus is ''. Use P"),
        ("Annotation.csv", "today,O\n", "to", "row 4: consensus is ''. Use P"),
        ("Annotation.csv", "30,", "2,", "row 4: id is '2'. Use a unique number"),
        ("Annotation.csv", "30,", ",", "row 4: id is ''. Use a unique number"),
        ("Annotation.csv", "30,", "x,", "row 4: id is 'x', not a whole number"),
        ("Annotation.csv", "A fine film", "", "row 2: sentences is ''. Fill in"),
        ("Annotation.csv", "Consensus", "Label", "no column named consensus"),
        ("Annotation.csv", "30,.*\n", "", "no row for the ID of .*P2_30.xml. Add the rows"),
        ("Annotation.csv", r"(?s)\n.*", "\n", "no row for the ID of .*P1_1.xml"),
        ("P1_1.xml", "</Events>.*", "", "truncated .* fresh copy"),
        ("P1_1.xml", r"(?s).+", "", "truncated .* fresh copy"),
        ("P1_1.xml", r' Dur="\d+"', "", r"\(Dur\). Older logs"),
        ("P1_1.xml", r' Cursor="\d+"', "", r"\(Cursor\). Older logs"),
        ("P1_1.xml", r' (Cursor|Text)="[^"]*"', "", r"\(Cursor\). Older logs"),
        ("P1_1.xml", "SourceTextUTF8", "SourceText", "SourceTextUTF8. Older logs"),
        ("P1_1.xml", 'Dur="200"', 'Dur="long"', "invalid fixation .*'long'.* fresh copy"),
        ("P1_1.xml", 'Dur="200"', 'Dur="-200"', "invalid fixation .*-200.* fresh copy"),
        ("P1_1.xml", ">A fine film<", ">It opens today<", "shows 'It opens today'.* Correct the"),
    ],
)
def test_invalid_file_error_gives_cause_and_remedy(release, name, pattern, replacement, message):
    replace_in_file(find_file(release, name), pattern, replacement)
    with pytest.raises(AskanceError, match=f"{name}.*{message}"):
        etsa1.read_etsa1(release)


def test_item_without_logs_is_rejected(release):
    find_file(release, "P2_30.xml").unlink()
    with pytest.raises(
        AskanceError, match=r"Annotation.csv lists IDs that have no log.* 30. Unpack"
    ):
        etsa1.read_etsa1(release)


@pytest.mark.parametrize(
    ("name", "copy_name", "message"),
    [
        ("P1_1.xml", "P1_01.xml", "same trial. Keep one"),
        ("P1_1.xml", "P1_1 (copy).xml", "not named like P1_25.xml. Rename"),
        ("P1_1.xml", "P1_99.xml", "remove those logs"),
        ("Annotation.csv", "Annotation.csv", "Keep one"),
    ],
)
def test_unexpected_file_is_rejected(release, name, copy_name, message):
    shutil.copy(find_file(release, name), release / copy_name)
    with pytest.raises(AskanceError, match=f"{re.escape(copy_name)}.*{message}"):
        etsa1.read_etsa1(release)


def test_real_log_cursors_match_logged_excerpts(real_data):
    path = real_data / "translog/P06_P3.xml"
    log = read_log(path)
    cursors = [fixation.cursor for fixation in log.fixations if fixation.cursor is not None]
    assert (len(log.fixations), len(cursors)) == (774, 266)
    events = ElementTree.parse(path).iterfind(".//Fix[@Win='1'][@Dur]")
    excerpts = [event.get("Text") for event in events]
    assert [log.text[max(cursor - 3, 0) : max(cursor + 4, 7)] for cursor in cursors] == excerpts


def test_real_log_aligns_with_retokenized_text(real_data, tmp_path):
    log = read_log(shutil.copy(real_data / "translog/P06_P3.xml", tmp_path / "P6_3.xml"))
    text = re.sub(r"([,.])", r" \1", log.text.lower())
    (tmp_path / "Annotation.csv").write_text(f'ID,Sentences,Consensus\n3,"{text}",O\n', "utf-8")
    corpus = etsa1.read_etsa1(tmp_path)
    fixations, words = corpus.fixations, corpus.items["words"][0]
    assert (len(fixations), fixations["word"].count()) == (774, 266)
    assert fixations["duration_ms"][:3].tolist() == [133, 200, 116]
    for fixation, word in zip(log.fixations, fixations["word"], strict=True):
        if fixation.cursor is not None and not log.text[fixation.cursor].isspace():
            prefix = re.sub(r"([,.])", r" \1", log.text[: fixation.cursor + 1])
            assert word == len(prefix.split()) - 1
            assert log.text[fixation.cursor].lower() in words[word]
