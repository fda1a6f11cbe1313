"""Tables that are easy to misread. Each gives the expected values, or an error with a remedy."""

import json
import zipfile
from types import SimpleNamespace

import numpy as np
import openpyxl
import pandas as pd
import pytest
from matplotlib.figure import Figure
from rapidfuzz.distance import Indel, LCSseq
from typer.testing import CliRunner

import askance
from askance.cli.app import app
from askance.cli.printing import write_csv
from askance.core.config.corpora import TableFormatSettings
from askance.core.config.evaluation import FoldSettings
from askance.core.errors import AskanceError
from askance.core.tables import Features, get_responses, write_features
from askance.data.corpora.user_tables import read_user_corpus
from askance.data.eyetracking import text_index
from askance.data.folds import assign_folds
from askance.data.tabular.cells import parse_numbers
from askance.data.tabular.reader import TableReader, read_user_table
from askance.data.tabular.text import read_text
from askance.data.user_input import UserInput
from askance.project.dataframes import load_corpus

CODE_PAGE_TEXTS = {
    "cp1250": "Świetnie, déšť i PÓŁ zupy była ciepła",  # déšť and ÓŁ are also valid UTF-8
    "cp1252": "Café, déjà vu",
    "cp1253": "Τέλεια day",
    "cp1254": "yağmur, Şahane",
    "cp1257": "vėl lyja visą dieną",
    "mac_roman": "Génial “day”",
    "gbk": "太好了 茅 下雨",  # 茅 is also é in UTF-8
}


def write_file(directory, content, name="items.csv", encoding="utf-8"):
    path = directory / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return path


def run_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize(("encoding", "text"), CODE_PAGE_TEXTS.items())
@pytest.mark.parametrize("newline", ["\n", "\r"])
def test_code_page_needs_encoding_setting(tmp_path, encoding, text, newline):
    path = write_file(tmp_path, f'text{newline}plain{newline}"{text}"', encoding=encoding)
    with pytest.raises(AskanceError, match=r"line 3 is not valid utf-8: .*\\x.*-S encoding="):
        askance.read_items(path)
    items = askance.read_items(path, settings={"encoding": encoding})
    assert items["text"].tolist() == ["plain", text]


def test_decode_error_previews_code_pages(tmp_path):
    with pytest.raises(AskanceError, match="cp1252 gives 'Œwietnie', cp1250 gives 'Świetnie'"):
        read_text(write_file(tmp_path, "Świetnie", encoding="cp1250"))


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
def test_unicode_file_ignores_encoding_setting(tmp_path, codec):
    assert read_text(write_file(tmp_path, "Świetnie", encoding=codec), "cp1250") == "Świetnie"


@pytest.mark.parametrize("encoding", [None, "cp1252", "cp1250", "latin_1"])
@pytest.mark.parametrize(
    ("content", "line"),
    [
        (b"text\nCaf\xc3\xa9\nCaf\xc3\xa9 2\nna\xefve\n", 4),
        (b"text\nna\xefve\nna\xefve 2\nCaf\xc3\xa9\n", 2),
        (b"text\nCaf\xc3\xa9 na\xefve\n", 2),
        (b"\xef\xbb\xbftext\nna\xefve\n", 2),
    ],
)
def test_mixed_encodings_are_rejected(tmp_path, encoding, content, line):
    with pytest.raises(AskanceError, match=rf"line {line} is not valid utf-8: .*na\\xefve"):
        read_user_table(write_file(tmp_path, content), ["text"], encoding)


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (b"a", "polish", "encoding must name a text encoding.*'polish'"),
        (b"a", "hex", "encoding must name a text encoding.*'hex'"),
        (b"a\nb\x81", "cp1252", r"line 2 is not valid cp1252: b\\x81"),
        ("a\nbc".encode("utf-16")[:-1], None, "line 2 is not valid utf-16.*truncated"),
        ("a".encode("utf-16-le"), "cp1252", "encoding=utf-16-le"),
    ],
)
def test_invalid_encoding_is_reported(tmp_path, content, encoding, message):
    with pytest.raises(AskanceError, match=message):
        read_text(write_file(tmp_path, content), encoding)


def test_utf16_without_bom_is_read_with_encoding_setting(tmp_path):
    assert read_text(write_file(tmp_path, "żal", encoding="utf-16-le"), "utf-16-le") == "żal"


