"""`askance measures`: Data Viewer's rules, on every export format."""

import itertools

import numpy as np
import pandas as pd
import pytest

from askance.core.config.corpora import Exclusions, TableFormatSettings
from askance.core.errors import AskanceError
from askance.data.eyetracking.columns import WORD_MEASURES
from askance.data.eyetracking.measures import measure_files
from askance.data.measures.table8 import TABLE_8
from askance.data.measures.word import compute_word_measures
from tests.helpers import ROOT, run_command

# Area 3 is skipped and then reached by a regression, and one fixation is outside all areas.
AREAS, DURATIONS = (
    [1, 2, 2, 4, 3, None, 3, 2, 4, 5],
    [100, 200, 150, 250, 300, 80, 120, 180, 90, 60],
)
WORDS = ["Oh", '"great', "NA", 'rain"', "again", "today"]
REPORT = pd.DataFrame(
    {
        "RECORDING_SESSION_LABEL": "007",
        "TRIAL_INDEX": 3,
        "CURRENT_FIX_INDEX": range(1, 11),
        "CURRENT_FIX_DURATION": DURATIONS,
        "CURRENT_FIX_INTEREST_AREA_ID": pd.array(AREAS, "Int64"),
    }
)
EXPECTED = {
    "word": [1, 2, 3, 4, 5],
    "fixation_count": [1, 3, 2, 2, 1],
    "dwell_ms": [100, 530, 420, 340, 60],
    "first_fixation_ms": [100, 200, 300, 250, 60],
    "first_pass_ms": [100, 350, 300, 250, 60],
    "go_past_ms": [100, 350, 600, 940, 60],
    "regressions_in": [0, 1, 1, 0, 0],
    "regressions_out": [0, 0, 1, 1, 0],
    "first_pass_regressions_out": [0, 0, 0, 1, 0],
    "run_count": [1, 2, 2, 2, 1],
    "skipped": [0, 0, 1, 0, 0],
}
X = [np.nan if area is None else 100 * area + 0.5 for area in AREAS]
ENDS = np.cumsum(np.add(DURATIONS, 30))
FIXATIONS = pd.DataFrame({"Subject": "007", "Item": "3", "x": X, "y": 20, "Duration": DURATIONS})
BOXES = pd.DataFrame({"item": 3, "word_id": range(1, 7), "word": WORDS, "top": 0, "bottom": 50})
BOXES = BOXES.assign(left=100 * BOXES["word_id"], width=100)


def measure_tables(tmp_path, *tables, level="word", **settings):
    paths = [tmp_path / f"{index}.txt" for index in range(len(tables))]
    for path, table in zip(paths, tables, strict=True):
        table.to_csv(path, sep="\t", index=False, na_rep=".", decimal=",")
    return measure_files(paths, level, TableFormatSettings(**settings))[0]


@pytest.mark.parametrize(
    "tables",
    [
        [REPORT],
        [REPORT.sample(frac=1, random_state=0)],
        [REPORT.rename(columns=str.lower).assign(item="another")],
        [
            REPORT.drop(columns="CURRENT_FIX_DURATION").assign(
                CURRENT_FIX_START=ENDS - DURATIONS + 1, CURRENT_FIX_END=ENDS
            )
        ],
        [
            REPORT.drop(columns="CURRENT_FIX_INTEREST_AREA_ID").assign(
                CURRENT_FIX_INTEREST_AREAS=[f"[ {area or ''}]" for area in AREAS]
            )
        ],
        [FIXATIONS.assign(word=[area or -1 for area in AREAS])],
        [BOXES[:5], FIXATIONS],
    ],
)
def test_word_measures_match_worked_example_in_every_format(tmp_path, tables):
    table = measure_tables(tmp_path, *tables)
    assert table[list(EXPECTED)].to_dict("list") == EXPECTED
    assert table[["reader", "item"]].drop_duplicates().to_numpy().tolist() == [["007", "3"]]


def test_unfixated_listed_word_has_row(tmp_path):
    table = measure_tables(tmp_path, FIXATIONS, BOXES)
    assert table["word_text"].tolist() == WORDS
    last = table.iloc[-1]
    assert last[["word", "fixation_count", "dwell_ms", "skipped"]].tolist() == [6, 0, 0, 1]
    assert last[["first_fixation_ms", "go_past_ms"]].isna().all()


def test_word_indices_and_coordinates_mix_across_files(tmp_path):
    indexed = FIXATIONS.drop(columns=["x", "y"]).assign(Subject="a", word=AREAS)
    table = measure_tables(tmp_path, indexed, FIXATIONS, BOXES[:5])
    assert table["dwell_ms"].tolist() == EXPECTED["dwell_ms"] * 2


