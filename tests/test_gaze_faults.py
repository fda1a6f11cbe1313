"""Tables whose rows are not distinct, ordered fixations give the right measures or an error."""

import numpy as np
import pandas as pd
import pytest

from askance.core.errors import AskanceError
from tests.exports import BOXES, get_rows, measure_paths, write_files

DURATIONS = [210, 185, 240, 305, 198]
TRIAL = pd.DataFrame({"reader": "r1", "item": 1, "word": [0, 1, 3, 2, 4], "duration": DURATIONS})
TIMED = TRIAL.assign(start=[0, 240, 455, 725, 1060])
OTHER_EYE = TIMED.assign(start=TIMED["start"] + 2, duration=TIMED["duration"] - 4)
SACCADES = TIMED.assign(start=TIMED["start"] + DURATIONS, duration=30)[:-1]
REPORT = pd.DataFrame(
    {
        "RECORDING_SESSION_LABEL": "r1",
        "TRIAL_INDEX": 1,
        "CURRENT_FIX_DURATION": DURATIONS,
        "CURRENT_FIX_INTEREST_AREA_ID": range(1, 6),
    }
)
AREAS = """participant,item.id,word.id,word.serial.no,IA_FIXATION_COUNT,IA_DWELL_TIME
r1,1,blim,2,1,210
r1,1,zorp,1,1,200
r2,1,zorp,1,1,300
r2,1,blim,2,1,310
r2,1,zorp,1,2,500
r2,1,blim,2,2,510
r3,1,zorp,1,1,300
r3,1,zorp,1,2,500
r3,1,blim,2,2,510
r3,1,blim,2,1,310
"""
CHARACTERS = pd.DataFrame(
    {"item": "s1", "char": [*"zorpblim"], "x": range(0, 80, 10), "y": 0, "width": 10, "height": 30}
).assign(word_idx=[0] * 4 + [1] * 4, word=["zorp"] * 4 + ["blim"] * 4)
POINTS = "reader,item,duration,x,y\nr1,s1,200,50,25\nr1,s1,210,150,25\n"


def interleave_rows(*tables):
    return pd.concat(tables).sort_index(kind="stable")


def measure_tables(directory, level, tables, *overrides):
    files = {f"t{index}.csv": table for index, table in enumerate(tables)}
    return measure_paths(write_files(directory, files), level, *overrides)


@pytest.mark.parametrize(
    ("table", "overrides", "removed"),
    [
        *(
            (
                interleave_rows(
                    TRIAL.assign(**{name: fixation}),
                    TRIAL[:3].assign(duration=120, **{name: other}),
                ),
                [],
                {"events_other_than_fixations": 3},
            )
            for name, fixation, other in [
                ("event_type", "Fixation", "Saccade"),
                ("eye_event", "fixation", "blink"),
                ("event", "Fixation", "Sakkade"),
                ("Ereignis", "EFIX", "ESACC"),
            ]
        ),
        (
            interleave_rows(TRIAL.assign(k="F"), TRIAL[:1].assign(k="S")),
            ["gaze_columns.event=k"],
            {"events_other_than_fixations": 1},
        ),
        (TRIAL.assign(type="filler", label=["fix", "the", "blink", "of", "it"]), [], {}),
        *(
            (
                interleave_rows(TIMED.assign(**{name: left}), OTHER_EYE.assign(**{name: right})),
                ["eye=left"],
                {"fixations_of_other_eye": 5},
            )
            for name, left, right in [("eye", "OS", "OD"), ("which_eye", "L", "R")]
        ),
        (
            REPORT.assign(RECORDING_SESSION_LABEL="pilot 2 lab A").rename(
                columns={"TRIAL_INDEX": "item"}
            ),
            [],
            {},
        ),
        (TRIAL.assign(trial=""), [], {}),
        (TRIAL.assign(page=[1, 1, 2, 2, 2]), [], {}),
        (
            TRIAL.rename(columns={"duration": "GazeEventDuration"}),
            ["gaze_columns.duration=GazeEventDuration"],
            {},
        ),
        (
            TIMED.rename(columns={"reader": "name", "start": "onset"}),
            ["gaze_columns.reader=name"],
            {},
        ),
        (
            pd.concat([TRIAL, TRIAL[:1].assign(duration=0), TRIAL[:1].assign(duration=None)]),
            [],
            {"fixations_with_impossible_durations": 2},
        ),
        (TRIAL.assign(duration=np.multiply(DURATIONS, 1000)), ["time_unit=us"], {}),
        (
            pd.concat([TIMED, interleave_rows(TIMED, OTHER_EYE).assign(reader="r2")]),
            ["exclude.trials=[{reader: r2}]"],
            {"listed_trials": 1},
        ),
    ],
)
def test_only_distinct_fixations_count(tmp_path, table, overrides, removed):
    measures, counts = measure_tables(tmp_path, "trial", [table], *overrides)
    assert get_rows(measures, "fixation_count", "mean_fixation_ms", "opening_fixation_ms") == [
        [5, 227.6, 210]
    ]
    assert counts == removed