def test_every_table_of_corpus_uses_encoding_setting(tmp_path):
    write_file(tmp_path, '[{"id": "ż", "text": "była"}]', "items.json", "cp1250")
    write_file(tmp_path, "reader,label\nŁ,tak\nŚ,nie\n", "readers.csv", "cp1250")
    folds = "item,reader,fold,regime\nż,Ł,0,train\nż,Ś,0,test\n"
    write_file(tmp_path, folds, "folds.csv", "cp1250")
    write_file(tmp_path, "item,reader,word,duration\nż,Ł,0,200\nż,Ś,0,210\n", "fixations.csv")
    files = {"items": "items.json", "readers": "readers.csv", "trial_folds": "folds.csv"}
    settings = TableFormatSettings(**files, labels={"label": "label"}, encoding="cp1250")
    corpus = read_user_corpus(tmp_path, settings)
    assert corpus.items["text"].tolist() == ["była"]
    assert corpus.trials["reader"].tolist() == ["Ł", "Ś"]


def test_prediction_input_uses_encoding_argument(tmp_path):
    table = write_file(tmp_path, "text\nbyła\n", encoding="cp1250")
    gaze = write_file(tmp_path, "item,reader,word,duration_ms\n1,Ł,0,200\n", "gaze.csv", "cp1250")
    for user_input in (
        UserInput.from_table(table, gaze, "cp1250"),
        UserInput.from_texts("była", fixations=gaze, encoding="cp1250"),
    ):
        assert [*user_input.items["text"], *user_input.fixations["reader"]] == ["była", "Ł"]


def test_audit_uses_encoding_setting(tmp_path):
    path = write_file(tmp_path, "text,label\na,żal\nb,śmiech\n", encoding="cp1250")
    result = run_cli("audit", path, "--label", "label", "-S", "encoding=cp1250", "--json")
    assert json.loads(result.output)["classes"] == {"żal": 1, "śmiech": 1}


@pytest.mark.parametrize(
    ("cells", "row"),
    [
        ("10 260 760 1.010 1.260 1.510 1.760 2.010 2.260", 3),
        ("10 760 1.011 1.262 1.513 216.667", 2),
        ("200 200 1.500 200", 2),
        ("200 12.500", 1),
        ("1,500 2,250", 0),
    ],
)
def test_possible_thousands_separator_is_rejected(cells, row):
    with pytest.raises(AskanceError, match=f"row {row}: ms is .*without thousands separators"):
        parse_numbers(pd.Series(cells.split(), name="ms"), "a")


@pytest.mark.parametrize(
    "cells",
    [
        "200 250 216.667 300",
        "950 16.667 83.333",
        "512.125 498.250 7.500",
        "0 512.120",
        "0.760 1.010 1.260",
        "0 1.010 2",
        "200.5 1.500 200",
    ],
)
def test_three_decimal_places_are_parsed(cells):
    assert parse_numbers(pd.Series(cells.split()), "a").tolist() == list(map(float, cells.split()))


def write_classes(directory, marker):
    rows = [f"{index},text {index},{['yes', 'no', marker][index % 3]}" for index in range(18)]
    return write_file(directory, "\n".join(["id,text,label", *rows]))


@pytest.mark.parametrize("marker", ["NA", "null"])
@pytest.mark.parametrize("options", [[], ["-S", "columns.id=id"]])
def test_audit_counts_unlabelled_rows_or_keeps_their_class(tmp_path, marker, options):
    arguments = ["audit", write_classes(tmp_path, marker), "--label", "label", *options]
    output = run_cli(*arguments).output
    assert "left out for lack of label: 6" in output
    assert "keep_classes" in output
    summary = json.loads(run_cli(*arguments, "--json", "-S", f'keep_classes=["{marker}"]').output)
    assert (summary["classes"], summary["unlabelled"]) == ({"yes": 6, "no": 6, marker: 6}, 0)


def test_init_counts_unlabelled_rows(tmp_path, monkeypatch):
    monkeypatch.setattr("askance.project.template.track_with_dvc", lambda *_: None)
    items = write_classes(tmp_path, "NA")
    output = run_cli("init", tmp_path / "study", "--items", items).output
    assert "left out for lack of label: 6" in output


def test_corpus_counts_unlabelled_items(tmp_path):
    write_classes(tmp_path, "NA")
    assert read_user_corpus(tmp_path).removed == {"unlabelled_for_label": 6}