def test_unpaired_quotes_drop_no_fixations(tmp_path):
    rows = [
        "reader,item,word_id,word,duration",
        'r,1,1,"so,200',
        "r,1,2,very,300",
        'r,1,3,nice",400',
    ]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    table = measure_files([tmp_path], "word", TableFormatSettings())[0]
    assert table[["word_text", "dwell_ms"]].to_numpy().tolist() == [
        ['"so', 200],
        ["very", 300],
        ['nice"', 400],
    ]


def test_binocular_trials_use_selected_eye(tmp_path):
    left, right = (REPORT.assign(EYE_USED=eye) for eye in ("LEFT", "RIGHT"))
    report = pd.concat([left.assign(CURRENT_FIX_DURATION=99), right, left.assign(TRIAL_INDEX=4)])
    assert (
        measure_tables(tmp_path, report, eye="right")["dwell_ms"].tolist()
        == EXPECTED["dwell_ms"] * 2
    )
    with pytest.raises(AskanceError, match="Set eye=left or eye=right"):
        measure_tables(tmp_path, report)


def test_reader_is_taken_from_file_name(tmp_path):
    for reader in ("P1", "P2"):
        REPORT.iloc[:, 1:].to_csv(tmp_path / f"{reader}.csv", index=False)
        (tmp_path / f"{reader}.edf").write_bytes(bytes(9))
    settings = TableFormatSettings(gaze_columns={"reader": "file_name"})
    assert measure_files([tmp_path], "trial", settings)[0]["reader"].tolist() == ["P1", "P2"]
    (tmp_path / "P2.csv").write_text((tmp_path / "P2.csv").read_text()[:-4])
    with pytest.raises(AskanceError, match=r"P2\.csv seems cut short"):
        measure_files([tmp_path], "trial", settings)


def test_custom_column_names_and_time_unit_apply(tmp_path):
    fixations = pd.DataFrame(
        {"vp": "a", "satz": 3, "nr": AREAS, "dauer": np.divide(DURATIONS, 1000)}
    )
    columns = {"reader": "VP", "item": "satz", "word": "nr", "duration": "dauer"}
    table = measure_tables(tmp_path, fixations, gaze_columns=columns, time_unit="s")
    assert table[list(EXPECTED)].to_dict("list") == EXPECTED
    with pytest.raises(AskanceError, match=r"median fixation lasts 0\.135 ms"):
        measure_tables(tmp_path, fixations, gaze_columns=columns)


def test_duration_includes_sampling_interval_at_500_hz(tmp_path):
    report = REPORT.drop(columns="CURRENT_FIX_DURATION").assign(
        CURRENT_FIX_START=ENDS - DURATIONS + 2, CURRENT_FIX_END=ENDS
    )
    assert measure_tables(tmp_path, report)["dwell_ms"].tolist() == EXPECTED["dwell_ms"]


def test_trial_report_completes_table8(tmp_path):
    reported = {column: [7.5] for column in TABLE_8.values() if column}
    trials = pd.DataFrame({"RECORDING_SESSION_LABEL": 7, "INDEX": 3, **reported})
    [row] = measure_tables(tmp_path, trials, REPORT, level="trial").to_dict("records")
    assert len(TABLE_8) == 25
    assert {name: row[name] for name in TABLE_8} == pytest.approx(
        dict.fromkeys(TABLE_8, 7.5)
        | {
            "fixation_count": 10,
            "mean_fixation_ms": 153,
            "median_fixation_ms": 135,
            "sd_fixation_ms": np.std(DURATIONS, ddof=1),
            "min_fixation_ms": 60,
            "max_fixation_ms": 300,
            "opening_fixation_ms": 100,
            "run_count": 8,
            "total_go_past_ms": 2050,
            "regressions_in": 2,
            "regressions_out": 2,
            "runs_per_visited_word": 8 / 5,
            "visited_word_count": 5,
        }
    )
    assert (row["reader"], row["regression_ms"], "skip_rate" in row) == ("007", 480, False)
    assert measure_tables(tmp_path, FIXATIONS, BOXES, level="trial")["skip_rate"][
        0
    ] == pytest.approx(1 / 6)
    docs = (ROOT / "docs/gaze.md").read_text()
    assert [name for name in (*TABLE_8, *WORD_MEASURES) if f"`{name}`" not in docs] == []


