"""The exports of Tobii, SMI BeGaze and pymovements."""

import pandas as pd
import pytest

from askance.core.errors import AskanceError
from tests.exports import BOXES, get_rows, measure_paths, write_files

PRO_LAB = [
    *("Participant name", "Presented Media name", "Recording timestamp", "Eye movement type"),
    *("Gaze event duration", "Eye movement type index", "Fixation point X", "Fixation point Y"),
]
PRO_LAB_WITH_UNITS = [
    *("Participant name", "Presented Stimulus name", "Recording timestamp [\u03bcs]"),
    *("Eye movement type", "Eye movement event duration [ms]", "Eye movement type index"),
    *("Fixation point X [DACS px]", "Fixation point Y [DACS px]"),
]
BEGAZE = """[BeGaze]
Sample Rate:\t250
Subject:\tr1

Table Header for Fixations:
Event Type;Trial;Number;Start;End;Duration;Location X;Location Y

Table Header for Saccades:
Event Type;Trial;Number;Start;End;Duration;Start Loc.X;Start Loc.Y;End Loc.X;End Loc.Y

UserEvent;1;1;990000;# Message: s1.png
Fixation L;1;1;1000000;1200000;200000;50.00;25.00
Fixation R;1;1;1004000;1200000;196000;52.00;25.00
Saccade L;1;1;1200000;1230000;30000;50.00;25.00;150.00;25.00
Fixation L;1;2;1230000;1440000;210000;150.00;25.00
Fixation L;1;3;1500000;1600000;100000;0.00;0.00
"""
STATISTICS = """Trial\tStimulus\tParticipant\tCategory\tEye L/R\tEvent Start Trial Time [ms]\t\
Event Duration [ms]\tFixation Position X [px]\tFixation Position Y [px]
Trial001\ts1\tr1\tSeparator\t-\t0.0\t-\t-\t-
Trial001\ts1\tr1\tFixation\tRight\t10.0\t200.0\t50.0\t25.0
Trial001\ts1\tr1\tSaccade\tRight\t210.0\t30.0\t-\t-
Trial001\ts1\tr1\tFixation\tRight\t240.0\t210.0\t150.0\t25.0
"""
EVENTS = pd.DataFrame(
    {
        "subject_id": "r1",
        "text_id": "s1",
        "name": ["fixation_ivt", "saccade", "fixation_ivt"],
        "onset": [0, 200, 230],
        "offset": [200, 230, 440],
        "duration": [200, 30, 210],
    }
)
EXPECTED = [["r1", "zorp", 200], ["r1", "blim", 210], ["r1", "quav", 0]]


def build_samples(events, columns=PRO_LAB):
    """Return 100 Hz samples of `events`, each a list of stimuli by sample, a type and an x."""
    rows, counts = [], {}
    for stimuli, kind, x in events:
        counts[kind] = counts.get(kind, 0) + 1
        for stimulus in stimuli:
            rows.append(
                ("r1", stimulus, 10 * len(rows), kind, 10 * len(stimuli), counts[kind], x, 25)
            )
    return pd.DataFrame(rows, columns=columns)


READING = [
    (["s1"] * 20, "Fixation", 50),
    (["s1"] * 3, "Saccade", None),
    (["s1"] * 21, "Fixation", 150),
]


@pytest.mark.parametrize("columns", [PRO_LAB, PRO_LAB_WITH_UNITS, [*map(str.upper, PRO_LAB)]])
def test_tobii_samples_of_one_fixation_count_once(tmp_path, columns):
    samples = build_samples(READING, columns)
    samples.loc[5, columns[1]] = None  # as on the row of a key press
    files = {"export.csv": samples, "boxes.csv": BOXES.replace("item", columns[1])}
    table, removed = measure_paths(write_files(tmp_path, files), "word")
    assert get_rows(table, "reader", "word_text", "dwell_ms") == EXPECTED
    assert removed == {"events_other_than_fixations": 1}


def test_tobii_fixation_is_divided_between_stimuli(tmp_path):
    stimuli = [["a"] * 10 + ["b"] * 30, ["a"] * 20, [None] * 9, ["a"] * 15]
    samples = build_samples((names, "Fixation", 50) for names in stimuli)
    table, removed = measure_paths(write_files(tmp_path, {"export.csv": samples}), "trial")
    assert get_rows(table, "item", "trial", "mean_fixation_ms") == [
        ["a", "1", 100],
        ["b", "2", 300],
        ["a", "3", 200],
        ["a", "4", 150],
    ]
    assert removed == {"fixations_outside_trials": 1}


def test_tobii_export_that_hides_identities_is_refused(tmp_path):
    samples = build_samples(READING)
    for table, message in [
        (samples.drop(columns="Eye movement type index"), "needs the columns"),
        (samples.drop(columns="Eye movement type"), "needs the columns"),
        (pd.concat([samples, samples]).drop(columns="Participant name"), "row 46: the time is"),
    ]:
        with pytest.raises(AskanceError, match=message):
            measure_paths(write_files(tmp_path, {"export.csv": table}), "trial")


@pytest.mark.parametrize("text", [*(BEGAZE.replace(";", mark) for mark in ";,\t"), STATISTICS])
def test_begaze_fixations_are_read(tmp_path, text):
    files = {
        "events.txt": text,
        "s1.csv": pd.read_csv(*write_files(tmp_path, {"b": BOXES})).iloc[:, 1:],
    }
    table, _ = measure_paths(write_files(tmp_path, files), "word", "eye=left")
    assert get_rows(table, "reader", "word_text", "dwell_ms") == EXPECTED


def test_pymovements_events_are_read_nested_or_unnested(tmp_path):
    locations = [[50.0, 25.0], None, [150.0, 25.0]]
    EVENTS.assign(location=locations).to_feather(tmp_path / "events.feather")
    files = {
        "boxes.csv": BOXES,
        "events.csv": EVENTS.assign(location_x=[50, 99, 150], location_y=25),
    }
    boxes, events = write_files(tmp_path, files)
    for path in (events, tmp_path / "events.feather"):
        table, _ = measure_paths([path, boxes], "word")
        assert get_rows(table, "reader", "word_text", "dwell_ms") == EXPECTED