@pytest.mark.parametrize("source", ["items", "gaze", "readers"])
def test_keep_classes_applies_to_every_source_of_labels(source):
    classes = {"r1": "NA", "r2": "PA", "r3": "neutral"}
    items = pd.DataFrame({"id": ["a"], "text": ["zorp blim"]})
    gaze = pd.DataFrame({"reader": [*classes], "item": "a", "word": 0, "duration": 200})
    readers, settings = None, {}
    if source == "items":
        items, settings = items.assign(**classes), {"labels": {"affect": [*classes]}}
    elif source == "gaze":
        gaze["affect"] = classes.values()
    else:
        readers = pd.DataFrame(classes.items(), columns=["reader", "affect"])
    options = {"labels": ["affect"], "readers": readers}
    corpus = load_corpus(items, gaze, settings=settings, **options)
    assert corpus.removed["unlabelled_for_affect"] == 1
    corpus = load_corpus(items, gaze, settings=settings | {"keep_classes": ["na"]}, **options)
    assert get_responses(corpus.items, "affect")["answer"].tolist() == [*classes.values()]


@pytest.mark.parametrize(
    "rows",
    [
        '3,"Great news,0\n4,On time,1\n5,In the rain",0',
        '3,"Great news,0\n\n5,In the rain",0',
        '3,"Great news,0\n4,On time,1\n5,In the rain,0"',
    ],
)
def test_stray_quotes_that_merge_rows_are_rejected(tmp_path, rows):
    path = write_file(tmp_path, f"id,text,label\n1,Lovely,0\n2,Warm,1\n{rows}\n6,Nice,1\n")
    with pytest.raises(AskanceError, match="rows 4 to 6: the quote before 'Great news'"):
        askance.read_items(path)


def test_multiline_dialogue_with_commas_is_one_cell(tmp_path):
    path = write_file(tmp_path, 'id,context,text\n1,"Hi, you\nOh, well",Fine\n2,Yes,No\n')
    assert askance.read_items(path)["context"].tolist() == ["Hi, you\nOh, well", "Yes"]


def write_workbook(directory, **cells):
    book = openpyxl.Workbook()
    for row in [["Title"], [], ["id", "text", "label", "notes"], [1, "a", "x"], [2, "b", "y"]]:
        book.active.append(row)
    for name, value in cells.items():
        book.active[name] = value
    book.save(path := directory / "items.xlsx")
    return path


def replace_sheet_xml(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old in members["xl/worksheets/sheet1.xml"]
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(old, new))


@pytest.mark.parametrize("stray", [{}, {"Z1048576": "note"}])
@pytest.mark.parametrize(
    ("value", "problem"), [("#N/A", "the error #N/A"), ("=A4", "a formula with no stored result")]
)
def test_invalid_workbook_cell_is_rejected_only_in_used_column(tmp_path, value, problem, stray):
    path = write_workbook(tmp_path, C5=value, **stray)
    message = f"sheet Sheet: cell C5, in column label, is {problem}"
    with pytest.raises(AskanceError, match=message):
        askance.read_items(path)
    with pytest.raises(AskanceError, match=message):
        run_cli("audit", path, "--label", "label")
    assert UserInput.from_table(path).items["text"].tolist() == ["a", "b"]
    path = write_workbook(tmp_path, D5=value, **stray)
    assert askance.read_items(path)["label"].tolist() == ["x", "y"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (b'<c r="C5"><f>A4</f><v>1</v>', "1"),
        (b'<c r="C5" t="str"><f>A4</f><v></v>', ""),
        (b'<c r="C5"><f t="shared" si="0"/><v>1</v>', "1"),
    ],
)
def test_computed_formula_is_read(tmp_path, cell, expected):
    path = write_workbook(tmp_path, C5="=A4")
    replace_sheet_xml(path, b'<c r="C5"><f>A4</f><v />', cell)
    assert askance.read_items(path)["label"].tolist() == ["x", expected]


def test_placeholder_result_of_formula_is_rejected(tmp_path):
    replace_sheet_xml(path := write_workbook(tmp_path, C5="=A4"), b"<v />", b"<v>0</v>")
    with pytest.raises(AskanceError, match=r"cell C5.*no stored result"):
        askance.read_items(path)