@pytest.mark.parametrize(
    ("table", "overrides", "message"),
    [
        (
            interleave_rows(TIMED, OTHER_EYE),
            [],
            "row 3: this fixation of reader r1 item 1 overlaps",
        ),
        (interleave_rows(TIMED, OTHER_EYE), ["eye=left"], "Set gaze_columns.eye"),
        (interleave_rows(TRIAL.assign(eye="L"), TRIAL.assign(eye="R")), [], "Set eye=left"),
        (interleave_rows(TRIAL.assign(eye=0), TRIAL.assign(eye=1)), ["eye=left"], "got 0, 1"),
        (interleave_rows(TRIAL, TRIAL), [], "row 3 equals the row before"),
        (interleave_rows(TIMED, SACCADES), [], "a third or more"),
        (interleave_rows(TIMED, SACCADES[:1]), [], "row 3, .* fills the gap"),
        (TRIAL.assign(event="saccade"), [], "event has no fixations; got saccade"),
        (
            pd.concat([REPORT.assign(IP_LABEL="whole"), REPORT[1:3].assign(IP_LABEL="late")]),
            [],
            r"row 7: .* several interest periods \(whole, late\)",
        ),
        (pd.concat([TRIAL, TRIAL.assign(item=2), TRIAL]), [], "row 12: .* occurs again"),
        (pd.concat([TIMED, TIMED.assign(item=2), TIMED]), [], "row 12 repeats"),
        (
            pd.concat([TIMED[:2], TIMED.assign(item=2), TIMED[2:], TIMED.assign(item=3)]),
            [],
            "row 9: .* occurs again",
        ),
        (TIMED.assign(start=[0, 240, None, 455, 1060]), [], "row 4: the start is empty"),
        (
            pd.concat([TRIAL, TRIAL.assign(reader="r2", duration=TRIAL["duration"] / 1000)]),
            [],
            r"reader r2 item 1: this reader's median fixation lasts 0\.21 ms",
        ),
        (TRIAL.assign(duration=[200, 0, -5, None, 210]), [], "row 3, .* as are many"),
        (AREAS, [], "Export IA_ID, or set gaze_columns.word"),
        (AREAS, ["gaze_columns.word=word.serial.no"], "row 6 repeats .* exclude.rereadings=true"),
        (
            "sub,item,xPos,yPos,x1,x2,y1,y2,fix_dur\nr1,s1,50,25,0,100,0,50,200\n",
            ["gaze_columns.reader=sub", "gaze_columns.duration=fix_dur"],
            "has durations, but not where each fixation is. Set gaze_columns.word",
        ),
        ("item,reader,fixation_count,regression_count\n1,a,9,2\n", [], "got trial measures"),
        (BOXES.replace("blim,100", "blim,"), [], "row 3: left is empty"),
        (TRIAL.assign(page=[1, 1, 2, 2, 2], word=[0, 1, 0, 1, 2]), [], r"row 4: .*=item\+page"),
        (TRIAL, ["trial_start=SYNCTIME"], "trial_start needs an ASC file"),
    ],
)
@pytest.mark.parametrize("level", ["word", "trial"])
def test_ambiguous_table_is_refused_with_cause(tmp_path, level, table, overrides, message):
    with pytest.raises(AskanceError, match=message) as error:
        measure_tables(tmp_path, level, [table], *overrides)
    assert "t0.csv" in str(error.value)


