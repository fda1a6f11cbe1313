import csv
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest

from askance.core.errors import AskanceError
from askance.data.tabular import delimited, encoding
from askance.data.tabular.cells import match_values, normalize_labels, parse_numbers
from askance.data.tabular.output import write_csv_table
from askance.data.tabular.reader import TableReader, read_user_table
from askance.data.tabular.text import read_text

CLEAN_CSV = 'id,text\n007,"Café, déjà vu"\nNA,"She said ""null"" twice"\n'
EXPECTED_ROWS = [["007", "Café, déjà vu"], ["NA", 'She said "null" twice']]


def parse_table(tmp_path, content, columns=("id", "text"), name="table.csv"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_user_table(path, columns)


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def build_cells(*values):
    return pd.Series(values, range(2, len(values) + 2), "str", "ms")


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CSV,
        *(CLEAN_CSV.encode(codec) for codec in ("utf-8-sig", "utf-16", "utf-32")),
        ("\ufeff" + CLEAN_CSV).encode("utf-16-be"),
        CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace("\n", "\n\n"),
        CLEAN_CSV.replace("\n", ",,\n"),
        CLEAN_CSV.replace("é", "e\u0301"),
        CLEAN_CSV.replace("id,text", " ID , Text "),
        CLEAN_CSV.replace(',"', ', "'),
        CLEAN_CSV.replace("id,text", "id;text").replace(',"', ';"'),
        CLEAN_CSV.replace("id,text", "id\ttext").replace(',"', '\t"'),
        CLEAN_CSV.replace("NA,", "\ufeffid,text\nNA,"),
        CLEAN_CSV.rstrip(),
        "My study\n\n" + CLEAN_CSV + ",\n",
        'The "text", with its id; and more, and more\n' + CLEAN_CSV,
        "sep=,\n" + CLEAN_CSV,
    ],
)
def test_csv_variants_parse_to_same_rows(tmp_path, content):
    assert parse_table(tmp_path, content).to_numpy().tolist() == EXPECTED_ROWS


@pytest.mark.parametrize("suffix", ["xlsx", "jsonl", "json", "parquet"])
def test_typed_formats_are_converted_to_text(tmp_path, suffix):
    header = ["id", "Text", "label", "turns"]
    rows = [["007", "NA", 1.0, ["a", "b  c"]], ["8", " null ", None, []], ["9", "x", 2.5, None]]
    path, records = tmp_path / f"a.{suffix}", [dict(zip(header, row, strict=True)) for row in rows]
    if suffix == "xlsx":
        rows = [[*row[:3], "a\nb c" if row[3] else None] for row in rows]
        write_workbook(path, notes=[["About the text"]], items=[["My study"], [], header, *rows])
    elif suffix == "json":
        path.write_text(json.dumps(records, indent=1))
    elif suffix == "jsonl":
        path.write_text("\n\n".join(map(json.dumps, records)))
    else:
        pd.DataFrame(records).to_parquet(path)
    assert read_user_table(path, ["id", "text"]).to_numpy().tolist() == [
        ["007", "NA", "1", "a\nb c"],
        ["8", "null", "", ""],
        ["9", "x", "2.5", ""],
    ]


def test_merged_cell_fills_every_row(tmp_path):
    book = openpyxl.load_workbook(
        write_workbook(tmp_path / "a.xlsx", a=[["text", "x"], ["a", "y"], ["b"]])
    )
    book["a"].merge_cells("B2:B3")
    book.save(tmp_path / "a.xlsx")
    assert read_user_table(tmp_path / "a.xlsx", ["text"])["x"].tolist() == ["y", "y"]


def test_ambiguous_sheets_are_listed_in_error(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", first=[["text"], ["a"]], second=[["text"], ["b"]])
    with pytest.raises(AskanceError, match="on the sheets first, second"):
        read_user_table(path, ["text"])
    assert TableReader.open(path, ["text"], sheet="Second").read()["text"].tolist() == ["b"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "id,sentence\n1,a\n", "no column named text. Its columns: id, sentence"),
        ("a.csv", "id,TEXT,Text\n1,a,b\n", "two columns named text"),
        ("a.csv", 'Title\nid,text\n1,"a\nb"\n\n2,b,c\n', "row 5: 3 cells, but the header has 2"),
        ("a.jsonl", '{"id": 1}\n[1]\n', "record 2 must be a JSON object"),
        ("a.xlsx", b"PK\x03\x04 cut short", "cannot be read as a workbook"),
        ("a.parquet", b"PAR1 cut short", "cannot be read as Parquet"),
    ],
)
def test_invalid_table_raises_with_cause(tmp_path, name, content, message):
    with pytest.raises(AskanceError, match=message):
        parse_table(tmp_path, content, name=name)