def test_exclusions_are_counted(tmp_path):
    trials = [
        REPORT.assign(TRIAL_INDEX=n, practice=n == 1)[: 3 if n == 2 else 10] for n in (1, 2, 3)
    ]
    pd.concat(trials).to_csv(tmp_path / "a.csv", index=False)
    exclude = Exclusions(
        fixations_under_ms=90,
        fixations_over_ms=250,
        trials_under_fixations=4,
        trials=({"Practice": True, "reader": ("7",)},),
    )
    table, removed = measure_files([tmp_path], "trial", TableFormatSettings(exclude=exclude))
    assert table[["item", "fixation_count"]].to_numpy().tolist() == [["3", 7]]
    assert removed == {
        "listed_trials": 1,
        "short_fixations": 2,
        "long_fixations": 1,
        "trials_with_few_fixations": 1,
    }


@pytest.mark.parametrize(
    ("tables", "settings", "message"),
    [
        ([REPORT, REPORT], {}, r"reader 007 trial 3 is in .*0\.txt, .*1\.txt"),
        ([pd.concat([REPORT, REPORT[-1:]])], {}, "row 12 repeats an earlier row"),
        ([REPORT.drop(columns="CURRENT_FIX_DURATION")], {}, "has no durations"),
        ([REPORT.drop(columns="TRIAL_INDEX")], {}, "gaze_columns.trial"),
        ([REPORT.drop(columns="RECORDING_SESSION_LABEL")], {}, "gaze_columns.reader"),
        ([REPORT.assign(CURRENT_FIX_DURATION=[9, "x"] * 5)], {}, "row 3: CURRENT_FIX_DURATION is"),
        ([REPORT.assign(CURRENT_FIX_DURATION=[99, -1] * 5)], {}, "row 3, .* is missing"),
        ([REPORT[:0]], {}, "no rows"),
        ([REPORT], {"gaze_columns": {"item": "txet"}}, "item must name a column of .*; got txet"),
        ([REPORT], {"exclude": Exclusions(trials=({"reader": "P9"},))}, "no trial has reader p9"),
        ([FIXATIONS], {}, "assign no gaze to words"),
        ([FIXATIONS.drop(columns="x").assign(word="the")], {}, "but not its position"),
        ([FIXATIONS, BOXES.assign(item=4)], {}, "no word boxes for reader 007 item 3"),
        ([FIXATIONS.assign(x=0.3), BOXES], {}, "only 0 of 10 fixations lie in a word box"),
        ([FIXATIONS.assign(x=0.3, y=0.5), BOXES.assign(left=0)], {}, "fractions of the screen"),
        ([FIXATIONS.assign(word=9), BOXES], {}, "indices outside their trials' areas or boxes"),
        ([FIXATIONS.assign(word=2), BOXES.drop(columns="word_id")], {}, "Set first_word"),
        (
            [FIXATIONS.assign(trial=[1, 2] * 5), FIXATIONS.assign(Item=4)],
            {},
            "several values of trial",
        ),
        ([BOXES[["item", "word"]]], {}, "is not a Data Viewer report"),
    ],
)
def test_invalid_export_error_names_cause(tmp_path, tables, settings, message):
    with pytest.raises(AskanceError, match=message):
        measure_tables(tmp_path, *tables, **settings)


def compute_reference_measures(area_lists, ms, area):
    """Compute the measures of `area` in one trial by looping over fixations."""
    first_areas = [areas[0] if areas else None for areas in area_lists]
    hits = [n for n, areas in enumerate(area_lists) if area in areas]
    runs = [[*run] for _, run in itertools.groupby(hits, lambda n: n - hits.index(n))]
    visits = [n for n in hits if first_areas[n] == area]
    later = list(zip(first_areas, ms, strict=True))[visits[0] :] if visits else []
    go_past = itertools.takewhile(lambda pair: pair[0] <= area, (e for e in later if e[0]))
    exits = [n for n in visits if ([*first_areas, None][n + 1] or np.inf) < area]

    def is_passed(n):
        return max(first or 0 for first in first_areas[: n + 1]) > area

    return {
        "fixation_count": len(hits),
        "dwell_ms": sum(ms[hits]),
        "first_fixation_ms": ms[hits[0]],
        "first_pass_ms": sum(ms[runs[0]]),
        "go_past_ms": sum(time for _, time in go_past) if visits else np.nan,
        "regressions_in": sum(([None, *first_areas][n] or 0) > area for n in visits),
        "regressions_out": len(exits),
        "first_pass_regressions_out": sum(not is_passed(n) for n in exits),
        "run_count": len(runs),
        "skipped": all(map(is_passed, visits)),
    }