def test_equal_neighbours_without_times_are_two_fixations(tmp_path):
    table, _ = measure_tables(tmp_path, "word", [interleave_rows(TRIAL, TRIAL[:1])])
    assert get_rows(table, "fixation_count", "dwell_ms")[0] == [2, 420]


def test_short_fixations_are_read_once_they_are_declared_fixations(tmp_path):
    table = TRIAL.assign(duration=[50, 40, 55, 200, 210])
    measures, _ = measure_tables(tmp_path, "trial", [table], "gaze_columns.event=null")
    assert measures["fixation_count"].tolist() == [5]


def test_ids_in_one_file_stay_distinct(tmp_path):
    table = pd.concat(TRIAL.assign(reader=name) for name in ("aB3x", "Ab3X", "P01", "P1"))
    measures, _ = measure_tables(tmp_path, "trial", [table], "exclude.trials=[{reader: P1}]")
    assert get_rows(measures, "reader", "fixation_count") == [["aB3x", 5], ["Ab3X", 5], ["P01", 5]]


@pytest.mark.parametrize("has_clock", [False, True])
def test_rereading_without_trial_column_is_excluded(tmp_path, has_clock):
    table = pd.concat([TRIAL, TRIAL.assign(item=2), TRIAL[:3].assign(duration=99)])
    if has_clock:
        table = table.assign(start=range(0, 13 * 400, 400)).sample(frac=1, random_state=0)
    measures, removed = measure_tables(tmp_path, "trial", [table], "exclude.rereadings=true")
    assert get_rows(measures, "fixation_count", "mean_fixation_ms") == [[5, 227.6]] * 2
    assert removed["fixations_of_rereadings"] == 3


def test_area_report_keeps_first_reading_only_if_its_order_is_known(tmp_path):
    overrides = "gaze_columns.word=word.serial.no", "exclude.rereadings=true"
    table, removed = measure_tables(tmp_path, "word", [AREAS], *overrides)
    assert get_rows(table, "reader", "word_text", "dwell_ms") == [
        ["r1", "zorp", 200],
        ["r1", "blim", 210],
        ["r2", "zorp", 300],
        ["r2", "blim", 310],
    ]
    assert (removed["areas_of_rereadings"], removed["areas_of_readings_in_unknown_order"]) == (2, 4)
    assert measure_tables(tmp_path, "trial", [AREAS], *overrides)[0]["reader"].tolist() == [
        "r1",
        "r2",
    ]


@pytest.mark.parametrize(
    "boxes",
    [
        CHARACTERS,
        CHARACTERS.sample(frac=1, random_state=0),
        pd.concat([CHARACTERS, CHARACTERS]),
        CHARACTERS.drop(columns="word"),
        CHARACTERS.drop(columns="word_idx").assign(char=[*"我们喜欢学习汉语"]),
        CHARACTERS.drop(columns="word_idx").assign(char=[*"zor blim"]),
        # Without indices, a space starts the next word, and so does a gap.
        CHARACTERS.drop(columns=["word", "word_idx"]).assign(x=[0, 10, 20, 30, 50, 60, 70, 80]),
        pd.DataFrame({"char": [*"zorp blim "], "x": range(0, 100, 10), "aoi": range(10)}).assign(
            item="s1", y=0, width=10, height=30
        ),
    ],
)
def test_character_boxes_are_pooled_into_words(tmp_path, boxes):
    fixations = pd.DataFrame({"duration": [200, 210, 220, 230], "x": [2, 22, 12, 52], "y": 5})
    table, _ = measure_tables(tmp_path, "word", [fixations.assign(reader="r1", item="s1"), boxes])
    assert get_rows(table, "word_text", "fixation_count", "dwell_ms") == [
        ["zorp", 3, 630],
        ["blim", 1, 230],
    ]


