"""Other labs' exports, against counts that share no code with the readers."""

import csv
import re
from collections import Counter
from itertools import groupby

import numpy as np
import pandas as pd
import pytest

from tests.exports import get_rows, measure_paths, write_files

pytestmark = pytest.mark.slow


@pytest.fixture
def exports(real_data):
    if not (real_data / "exports").is_dir():
        pytest.skip("no exports: see ASKANCE_TEST_DATA in CONTRIBUTING.md")
    return real_data / "exports"


def count_dwell_times(path, start_message, end_message):
    """Return the trial, text and dwell time of each word in each trial of an ASC file."""
    rows = []
    for index, trial in enumerate(path.read_text().split(" TRIALID ")[1:], start=1):
        start, end = (
            int(re.search(rf"(\d+) {name}", trial)[1]) for name in (start_message, end_message)
        )
        words = re.findall(r"label=(\S+) left=(\d+) top=(\d+) right=(\d+) bottom=(\d+)", trial)
        characters = re.findall(r"CHAR \d+ 1 (.) (\d+) (\d+) (\d+) (\d+)", trial)
        for letters in ([*line] for _, line in groupby(characters, lambda letter: letter[2])):
            for word in re.finditer(r" *\S+( +$)?", "".join(letter[0] for letter in letters)):
                first, last = letters[word.start()], letters[word.end() - 1]
                words.append((word[0].strip(), *first[1:3], *last[3:]))
        fixations = np.array(re.findall(r"EFIX R" + r"\s+(\S+)" * 5, trial), float)
        for word, *edges in words:
            left, top, right, bottom = map(int, edges)
            times = [
                min(offset + 1, end) - max(onset, start)
                for onset, offset, _, x, y in fixations
                if left <= x < right and top <= y < bottom and onset < end and offset >= start
            ]
            rows.append([str(index), word, len(times), sum(times)])
    return rows


@pytest.mark.parametrize(
    ("name", "start", "end"),
    [
        ("eyetrack/C1L1.asc", "DISPLAY ON", "ENDBUTTON"),
        ("opensesame/subject-1.asc", "STIMONSET", "TRIALEND"),
    ],
)
def test_asc_word_measures_match_loop(exports, name, start, end):
    table, _ = measure_paths([exports / name], "word", f"trial_start={start}", f"trial_end={end}")
    actual = get_rows(table, "trial", "word_text", "fixation_count", "dwell_ms")
    assert actual == count_dwell_times(exports / name, start, end)


def test_tobii_fixations_match_distinct_indices(exports):
    table, _ = measure_paths([exports / "tobii_pro_lab.tsv"], "trial")
    columns = ["Presented Media name", "Eye movement type", "Eye movement type index"]
    samples = pd.read_csv(
        exports / "tobii_pro_lab.tsv", sep="\t", usecols=columns, dtype=str
    ).dropna()
    counts = samples[samples[columns[1]] == "Fixation"].groupby(columns[0])[columns[2]].nunique()
    assert table.groupby("item")["fixation_count"].sum().to_dict() == counts.to_dict()
    assert table["fixation_count"][0] == 39


def test_begaze_trial_measures_match_loop(exports):
    counts, totals = Counter(), Counter()
    for row in csv.reader((exports / "begaze_events.txt").read_text().splitlines(), delimiter=";"):
        if row[:1] == ["Fixation L"]:
            counts[row[1]] += 1
            totals[row[1]] += int(row[5]) / 1000
    table = measure_paths([exports / "begaze_events.txt"], "trial")[0].set_index("item")
    assert table["fixation_count"].to_dict() == counts
    assert (table["fixation_count"] * table["mean_fixation_ms"]).to_dict() == pytest.approx(totals)


def test_unordered_area_report_matches_its_rows(exports):
    overrides = "gaze_columns.word=word.serial.no", "exclude.rereadings=true"
    table, removed = measure_paths([exports / "russian_areas.csv"], "word", *overrides)
    columns = ["DATA_FILE", "item.id", "word.serial.no", "word.id", "IA_DWELL_TIME"]
    rows = pd.read_csv(exports / "russian_areas.csv", sep="\t", usecols=columns)[columns]
    expected = rows.drop_duplicates(columns[:3], keep=False).astype({"item.id": str})
    actual = get_rows(table, "reader", "item", "word", "word_text", "dwell_ms")
    assert sorted(actual) == sorted(expected.to_numpy().tolist())
    assert removed["areas_of_readings_in_unknown_order"] == len(rows) - len(expected)


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("multipleye_characters.csv", ["page", "word_idx", "top_left_x", "top_left_y"]),
        ("potec/word_aoi_b0.tsv", ["item", "aoi", "start_x", "start_y"]),
    ],
)
def test_fixation_in_each_box_is_on_its_word(exports, tmp_path, name, columns):
    boxes = pd.read_csv(exports / name, sep="\t" if name.endswith("tsv") else ",")
    boxes = boxes.assign(item="b0")[[*columns, "word"]].dropna().drop_duplicates()
    boxes.columns = ["item", "word", "x", "y", "word_text"]
    # PoTeC's boxes overlap by up to 25 pixels, and a character's is narrower than that.
    x = boxes["x"] + (26 if name.startswith("potec") else 3)
    boxes = boxes.assign(x=x, y=boxes["y"] + 3, duration=100 + np.arange(len(boxes)))
    boxes = boxes.sort_values("item", kind="stable")
    fixations = boxes[["item", "x", "y", "duration"]].assign(reader="r1")
    paths = [*write_files(tmp_path, {"fixations.csv": fixations}), exports / name]
    table = measure_paths(paths, "word")[0].set_index(["item", "word", "word_text"])
    expected = boxes.groupby(["item", "word", "word_text"])["duration"].sum()
    assert table["dwell_ms"].to_dict() == expected.to_dict()