@pytest.mark.parametrize("seed", range(20))
def test_word_measures_match_reference_on_random_scanpaths(seed):
    rng, rows, expected = np.random.default_rng(seed), [], []
    for trial in range(5):
        sizes = rng.choice(3, rng.integers(1, 30), p=[0.15, 0.7, 0.15])
        area_lists = [sorted(rng.choice(range(1, 8), size, replace=False)) for size in sizes]
        ms = rng.integers(50, 500, len(area_lists))
        rows += [(trial, t, *[*ids, None, None][:2]) for ids, t in zip(area_lists, ms, strict=True)]
        expected += [
            {"trial": trial, "area": area} | compute_reference_measures(area_lists, ms, area)
            for area in sorted({*itertools.chain(*area_lists)})
        ]
    actual = compute_word_measures(
        pd.DataFrame(rows, columns=["trial", "duration_ms", "area", "area_2"])
    )
    pd.testing.assert_frame_equal(actual.astype(float), pd.DataFrame(expected).astype(float))


@pytest.mark.slow
def test_command_writes_table_without_overwriting_input(tmp_path):
    REPORT.to_excel(tmp_path / "report.xlsx", index=False)
    arguments = ["askance", "measures", "report.xlsx", "--level", "word", "-o", "out.csv"]
    run_command(*arguments, cwd=tmp_path)
    assert pd.read_csv(tmp_path / "out.csv")[list(EXPECTED)].to_dict("list") == EXPECTED
    run = run_command("askance", "measures", "out.csv", "-o", "out.csv", cwd=tmp_path, check=False)
    assert "is an output of askance measures" in run.stderr
    run = run_command(*arguments, "-S", "gaze_columns.readr=a", cwd=tmp_path, check=False)
    assert (run.returncode, "gaze_columns.readr: no such setting" in run.stderr) == (1, True)


@pytest.mark.parametrize(
    ("directory", "fixations", "areas", "shift", "rows", "measures"),
    [
        ("copco", "FIX_report_P09.txt", "IA_report_P09.txt", 0, 7085, 8),
        ("onestop", "fixations.csv", "ia.csv", 1, 2614, 8),
    ],
)
def test_word_measures_match_data_viewer(
    real_data, directory, fixations, areas, shift, rows, measures
):
    directory = real_data / "dataviewer" / directory
    expected = measure_files([directory / areas], "word", TableFormatSettings())[0]
    from_fixations = measure_files([directory / fixations], "word", TableFormatSettings())[0]
    actual = measure_files([directory], "word", TableFormatSettings())[0]
    keys, common = ["reader", "item", "word"], list(expected.filter(WORD_MEASURES))
    assert (
        actual.merge(from_fixations[keys])
        .drop(columns="word_text")
        .equals(from_fixations.drop(columns="word_text"))
    )
    expected = expected[expected["reader"].isin(from_fixations["reader"])].assign(
        word=expected["word"] + shift
    )
    actual = expected[keys].merge(actual, how="left")
    assert (len(expected), len(common)) == (rows, measures)
    # For a word that was never fixated, one file has 0 where the other has null.
    is_equal = actual[common].fillna(0).to_numpy() == expected[common].fillna(0).to_numpy()
    assert is_equal.mean(axis=0).min() >= 0.995


def test_box_assignment_matches_data_viewer(real_data):
    files = [real_data / "dataviewer/onestop"]
    settings = TableFormatSettings(gaze_columns={"word_text": None})
    by_area = measure_files(files, "trial", settings)[0]
    table = measure_files(files, "trial", TableFormatSettings(gaze_columns={"word": None}))[0]
    assert table.equals(by_area)


@pytest.mark.parametrize(
    ("name", "trials"),
    [("copco_latin1", 22), ("sbsat/18sat_trialfinal.csv", 7298), ("sbsat", 7298), ("utf16", 84)],
)
def test_real_exports_load_all_trials(real_data, name, trials):
    settings = TableFormatSettings(encoding="latin_1")
    table = measure_files([real_data / "dataviewer" / name], "trial", settings)[0]
    assert (
        table[["reader", "item", "fixation_count", "mean_fixation_ms"]].count().tolist()
        == [trials] * 4
    )


@pytest.mark.parametrize(
    ("fixations", "report"),
    [
        ("sbsat/18sat_fixfinal.csv", "sbsat/18sat_trialfinal.csv"),
        ("copco/FIX_report_P09.txt", "copco/IA_report_P09.txt"),
        ("onestop/fixations.csv", "onestop/ia.csv"),
    ],
)
def test_trial_measures_match_data_viewer(real_data, fixations, report):
    paths = (real_data / "dataviewer" / name for name in (fixations, report))
    tables = (measure_files([path], "trial", TableFormatSettings())[0] for path in paths)
    actual, expected = (table.set_index(["reader", "item"]) for table in tables)
    common = list(actual.columns.intersection(expected.columns))
    assert {"fixation_count", "mean_fixation_ms", "visited_word_count"} <= set(common)
    np.testing.assert_allclose(actual[common], expected.loc[actual.index, common], atol=0.01)
