"""EyeLink ASC files: trials, areas and variables."""

import pytest

from askance.core.errors import AskanceError
from askance.data.eyetracking.formats import eyelink_log
from tests.exports import (
    BOXES,
    format_areas,
    format_asc,
    format_fixation,
    get_rows,
    measure_paths,
    write_files,
)

START, END = "START\t1001 \tRIGHT\tSAMPLES\tEVENTS", "END\t1500 \tSAMPLES\tEVENTS"
FIXATIONS = [
    *("SFIX R   1010", "1010\t  50.0\t  25.0\t 1000.0\t...", format_fixation(1010, 200, 50)),
    *(
        "ESACC R  1210\t1239\t30\t 50.0\t 25.0\t 150.0\t 25.0\t 2.0\t 150",
        format_fixation(1240, 210, 150),
    ),
]
TRIAL = ["MSG\t1000 TRIALID 0", START, *FIXATIONS, END]
IAS = "0 RECTANGLE\t1\t0\t0\t100\t50\tzorp\t\n0 RECTANGLE\t2\t100\t0\t200\t50\tblim\t\n"
AREA_FILE = r"MSG 1002 -4 !V IAREA FILE ..\..\runtime\r1\IA_1.ias"
EXPECTED = [["zorp", 200], ["blim", 210]]


def measure_rows(directory, rows, *overrides, level="word"):
    paths = write_files(directory, {"results/r1/r1.asc": format_asc(*rows)})
    return measure_paths(paths, level, *overrides)


@pytest.mark.parametrize(
    ("rows", "files"),
    [
        (format_areas(1500, "zorp blim"), {}),
        (format_areas(1500, "zorp blim") * 2, {}),
        ([AREA_FILE], {"runtime/r1/IA_1.ias": IAS}),
        ([AREA_FILE], {"results/r1/runtime/r1/IA_1.ias": IAS}),
        (
            [
                f"MSG\t1500 REGION n={n} label={word} left={x} top=0 right={x + 100} bottom=50"
                for n, word, x in [(1, "zorp", 0), (2, "blim", 100)]
            ],
            {},
        ),
        (
            [
                f"MSG\t1500 REGION CHAR {n} 1 {letter} {25 * n} 0 {25 * n + 25} 50"
                for n, letter in enumerate("zorp blim ")
            ],
            {},
        ),
    ],
)
def test_areas_come_from_each_kind_of_message(tmp_path, rows, files):
    write_files(tmp_path, files)
    table, removed = measure_rows(tmp_path, [TRIAL, rows])
    assert get_rows(table, "word_text", "dwell_ms") == EXPECTED
    assert (get_rows(table, "reader", "item")[0], removed) == (["r1", "1"], {})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1250"])