def test_word_on_two_lines_covers_only_its_characters(tmp_path):
    boxes = CHARACTERS.assign(x=[0, 10, 20, 30, 40, 50, 0, 10], y=[0] * 6 + [30] * 2)
    fixations = pd.DataFrame({"duration": [200, 210, 220, 230], "x": [5, 45, 5, 45]})
    fixations = fixations.assign(y=[5, 5, 35, 35], reader="r1", item="s1")
    table, _ = measure_tables(tmp_path, "word", [fixations, boxes])
    assert get_rows(table, "word_text", "dwell_ms") == [["zorp", 200], ["blim", 430]]


def test_areas_below_first_word_are_outside_text(tmp_path):
    fixations = TRIAL.assign(word=[1, 2, 0, 3, 4])
    table, _ = measure_tables(tmp_path, "trial", [fixations], "first_word=1")
    assert get_rows(table, "visited_word_count", "regression_count", "regressions_out") == [
        [4, 0, 0]
    ]


def test_overlapping_boxes_both_get_fixation(tmp_path):
    boxes = BOXES.replace("0,0,100,50", "0,0,110,50").replace("blim,100", "blim,90")
    table, _ = measure_tables(tmp_path, "word", [POINTS.replace("150", "100"), boxes])
    assert get_rows(table, "fixation_count", "dwell_ms") == [[2, 410], [1, 210], [0, 0]]


@pytest.mark.parametrize(
    ("steps", "expected"), [({"r1": 3.5}, [200.5]), ({"r1": 4, "r2": 3}, [204, 201])]
)
def test_sampling_interval_is_each_readers_own(tmp_path, steps, expected):
    indices = np.arange(12)
    table = pd.concat(
        pd.DataFrame({"CURRENT_FIX_START": 500 * indices, "TRIAL_INDEX": 1}).assign(
            RECORDING_SESSION_LABEL=reader, CURRENT_FIX_END=200 + (500 + step) * indices
        )
        for reader, step in steps.items()
    )
    assert measure_tables(tmp_path, "trial", [table])[0]["opening_fixation_ms"].tolist() == expected


def test_events_after_first_rows_are_found(tmp_path):
    table = pd.concat(
        [TRIAL.assign(movement="fixation")] * 12 + [TRIAL[:1].assign(movement="blink")]
    )
    assert measure_tables(tmp_path, "trial", [table])[0]["fixation_count"].tolist() == [60]


def test_trial_without_words_has_no_zeros_beside_others(tmp_path):
    tables = [TRIAL, POINTS.replace("r1", "r2")]
    assert measure_tables(tmp_path, "trial", tables)[0]["visited_word_count"].fillna(
        -1
    ).tolist() == [5, -1]
    with pytest.raises(AskanceError, match=r"no word boxes.* reader r2"):
        measure_tables(tmp_path, "word", tables)


def test_first_word_numbers_only_boxes_without_indices(tmp_path):
    other = "item,word,left,top,right,bottom\ns2,trell,0,0,100,50\n"
    tables = [POINTS + "r1,s2,220,50,25\n", BOXES, other]
    assert measure_tables(tmp_path, "word", tables, "first_word=1")[0]["word"].tolist() == [
        1,
        2,
        3,
        1,
    ]


def test_labels_without_ids_block_only_word_measures(tmp_path):
    report = REPORT.iloc[:, :3].assign(CURRENT_FIX_INTEREST_AREA_LABEL=[*"abcde"])
    assert measure_tables(tmp_path, "trial", [report])[0]["mean_fixation_ms"].tolist() == [227.6]
    with pytest.raises(AskanceError, match="but not its position"):
        measure_tables(tmp_path, "word", [report])


def test_reader_from_file_name_leaves_boxes_shared(tmp_path):
    fixations = POINTS.replace("reader,", "").replace("r1,", "")
    paths = write_files(tmp_path, {"r1.csv": fixations, "boxes.csv": BOXES})
    table, _ = measure_paths(paths, "word", "gaze_columns.reader=file_name")
    assert get_rows(table, "reader", "word_text", "dwell_ms")[:2] == [
        ["r1", "zorp", 200],
        ["r1", "blim", 210],
    ]