def test_oversized_file_is_rejected_before_reading(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(51 * 10**9)  # sparse
    with pytest.raises(AskanceError, match="limit for its format is 50 GB"):
        read_user_table(tmp_path / "a.csv", ["text"])


def test_exact_case_breaks_column_name_tie(tmp_path):
    (tmp_path / "a.csv").write_text("TRIAL_INDEX,trial_index,Item ID\n1,2,3\n")
    reader = TableReader.open(tmp_path / "a.csv", ["trial_index"])
    assert [reader.find_column(name) for name in ("trial_index", "item_id")] == [
        "trial_index",
        "Item ID",
    ]


@pytest.mark.parametrize(
    "content",
    [
        bytes(range(256)) * 8,
        "Oh great, more rain.\n".encode("utf-16-le"),
        "今日はいい天気ですね。\nx".encode("shift-jis"),
    ],
)
def test_unsupported_encoding_is_rejected(tmp_path, content):
    (tmp_path / "texts.txt").write_bytes(content)
    with pytest.raises(AskanceError, match="Save it as UTF-8"):
        read_text(tmp_path / "texts.txt")


@pytest.mark.parametrize(
    "content",
    [
        "!!! ??? ... ###\n",
        "Ωραία! 😒😒 好极了 → ½ §§§\n",
        "é\n",
        "so poor\u200b\n" * 9,
        "it\x92s Ü\n" * 9,
    ],
)
def test_unusual_utf8_is_decoded(tmp_path, content):
    (tmp_path / "texts.txt").write_text(content, encoding="utf-8")
    assert read_text(tmp_path / "texts.txt") == content


@pytest.mark.parametrize("codec", ["utf-8", "cp1252", "utf-16"])
@pytest.mark.parametrize("shift", range(3))
def test_text_is_decoded_across_blocks(tmp_path, monkeypatch, codec, shift):
    monkeypatch.setattr(encoding, "_BLOCK_BYTES", 4)
    content = "plain words\n" * 50 + " " * shift + "Søren så på blåbær.\n" * 9
    (tmp_path / "a.txt").write_bytes(content.encode(codec))
    assert read_text(tmp_path / "a.txt", "cp1252") == content


@pytest.mark.parametrize("seed", range(30))
def test_csv_writer_output_round_trips(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 200)
    rng, delimiter = np.random.default_rng(seed), ",;\t"[seed % 3]
    fragments = ["a", "é", " b", '"', ",", ";", "'", "NA", *["\nc"] * (seed % 2)]
    rows = [
        [str(index), *("".join(rng.choice(fragments, rng.integers(4))) for _ in "ab")]
        for index in range(200)
    ]
    buffer = io.StringIO()
    quoting = csv.QUOTE_ALL if seed % 5 == 0 else csv.QUOTE_MINIMAL
    csv.writer(buffer, delimiter=delimiter, quoting=quoting).writerows([["id", "text", "x"], *rows])
    result = parse_table(tmp_path, buffer.getvalue())
    assert result.to_numpy().tolist() == [[cell.strip() for cell in row] for row in rows]
    assert result.index.tolist() == list(range(2, 202))


def test_unpaired_quotes_are_literal(tmp_path):
    texts = ['"Great" he said', '"Best', "film", 'ever"', 'so "good"', '"', 'a 5" disk']
    lines = [f"{index}\t{cell}\tx" for index, cell in enumerate(texts)]
    content = "\n".join(["id\ttext\tmore", *lines, '8\t"two\nlines" \tx'])
    assert parse_table(tmp_path, content)["text"].tolist() == [*texts, "two\nlines"]
    assert parse_table(tmp_path, 'id,text\n1,"Great" he said\n')["text"].tolist() == texts[:1]


def test_single_column_table_keeps_commas(tmp_path):
    rows = parse_table(tmp_path, 'text\nOh, great\n"Well, ""no"""\nText, please\n', ["text"])
    assert rows["text"].tolist() == ["Oh, great", 'Well, "no"', "Text, please"]


def test_parse_numbers_accepts_unambiguous_decimal_comma():
    result = parse_numbers(build_cells("212,5", "", "1,500", ".", "NA", "-3"), "a")
    assert result.fillna(-1).tolist() == [212.5, -1, 1.5, -1, -1, -3]
    for grouped in ("1,234.5", "1.234,5", "1\xa0234,5", "1'234.5"):
        assert parse_numbers(build_cells("7", grouped), "a").tolist() == [7, 1234.5]
    assert parse_numbers(build_cells("0.212", "1.500", "2"), "a").tolist() == [0.212, 1.5, 2]
    for ambiguous in (
        build_cells("200", "1.500", "300"),
        build_cells("200", "1,500"),
        build_cells("2,5", "1.500"),
        build_cells("2", "inf"),
    ):
        with pytest.raises(AskanceError, match=f"a, row 3: ms is '{ambiguous[3]}'"):
            parse_numbers(ambiguous, "a")


def test_normalize_labels_uses_most_frequent_spelling():
    result = normalize_labels(
        build_cells("yes", "Yes", "Yes", "1", "1.0", "1", "-1", "", "NA", "none")
    )
    assert result.fillna("?").tolist() == [*["Yes"] * 3, *["1"] * 3, "-1", "?", "?", "none"]


def test_match_values_normalizes_unless_ambiguous():
    result = match_values(build_cells("7", "a1", "01", "001", "9"), ["007", "A1", "1", "01"])
    assert result.fillna("?").tolist() == ["007", "A1", "01", "?", "?"]


def test_write_csv_table_escapes_formulas(tmp_path):
    values = ["=1+1", "@x", "-ish", "+cmd", "-1", "é, b"]
    write_csv_table(tmp_path / "a.csv", pd.DataFrame({"word": values, "value": -2.5}))
    assert (tmp_path / "a.csv").read_bytes().startswith(b"\xef\xbb\xbfword,value\n")
    table = pd.read_csv(tmp_path / "a.csv")
    assert table["word"].tolist() == ["'=1+1", "'@x", "'-ish", "'+cmd", "-1", "é, b"]
    assert set(table["value"]) == {-2.5}