def test_rows_span_blocks_in_any_encoding(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(eyelink_log, "_BLOCK_CHARACTERS", 100)
    path, text = tmp_path / "r1.txt", format_asc(TRIAL, format_areas(1500, "była żaba"))
    path.write_text(text, encoding, newline="\r\n")
    table, _ = measure_paths([path], "word", "encoding=cp1250")
    assert get_rows(table, "word_text", "dwell_ms") == [["była", 200], ["żaba", 210]]
    path.write_text(text + "EFIX R 1600 17", encoding)
    with pytest.raises(AskanceError, match="row 14: this EFIX is incomplete"):
        measure_paths([path], "word", "encoding=cp1250")


def test_missing_area_file_blocks_only_word_measures(tmp_path):
    write_files(tmp_path, {"results/r1/IA_1.ias": IAS})  # it may be another reader's
    second = ["MSG\t2000 TRIALID 1", format_areas(2000, "zorp"), format_fixation(2010, 300, 50)]
    rows = [TRIAL, AREA_FILE, *second]
    with pytest.raises(AskanceError, match=r"Put that file at .*r1/runtime/r1/IA_1\.ias"):
        measure_rows(tmp_path, rows)
    table, removed = measure_rows(tmp_path, rows, level="trial")
    assert table["mean_fixation_ms"].tolist() == [205, 300]
    assert table["visited_word_count"].fillna(-1).tolist() == [-1, 1]
    assert removed == {"trials_from_word_measures": 1}


def test_box_file_replaces_areas_of_recording(tmp_path):
    text = format_asc(TRIAL, AREA_FILE, "MSG\t1501 !V TRIAL_VAR item s1")
    table, _ = measure_paths(write_files(tmp_path, {"r1.asc": text, "boxes.csv": BOXES}), "word")
    assert get_rows(table, "word_text", "dwell_ms") == [*EXPECTED, ["quav", 0]]


def test_trial_ends_at_its_result_or_next_trial(tmp_path):
    rows = [
        *(format_fixation(500, 100, 50), "MSG\t1000 TRIALID a", format_fixation(1000, 200, 50)),
        *(
            "MSG\t1300 TRIAL_RESULT 0",
            format_fixation(1250, 150, 50),
            format_fixation(1500, 90, 50),
        ),
        *("MSG\t2000 TRIALID b", "MSG\t2500 TRIALID c", format_fixation(2400, 400, 50)),
        "MSG\t3000 TRIALID d",
    ]
    table, removed = measure_rows(tmp_path, rows, level="trial")
    assert get_rows(table, "item", "fixation_count", "mean_fixation_ms") == [
        ["1", 2, 125],
        ["2", 1, 100],
        ["3", 1, 300],
    ]
    assert removed == {"fixations_outside_trials": 2, "trials_without_fixations": 1}


def test_named_messages_bound_reading_and_select_its_screen(tmp_path):
    rows = [
        *("MSG\t0 TRIALID 0", format_areas(0, "cross"), format_fixation(100, 500, 50)),
        *("MSG\t1000 -10 SYNCTIME", format_areas(1012, "zorp blim"), format_fixation(700, 510, 50)),
        *(format_fixation(1240, 210, 150), "MSG\t1455 KEYS", "MSG\t1460 KEY 7"),
        *(format_areas(1470, "yes no"), format_fixation(1500, 300, 50)),
        *("MSG\t2000 TRIALID 1", "MSG\t2000 SYNCTIME", format_fixation(2100, 200, 50)),
    ]
    table, removed = measure_rows(tmp_path, rows, "trial_start=SYNCTIME", "trial_end=KEY")
    assert get_rows(table, "word_text", "dwell_ms") == EXPECTED
    assert removed == {"trials_without_start_or_end": 1, "fixations_outside_trials": 3}
    with (
        pytest.warns(UserWarning, match="set trial_start=SYNCTIME"),
        pytest.raises(AskanceError, match="areas are defined again"),
    ):
        measure_rows(tmp_path, rows)


def test_trial_without_text_is_counted(tmp_path):
    question = ["MSG\t2000 TRIALID 1", format_fixation(2010, 300, 50)]
    table, removed = measure_rows(tmp_path, [TRIAL, format_areas(1500, "zorp blim"), question])
    assert (len(table), removed) == (2, {"trials_without_areas": 1})


def test_unfinished_last_recording_is_counted(tmp_path):
    rows = [TRIAL, "MSG\t2000 TRIALID 1", "START\t2001 \tRIGHT", format_fixation(2010, 300, 50)]
    table, removed = measure_rows(tmp_path, rows, level="trial")
    assert (len(table), removed["trials_without_start_or_end"]) == (1, 1)


@pytest.mark.parametrize(
    ("rows", "overrides", "item"),
    [
        ([TRIAL, "MSG\t1501 TRIAL_RESULT 0", "MSG\t1502 !V TRIAL_VAR item a^b c"], [], "a b c"),
        (
            ["MSG\t9 TRIAL_VAR_LABELS set tone", TRIAL, "MSG\t1502 !V TRIAL_VAR_DATA 7 dry"],
            ["gaze_columns.item=set+tone"],
            "7_dry",
        ),
        (["MSG\t1000 TRIALID E2I28D0", FIXATIONS], [], "E2I28D0"),
        (["MSG\t1000 TRIALID E2I28D0", FIXATIONS], ["gaze_columns.item=item_number"], "28"),
        ([START, FIXATIONS, END, "MSG\t1600 var item 6"], [], "6"),
        (["MSG\t9 var item 5", START, FIXATIONS, END, "MSG\t1600 var item 6"], [], "1"),
        ([[row.replace(".", ",") for row in TRIAL]], [], "1"),
        ([TRIAL, "MSG\t1502 !V TRIAL_VAR item UNDEFINED"], [], "1"),
    ],
)
def test_item_comes_from_variables(tmp_path, rows, overrides, item):
    table, _ = measure_rows(tmp_path, rows, *overrides, level="trial")
    assert get_rows(table, "item", "mean_fixation_ms") == [[item, 205]]


@pytest.mark.parametrize("position", [0, 1, 3])
@pytest.mark.parametrize(
    ("start", "end", "overrides"),
    [("TRIALID 1", "TRIAL_RESULT 0", []), ("GO", "STOP", ["trial_start=GO", "trial_end=STOP"])],
)
def test_messages_before_within_or_after_trial_belong_to_it(
    tmp_path, start, end, overrides, position
):
    rows = []
    for time, word in [(1000, "zorp"), (2000, "blim"), (3000, "quav")]:
        trial = [f"MSG\t{time} {start}", format_fixation(time, 200, 50), f"MSG\t{time + 300} {end}"]
        trial.insert(position, [f"MSG\t{time} !V TRIAL_VAR item {word}", *format_areas(time, word)])
        rows += trial
    table, _ = measure_rows(tmp_path, rows, *overrides)
    assert table["item"].tolist() == table["word_text"].tolist() == ["zorp", "blim", "quav"]


def test_equal_file_names_are_one_reader_only_by_setting(tmp_path):
    files = {f"{n}/data.asc": format_asc(TRIAL, f"MSG\t1502 !V TRIAL_VAR item {n}") for n in "ab"}
    paths = write_files(tmp_path, files)
    with pytest.raises(AskanceError, match="have one name"):
        measure_paths(paths, "trial")
    assert len(measure_paths(paths, "trial", "gaze_columns.reader=file_name")[0]) == 2


def test_binocular_recording_needs_eye(tmp_path):
    rows = [TRIAL[:-1], format_fixation(1012, 150, ".", "L"), END]
    for eye, expected in {"left": 150, "right": 205}.items():
        table, _ = measure_rows(tmp_path, rows, f"eye={eye}", level="trial")
        assert table["mean_fixation_ms"].tolist() == [expected]
    with pytest.raises(AskanceError, match="Set eye=left or eye=right"):
        measure_rows(tmp_path, rows, level="trial")


@pytest.mark.parametrize(
    ("rows", "overrides", "message"),
    [
        ([TRIAL], [], "defines no areas"),
        (["MSG\t1000 TRIALID 0", START, END], [], "has no EFIX"),
        ([FIXATIONS], [], "has no TRIALID or START"),
        ([TRIAL], ["trial_end=DONE"], "trial_end must be the first words of a message"),
        ([TRIAL, "MSG\t10 TRIALID 0"], [], "row 12: the clock restarts"),
        ([TRIAL, "MSG\t1500 DISPLAY_COORDS"], ["trial_start=DISPLAY"], "must be the first words"),
        ([TRIAL, FIXATIONS], [], "repeats an earlier row"),
        (["EVENTS\tHREF\tRIGHT", TRIAL], [], "must have GAZE positions; got HREF"),
        ([TRIAL, "MSG\t1500 !V IAREA RECTANGLE 1 0 0"], [], "row 12: an interest area must be"),
    ],
)
def test_invalid_recording_error_names_cause(tmp_path, rows, overrides, message):
    with pytest.raises(AskanceError, match=message):
        measure_rows(tmp_path, rows, *overrides)