def test_renamed_area_measure_is_read(tmp_path):
    report = "RECORDING_SESSION_LABEL,TRIAL_INDEX,IA_ID,IA_LABEL,IA_SKIP,total\nr1,1,1,zorp,0,200\n"
    table, _ = measure_tables(tmp_path, "word", [report], "gaze_columns.dwell_ms=total")
    assert get_rows(table, "word_text", "dwell_ms", "skipped") == [["zorp", 200, 0]]


def test_box_file_is_matched_to_item_in_its_name(tmp_path):
    boxes = "left,top,right,bottom,word\n0,0,200,50,{}\n"
    files = {
        "fixations.csv": POINTS + "r1,s1_b,220,50,25\nr1,s10.png,230,50,25\n",
        "boxes_s1.csv": boxes.format("zorp"),
        "boxes_s1_b.csv": boxes.format("blim"),
        "S10.ias": "# id left top right bottom\nRECTANGLE 1 0 0 200 50 quav\n",
        "boxes_unread.csv": boxes.format("trell"),
    }
    table, _ = measure_paths(write_files(tmp_path, files), "word")
    assert get_rows(table, "word_text", "dwell_ms") == [["zorp", 410], ["blim", 220], ["quav", 230]]
    for name, message in {"s1 s10.csv": "fits the items s1, s10", "s1.csv": "both have"}.items():
        with pytest.raises(AskanceError, match=message):
            measure_paths(write_files(tmp_path, files | {name: boxes.format("x")}), "word")


def generate_fixations(rng):
    """Return valid fixations of two readers on two items, with a clock that may restart."""
    trials = []
    for reader, item in np.ndindex(2, 2):
        count = rng.integers(4, 25)
        durations, gaps = rng.integers(70, 500, count), rng.integers(10, 55, count)
        trial = pd.DataFrame(
            {"word": rng.integers(0, 8, count), "duration": durations, "gap": gaps}
        )
        starts = (durations + gaps).cumsum() - durations - gaps
        trials.append(trial.assign(reader=reader, item=item, start=starts))
    table = pd.concat(trials, ignore_index=True)
    return table.assign(start=table["start"] + rng.choice([0, 10**5]) * table["item"])


def add_saccades(table, rng):
    inner = table[table.duplicated(["reader", "item"], keep="last")]
    inner = inner.sample(frac=rng.uniform(0.1, 1), random_state=rng)
    saccades = inner.assign(start=inner["start"] + inner["duration"], duration=inner["gap"])
    is_named = rng.random() < 0.5
    table = interleave_rows(table.assign(what="fixation"), saccades.assign(what="saccade"))
    return table if is_named else table.drop(columns="what"), []


def add_second_eye(table, rng):
    other = table.assign(start=table["start"] + rng.integers(-8, 9, len(table)), eye="R")
    table = pd.concat(
        [table.assign(eye="L"), other.sample(frac=rng.uniform(0.1, 1), random_state=rng)]
    )
    return (table, ["eye=left"]) if rng.random() < 0.5 else (table.drop(columns="eye"), [])


def repeat_rows(table, rng):
    return pd.concat([table, table.sample(rng.integers(1, 9), random_state=rng)]), []


def shuffle_rows(table, rng):
    return table.sample(frac=1, random_state=rng), []


@pytest.mark.parametrize("damage", [add_saccades, add_second_eye, repeat_rows, shuffle_rows])
@pytest.mark.parametrize("seed", range(8))
def test_damaged_table_gives_same_measures_or_error(tmp_path, seed, damage):
    rng, keys = np.random.default_rng(seed), ["reader", "item", "word"]
    table = generate_fixations(rng)
    expected = measure_tables(tmp_path, "word", [table])[0].sort_values(keys, ignore_index=True)
    damaged, overrides = damage(table, rng)
    try:
        actual = measure_tables(tmp_path, "word", [damaged], *overrides)[0]
    except AskanceError:
        assert damage is not shuffle_rows
        assert not overrides
    else:
        pd.testing.assert_frame_equal(actual.sort_values(keys, ignore_index=True), expected)