def test_opendocument_error_cell_is_rejected(tmp_path):
    cell = '<table:table-cell office:value-type="string"{}><text:p>{}</text:p></table:table-cell>'
    error = ' office:string-value="" calcext:value-type="error"'
    rows = "".join(
        f"<table:table-row>{cell.format(*pair)}</table:table-row>"
        for pair in [("", "text"), ("", "a"), (error, "#REF!")]
    )
    with zipfile.ZipFile(path := tmp_path / "items.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="a">{rows}</table:table>')
    with pytest.raises(AskanceError, match="cell A3, in column text, is the error"):
        askance.read_items(path)


@pytest.mark.parametrize("stray", ["Z1048576", "XFD2000"])
def test_stray_workbook_cell_allocates_no_empty_range(tmp_path, stray):
    book = openpyxl.load_workbook(path := write_workbook(tmp_path, **{stray: "note"}))
    book.active.merge_cells("C4:C5")
    book.save(path)
    reader = TableReader.open(path, ["text"])
    assert len(reader.header) == 5
    assert reader.read()["label"].to_dict() == {4: "x", 5: "x"}


@pytest.mark.parametrize(
    "content",
    [
        "WORD     TEXT  WNUM  FDUR\nzorp        1     1   200\nblim,       1     2   210\n",
        'Session one\n\n"WORD" "WNUM" "FDUR"\n"zorp" 1 200\n\n"blim," 2 210',
        "  WORD  FDUR\r\n  zorp   200\r\n  WORD  FDUR\r\n blim,   210\r\n",
    ],
)
def test_columns_aligned_by_spaces_are_read(tmp_path, content):
    reader = TableReader.open(write_file(tmp_path, content, "r1.dat"), ["word"], free_text=False)
    assert reader.read()[["WORD", "FDUR"]].to_numpy().tolist() == [
        ["zorp", "200"],
        ["blim,", "210"],
    ]


def test_aligned_row_with_empty_cell_is_rejected(tmp_path):
    path = write_file(tmp_path, "word  wnum  fdur\nzorp     1   200\nblim         210\nwug  3  220")
    with pytest.raises(AskanceError, match="row 3: 2 cells between spaces, but the header has 3"):
        read_user_table(path, ["word"])


@pytest.mark.parametrize(
    "lines",
    [
        ["text", "take text  1", "take text  2", "take text  3"],
        ["my text", "item 1", "item 2"],
        ["the text here", "is  very plain", "and quite short"],
    ],
)
def test_single_column_file_is_not_split_at_spaces(tmp_path, lines):
    table = read_user_table(write_file(tmp_path, "\n".join(lines)), lines[:1])
    assert table[lines[0]].tolist() == lines[1:]


def test_audit_rejects_thousands_of_classes(tmp_path):
    rows = (f"text {index},{index},{index // 3}" for index in range(30_000))
    path = write_file(tmp_path, "\n".join(["text,label,list", *rows]))
    with pytest.raises(AskanceError, match="label has 30,000 classes"):
        run_cli("audit", path, "--label", "label")


@pytest.mark.parametrize("source", ["items", "gaze"])
def test_class_only_on_excluded_trials_names_those_trials(source):
    items = pd.DataFrame({"id": ["a", "b"], "text": ["zorp", "blim"]})
    gaze = pd.DataFrame({"reader": "r1", "item": ["a", "b"], "word": 0, "duration": [200, 60]})
    {"items": items, "gaze": gaze}[source]["tone"] = ["literal", "ironic"]
    message = "class 'ironic' was left out: reader r1 item b. Excluded: short fixations"
    with pytest.raises(AskanceError, match=message):
        load_corpus(items, gaze, labels=["tone"], settings={"exclude.fixations_under_ms": 80})


def test_versions_of_item_share_fold(tmp_path):
    rows = (f"{item},{tone},text {item} {tone},{tone}" for item in range(12) for tone in "ab")
    write_file(tmp_path, "\n".join(["item,condition,text,label", *rows]))
    settings = TableFormatSettings(columns={"id": "item+condition", "group": "item"})
    items = read_user_corpus(tmp_path, settings).items
    folds = assign_folds(items, FoldSettings())["fold"]
    assert folds.groupby(items["group"]).nunique().tolist() == [1] * 12


@pytest.mark.parametrize("max_area_length", [1, 3])
@pytest.mark.parametrize("first_area", [0, 1, 7])
@pytest.mark.parametrize("reader_count", [1, 3])
def test_chinese_fixations_land_on_their_areas(max_area_length, first_area, reader_count):
    rng, items, gaze, expected = np.random.default_rng(0), [], [], []
    for item in range(12):
        characters = iter(map(chr, 0x4E00 + rng.permutation(200)))
        lengths = rng.integers(1, max_area_length + 1, 42)
        areas = ["".join(next(characters) for _ in range(length)) for length in lengths]
        areas[8], areas[17], areas[30], areas[4], areas[24] = "2031", "2047", "iPhone", "的", "的"
        items.append({"id": f"s{item}", "text": "".join(areas)})
        for reader in range(reader_count):
            for area in np.flatnonzero(rng.random(len(areas)) < 0.65):
                gaze.append([f"r{reader}", f"s{item}", first_area + area, areas[area], 200])
                expected.append([len("".join(areas[:area])), areas[area]])
    gaze = pd.DataFrame(gaze, columns=["reader", "item", "word_index", "word_text", "duration"])
    corpus = load_corpus(pd.DataFrame(items), gaze)
    words = corpus.items.set_index("id")["words"]
    fixations = corpus.fixations[["item", "word"]].to_numpy()
    assert [[len("".join(words[i][:w])), words[i][w]] for i, w in fixations] == expected


@pytest.mark.parametrize("kind", ["fixated words", "all words"])
@pytest.mark.parametrize("has_typo", [False, True])
def test_join_by_words_compares_each_screen_with_few_items(tmp_path, monkeypatch, kind, has_typo):
    rng, item_count, comparisons = np.random.default_rng(0), 400, []
    vocabulary = ["".join(rng.choice([*"abcdefghiklmnoprstu"], 6)) for _ in range(2000)]
    texts = [["the", *rng.choice(vocabulary, 11)] for _ in range(item_count)]
    write_file(tmp_path, "\n".join(["text", *map(" ".join, texts)]))
    rows = [
        ["r1", trial, area + 1, word[:-1] + "z" if has_typo and area == 3 else word, 200]
        for trial, words in enumerate(reversed(texts))
        for area, word in enumerate(words)
    ]
    table = pd.DataFrame(rows, columns=["reader", "trial", "word", "word_text", "duration"])
    table[table["word"] % 3 > 0].to_csv(tmp_path / "fixations.csv", index=False)
    if kind == "all words":
        names = {"word": "IA_ID", "word_text": "IA_LABEL", "duration": "IA_DWELL_TIME"}
        table.rename(columns=names).to_csv(tmp_path / "fixations.areas.csv", index=False)

    def count_calls(function):
        return lambda *arguments: comparisons.append(arguments) or function(*arguments)

    indel = SimpleNamespace(normalized_similarity=count_calls(Indel.normalized_similarity))
    monkeypatch.setattr(text_index, "Indel", indel)
    monkeypatch.setattr(
        text_index, "LCSseq", SimpleNamespace(similarity=count_calls(LCSseq.similarity))
    )
    corpus = read_user_corpus(tmp_path)
    assert corpus.trials["item"].astype(int).tolist() == list(range(item_count, 0, -1))
    assert len(comparisons) < 10 * item_count


def test_words_out_of_order_select_longest_subsequence():
    index = text_index.TextIndex(["d c b a", "a b c x", "a b c y", "a b z z"])
    assert index.find_containing(["a", "b", "c", "d"]) == [1, 2]
    assert index.find_containing(["q", "r", "s", "a"]) == []


def accepts_output(command, output, *options):
    """Return whether `command` accepts `output`. It then fails on its missing input."""
    try:
        result = run_cli(*command.split(), output, *options)
    except AskanceError:
        return True
    assert "--force" in result.output
    return False


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("predict missing Oh. -o", "a.csv"),
        ("gaze missing Oh. --plot", "a.png"),
        ("features text missing.txt -o", "a.parquet"),
    ],
)
def test_foreign_file_is_replaced_only_with_force(tmp_path, command, name):
    output = write_file(tmp_path, "id,text,label\n1,Oh.,yes\n", name)
    assert not accepts_output(command, output)
    assert accepts_output(command, output, "--force")


@pytest.mark.parametrize("kind", ["audio", "video"])
def test_clip_features_keep_foreign_parquet_file(tmp_path, kind):
    pd.DataFrame({"id": ["a"], "vector": [[1.0]]}).to_parquet(output := tmp_path / "a.parquet")
    assert not accepts_output(f"features {kind} missing.mp4 -o", output)


def test_own_output_is_replaced(tmp_path):
    prediction = {"id": "1", "text": "Oh.", "label": "a", "probabilities": {"a": 0.6, "b, c": 0.4}}
    write_csv(table := tmp_path / "a.csv", [prediction])
    assert accepts_output("predict missing Oh. -o", table)
    pd.read_csv(table).assign(notes="checked").to_csv(table, index=False)
    assert not accepts_output("predict missing Oh. -o", table)
    features = tmp_path / "a.parquet"
    write_features(features, pd.DataFrame({"id": ["a"]}), Features(np.ones((1, 2)), {}))
    assert accepts_output("features text missing.txt -o", features)


@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_own_plot_is_replaced(tmp_path, suffix):
    Figure().savefig(plot := tmp_path / f"a.{suffix}", metadata={"Creator": "askance gaze --plot"})
    assert accepts_output("gaze missing Oh. --plot", plot)
