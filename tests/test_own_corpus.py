"""A user's item table, and the joining of gaze and clips to it."""

import shutil

import numpy as np
import pandas as pd
import pytest

from askance.core.config.loading import parse_corpus_entry
from askance.core.errors import AskanceError
from askance.core.tables import get_responses
from askance.data.corpora.prepare import prepare_corpus
from askance.data.eyetracking.area_alignment import Screen, align_areas
from askance.data.measures.table8 import TABLE_8
from tests.helpers import ROOT, read_sample_corpus
from tests.lab import ITEMS, build_fixation_report

TEXTS = {"007": "Oh good, the well-made bus is late.", "8": "The soup was cold and the bread stale"}
TABLE = pd.DataFrame({"id": list(TEXTS), "text": list(TEXTS.values()), "label": ["a", "b"]})
CLIP = ROOT / "data/sample/filmed/utterance/gym_1.mp4"


def build_trial(reader, trial_index, displayed, fixated, first_area=1, **variables):
    """Return one trial's rows in a fixation report and in an interest-area report."""
    keys = {"RECORDING_SESSION_LABEL": reader, "TRIAL_INDEX": trial_index, **variables}
    displayed = displayed.split() if isinstance(displayed, str) else displayed
    fixations = {
        "CURRENT_FIX_DURATION": 200,
        "CURRENT_FIX_INTEREST_AREA_ID": np.add(fixated, first_area),
        "CURRENT_FIX_INTEREST_AREA_LABEL": [displayed[area] for area in fixated],
    }
    areas = {"IA_ID": np.arange(len(displayed)) + first_area, "IA_LABEL": displayed}
    return pd.DataFrame(keys | fixations), pd.DataFrame(keys | areas)


def concat_reports(*trials, areas=True):
    return [pd.concat(tables) for tables in zip(*trials, strict=True)][: 1 + areas]


def prepare_tables(directory, items=TABLE, gaze=(), **entry):
    items.to_csv(directory / "items.csv", index=False)
    names = [f"gaze_{index}.csv" for index in range(len(gaze))]
    for name, table in zip(names, gaze, strict=True):
        table.to_csv(directory / name, index=False)
    values = {"format": "tables", "folder": str(directory), "gaze_from": "user", "gaze": names}
    return prepare_corpus(parse_corpus_entry(values | entry, "the entry"), directory)


def get_scanpaths(corpus):
    words = corpus.fixations["word"].fillna(-1)
    return words.groupby([corpus.fixations["item"], corpus.fixations["reader"]]).agg(list).to_dict()


def test_data_viewer_export_matches_generic_tables(tmp_path):
    items = ITEMS.rename(columns={"id": "Nr", "text": "Satz", "sarcasm": "Ironie?"})
    corpus = prepare_tables(
        tmp_path,
        items,
        [build_fixation_report()],
        columns={"id": "nr", "text": "Satz"},
        labels={"sarcasm": "Ironie?", "sentiment": "sentiment"},
        gaze_columns={"item": "stim"},
    )
    pd.testing.assert_frame_equal(corpus.items, read_sample_corpus().items)
    assert get_scanpaths(corpus) == get_scanpaths(read_sample_corpus())
    assert corpus.mismatches.empty


@pytest.mark.parametrize("areas", [False, True])
@pytest.mark.parametrize("join", [{}, {"item": 7}, {"said": TEXTS["007"]}])
def test_alignment_handles_prompt_and_wrapped_word(tmp_path, areas, join):
    prompt = "Read this and then press any key: "
    gaze = concat_reports(
        build_trial("a", 2, prompt + TEXTS["007"], [1, 7, 8, 9, 10, 11, 12, 13], **join),
        build_trial("b", 1, prompt + TEXTS["007"].replace("-", "- "), range(7, 15), **join),
        areas=areas,
    )
    entry = {"gaze_columns": {"item": "said"}} if "said" in join else {}
    if not join:  # joining by words requires most labels to be in the text
        gaze = [table[table.iloc[:, -2] > 7] for table in gaze]
    actual = get_scanpaths(prepare_tables(tmp_path, gaze=gaze, **entry))
    assert actual["007", "a"] == [-1] * bool(join) + [0, 1, 2, 3, 4, 5, 6]
    assert actual["007", "b"] == [0, 1, 2, 3, 3, 4, 5, 6]


def test_trial_index_is_not_default_item_id(tmp_path):
    items = TABLE.assign(id=[1, 2])
    gaze = concat_reports(build_trial("a", 1, TEXTS["8"], [0, 1, 3]), areas=False)
    assert list(get_scanpaths(prepare_tables(tmp_path, items, gaze))) == [("2", "a")]
    with pytest.raises(AskanceError, match="TRIAL_INDEX is the order of presentation"):
        prepare_tables(tmp_path, items, [gaze[0].drop(columns="CURRENT_FIX_INTEREST_AREA_LABEL")])


def test_minimal_pair_requires_distinguishing_word(tmp_path):
    items = TABLE.assign(text=["What a lovely day out", "What a dreary day out"])
    trial = build_trial("a", 1, items["text"][1], [0, 1, 3, 4])
    assert list(get_scanpaths(prepare_tables(tmp_path, items, concat_reports(trial)))) == [
        ("8", "a")
    ]
    with pytest.raises(AskanceError, match="reader a trial 1 match several items"):
        prepare_tables(tmp_path, items, concat_reports(trial, areas=False))


@pytest.mark.parametrize("areas", [False, True])
def test_conflicting_labels_between_readers_are_rejected(tmp_path, areas):
    variant = TEXTS["8"].replace("cold", "warm")
    gaze = [
        build_trial(*row, range(6), item=8) for row in (("a", 1, TEXTS["8"]), ("b", 1, variant))
    ]
    with pytest.raises(AskanceError, match=r"item 8 differ .* a saw 'cold' where b saw 'warm'"):
        prepare_tables(tmp_path, gaze=concat_reports(*gaze, areas=areas))
    mismatches = prepare_tables(tmp_path, gaze=concat_reports(gaze[1], areas=areas)).mismatches
    assert mismatches.to_numpy().tolist() == [["8", "warm", "cold"]]


@pytest.mark.parametrize("areas", [False, True])
def test_character_areas_map_to_words(tmp_path, areas):
    letters = list(TEXTS["8"].replace(" ", ""))
    gaze = concat_reports(
        build_trial("a", 1, letters, [1, 4, 6, 12, 8, 21, 29], item=8), areas=areas
    )
    assert get_scanpaths(prepare_tables(tmp_path, gaze=gaze)) == {("8", "a"): [0, 1, 1, 3, 2, 6, 7]}


@pytest.mark.parametrize("areas", [False, True])
def test_unspaced_script_is_segmented_by_areas(tmp_path, areas):
    displayed = ["今天", "的", "天气", "真是", "太", "好了。"]
    items = TABLE.assign(text=["".join(displayed), "我很累"])
    corpus = prepare_tables(
        tmp_path,
        items,
        concat_reports(build_trial("a", 1, displayed, [0, 2, 3, 5, 2], item=7), areas=areas),
    )
    assert corpus.items["words"].tolist() == [displayed, ["我很累"]]
    assert get_scanpaths(corpus) == {("007", "a"): [0, 2, 3, 5, 2]}


@pytest.mark.parametrize("seed", range(40))
def test_area_alignment_handles_surrounding_areas_and_split_words(seed):
    rng = np.random.default_rng(seed)
    vocabulary = ["".join(rng.choice([*"abcdefghijklmnopqrstuvwxyzäø"], 6)) for _ in range(15)]
    words = [str(word) for word in rng.choice(vocabulary, 30)]
    displayed = [(word.upper() + ",", index) for index, word in enumerate(words)]
    wrapped = int(rng.integers(5, 20))
    displayed[wrapped : wrapped + 1] = [
        (words[wrapped][:3] + "-", wrapped),
        (words[wrapped][3:], wrapped),
    ]
    displayed = [("123", None)] * int(rng.integers(9)) + displayed + [("456", None)] * 2
    is_complete = bool(seed % 2)
    areas = [n for n in range(len(displayed)) if is_complete or rng.random() < 0.7]
    screen = Screen(tuple(n + 1 for n in areas), tuple(displayed[n][0] for n in areas), is_complete)
    actual = align_areas(screen, words).words
    expected = {n + 1: displayed[n][1] for n in areas if displayed[n][1] is not None}
    if not is_complete:  # adjacent equal words are indistinguishable
        actual, expected = ({n: words[i] for n, i in pairs.items()} for pairs in (actual, expected))
    assert actual == expected


@pytest.mark.parametrize(
    ("words", "first_word", "expected"),
    [
        ([0, 7], None, [0, 7]),
        ([1, 8], None, [0, 7]),
        ([0, 8], 1, [-1, 7]),
        ([0, 8], None, "both"),
        ([2, 3], None, "neither"),
    ],
)
def test_index_base_is_inferred_or_set_by_first_word(tmp_path, words, first_word, expected):
    gaze = [pd.DataFrame({"reader": "a", "item": 8, "word": words, "duration": 200})]
    if isinstance(expected, str):
        with pytest.raises(AskanceError, match=f"{expected} word 0 .* Set first_word"):
            prepare_tables(tmp_path, gaze=gaze)
    else:
        assert get_scanpaths(prepare_tables(tmp_path, gaze=gaze, first_word=first_word)) == {
            ("8", "a"): expected
        }


def test_practice_and_repeated_trials_require_exclusion(tmp_path):
    gaze = concat_reports(
        build_trial("a", 10, TEXTS["8"], [5, 6]),
        build_trial("a", 1, "This is only for practice", [0, 1]),
        build_trial("a", 2, TEXTS["8"], [0, 1]),
        build_trial("b", 2, TEXTS["8"], [0, 1]),
    )
    with pytest.raises(
        AskanceError, match=r"no item has the words of reader a trial 1\. .*unknown_items"
    ):
        prepare_tables(tmp_path, gaze=gaze)
    with pytest.raises(AskanceError, match="several trials: reader a trial 10 item 8"):
        prepare_tables(tmp_path, gaze=gaze, exclude={"unknown_items": True})
    exclude = {"unknown_items": True, "rereadings": True, "trials": [{"reader": "b", "item": 8}]}
    corpus = prepare_tables(tmp_path, gaze=gaze, exclude=exclude)
    assert get_scanpaths(corpus) == {("8", "a"): [0, 1]}
    assert {reason: count for reason, count in corpus.removed.items() if count} == dict.fromkeys(
        ["trials_of_unknown_items", "listed_trials", "rereadings"], 1
    )


def test_join_by_text_requires_unique_texts(tmp_path):
    gaze = concat_reports(build_trial("a", 1, "Oh good!", [0], item="Oh  good!"))
    assert list(
        get_scanpaths(prepare_tables(tmp_path, TABLE.assign(text=["Oh good.", "Oh good!"]), gaze))
    ) == [("8", "a")]
    with pytest.raises(AskanceError, match="have the same text: 007, 8"):
        prepare_tables(
            tmp_path, TABLE.assign(text="Oh good!"), gaze, exclude={"unknown_items": True}
        )


@pytest.mark.parametrize(
    ("fixations", "ids", "entry"),
    [
        ({"CURRENT_FIX_X": [15, 25], "CURRENT_FIX_Y": 5}, None, {}),
        ({"x": [15, 25], "y": 5}, 1, {}),
        ({"word": [1, 2]}, 0, {}),
        ({"word": [2, 3]}, 1, {}),
        ({"word": [1, 2]}, 1, {"first_word": 0}),
        ({"word": [2, 3]}, None, {"first_word": 1}),
        ({"CURRENT_FIX_INTEREST_AREA_ID": [2, 3]}, 0, {}),
    ],
)
def test_unlabelled_boxes_align_for_any_index_base(tmp_path, fixations, ids, entry):
    boxes = pd.DataFrame({"item": 8, "left": range(0, 80, 10), "top": 0, "width": 10, "height": 10})
    boxes = boxes if ids is None else boxes.assign(word_id=range(ids, ids + 8))
    gaze = [pd.DataFrame({"reader": "a", "item": 8, "duration": 200, **fixations}), boxes]
    assert get_scanpaths(prepare_tables(tmp_path, gaze=gaze, **entry)) == {("8", "a"): [1, 2]}


def test_area_report_measures_exclude_prompt(tmp_path):
    areas = build_trial("a", 1, "Think hard: " + TEXTS["8"], [0], item=8)[1]
    areas = areas.assign(
        IA_FIXATION_COUNT=1, IA_DWELL_TIME=[900] * 2 + [200] * 8, TRIAL_FIXATION_COUNT=10
    )
    [row] = prepare_tables(tmp_path, gaze=[areas]).reported.to_dict("records")
    assert (row["fixation_count"], row["visited_word_count"], row["mean_fixation_ms"]) == (
        8,
        8,
        200,
    )


def test_response_readers_must_match_gaze_readers(tmp_path):
    gaze = concat_reports(
        *(build_trial(reader, 1, TEXTS["8"], [0], item=8) for reader in ("P01", "P02", "P10"))
    )
    items = TABLE.assign(P1="x", P2="y", P3="y", P10="y", Q="y")
    entry = {
        "labels": {"tone": ["P1", "P2", "P3", "P10"]},
        "exclude": {"trials": [{"reader": "P2"}]},
    }
    corpus = prepare_tables(tmp_path, items, gaze, **entry)
    assert set(get_responses(corpus.items, "tone")["reader"]) == {"P01", "P3", "P10"}
    assert corpus.removed["tone_answers_without_gaze"] == 1
    with pytest.raises(AskanceError, match="no gaze by Q, and gaze but no answers by P10"):
        prepare_tables(tmp_path, items, gaze, labels={"tone": ["P1", "P2", "Q"]})


def test_subject_column_need_not_identify_readers(tmp_path):
    items = pd.DataFrame({"text": [*"abcdefa"], "subject": [*"xxxyyyz"], "label": [*"1010100"]})
    assert prepare_tables(tmp_path, items).items["label:label"].tolist() == [*"1010100"]


def test_clip_matching_two_items_is_rejected(tmp_path):
    (tmp_path / "clips/ironic").mkdir(parents=True)
    shutil.copy(CLIP, tmp_path / "clips/ironic/1.mp4")
    with pytest.raises(AskanceError, match="the only clip for both"):
        prepare_tables(
            tmp_path, TABLE.assign(clip=["ironic/1.mp4", "literal/1.mp4"]), clips=["clips"]
        )


def test_latin_square_joins_on_composite_id(tmp_path):
    items = pd.DataFrame(
        {"item": [1, 1, 2, 2], "label": [*"abab"], "text": [*["So nice"] * 2, "No", "No"]}
    )
    gaze = concat_reports(build_trial("r", 1, "So nice", [0], item="01", label="B"), areas=False)
    corpus = prepare_tables(tmp_path, items, gaze, columns={"id": "item+label"})
    assert (list(get_scanpaths(corpus)), list(corpus.columns)) == ([("1_b", "r")], ["item"])
    with pytest.raises(AskanceError, match=r"columns\.id=item\+condition"):
        prepare_tables(tmp_path, items, gaze)
    with pytest.raises(AskanceError, match="match several items"):
        prepare_tables(tmp_path, items, gaze, columns={"id": None}, gaze_columns={"item": "item"})


def test_multiword_regions_are_rejected(tmp_path):
    phrases = ["The soup", "was cold", "and the bread stale"]
    with pytest.raises(AskanceError, match="item 8 has areas of several words"):
        prepare_tables(tmp_path, gaze=concat_reports(build_trial("a", 1, phrases, [0, 2], item=8)))
    report = build_fixation_report().drop(columns="CURRENT_FIX_INTEREST_AREA_LABEL")
    report["CURRENT_FIX_INTEREST_AREA_ID"] = report["CURRENT_FIX_INTEREST_AREA_ID"] // 3 + 1
    with pytest.raises(AskanceError, match="seem to count regions"):
        prepare_tables(tmp_path, ITEMS, [report], gaze_columns={"item": "stim"})


def test_mismatched_item_ids_are_rejected(tmp_path):
    with pytest.raises(AskanceError, match=r"do not match these items: 007 \(The soup"):
        prepare_tables(tmp_path, gaze=concat_reports(build_trial("a", 1, TEXTS["8"], [0], item=7)))


def test_table8_and_non_gaze_measures_are_opt_in(tmp_path):
    columns = {column: [5] for column in TABLE_8.values() if column}
    report = pd.DataFrame({"RECORDING_SESSION_LABEL": "a", "INDEX": 1, "item": 8, **columns})
    gaze = [*concat_reports(build_trial("a", 1, TEXTS["8"], [0, 3, 1]), areas=False), report]
    assert prepare_tables(tmp_path, gaze=gaze).reported.empty
    assert list(prepare_tables(tmp_path, gaze=gaze, measures="table8").reported) == [
        "item",
        "reader",
        *TABLE_8,
    ]
    reported = prepare_tables(tmp_path, gaze=[report]).reported
    assert ("mean_pupil" in reported, "rt_ms" in reported, "area_count" in reported) == (
        True,
        False,
        False,
    )


def test_reader_responses_load_from_gaze_long_or_wide_tables(tmp_path):
    responses = [("007", "a", "Yes"), ("007", "b", "no"), ("8", "a", "no")]
    gaze = concat_reports(
        *(
            build_trial(reader, item, TEXTS[item], [0, 1], Said=response)
            for item, reader, response in responses
        )
    )
    long = pd.DataFrame(responses, columns=["id", "Subject", "said"]).merge(TABLE)
    wide = TABLE.assign(A=["Yes", "no"], B=["no", ""])
    gaze_without_responses = [table.drop(columns="Said") for table in gaze]
    for items, files, column in [
        (TABLE, gaze, "said"),
        (long, gaze_without_responses, "said"),
        (wide, gaze_without_responses, ["A", "B"]),
    ]:
        corpus = prepare_tables(tmp_path, items, files, labels={"tone": column})
        assert sorted(map(tuple, get_responses(corpus.items, "tone").to_numpy())) == responses
        assert corpus.items["label:tone"][1] == "no"


@pytest.mark.parametrize(
    ("items", "entry", "message"),
    [
        (TABLE.rename(columns={"text": "Satz"}), {}, "columns.text. Its columns: id, Satz, label"),
        (TABLE, {"labels": {"tone": "Ton"}}, "needs a column named Ton"),
        (TABLE, {"columns": {"txt": "text"}}, "columns.txt: no such setting"),
        (TABLE, {"labels": {"gaze": "label"}}, "cannot have the name 'gaze'"),
        (TABLE, {"exclude": {"fixations_under": 80}}, "fixations_under: no such setting"),
        (TABLE, {"format": "etsa2", "first_word": 1}, "etsa2 would ignore it"),
        (TABLE.assign(split=["Train", "3"]), {}, "row 3: split must be one of"),
        (TABLE.assign(id=1, reader=["a", "b"]), {}, "row 3: the text differs"),
        (ITEMS.assign(context=ITEMS["sarcasm"]), {}, "a condition's name leaks the label"),
    ],
)
def test_invalid_table_or_entry_error_names_cause(tmp_path, items, entry, message):
    with pytest.raises(AskanceError, match=message):
        prepare_tables(tmp_path, items, **entry)


def test_invalid_clips_are_listed_or_excluded(tmp_path):
    names = ["C:\\lab\\te\u0301st 1.MP4", "two", "three.mp4", "four.mp4"]
    items = pd.DataFrame({"text": list("abcd"), "File": names})
    (tmp_path / "clips/more").mkdir(parents=True)
    shutil.copy(CLIP, tmp_path / "clips/more/te\u0301st 1.mp4")
    shutil.copy(CLIP, tmp_path / "clips/two.mov")
    (tmp_path / "clips/three.mp4").write_text("no clip")
    (tmp_path / "clips/four.mp4").write_bytes(CLIP.read_bytes()[:2000])
    entry = {"clips": ["clips"], "columns": {"clip": "file"}}
    with pytest.raises(AskanceError, match=r"(?s)2 of 4 clips.*bad_clips.*three\.mp4.*four\.mp4"):
        prepare_tables(tmp_path, items, **entry)
    corpus = prepare_tables(tmp_path, items, **entry, exclude={"bad_clips": True})
    assert (corpus.items["id"].tolist(), corpus.removed) == (
        ["1", "2"],
        {"items_with_bad_clips": 2},
    )


@pytest.mark.slow
def test_exclusions_apply_to_published_corpus(real_data):
    exclude = {"fixations_under_ms": 80, "trials": [{"reader": ["P1", "P5"]}]}
    entry = {"format": "etsa2", "folder": ".", "gaze_from": "a", "exclude": exclude}
    corpus = prepare_corpus(parse_corpus_entry(entry, "the entry"), real_data / "corpora/etsa2")
    assert (corpus.fixations["reader"].nunique(), corpus.fixations["duration_ms"].min()) == (5, 80)
    trials = len(corpus.fixations[["item", "reader"]].drop_duplicates())
    assert (
        trials + corpus.removed["listed_trials"] + corpus.removed["trials_with_few_fixations"]
        == 6820
    )


@pytest.mark.parametrize("files", [["fixations.csv"], ["fixations.csv", "ia.csv"]])
def test_onestop_join_by_words_matches_join_by_id(real_data, tmp_path, files):
    gaze = [
        pd.read_csv(real_data / "dataviewer/onestop" / name, dtype=str, na_filter=False)
        for name in files
    ]
    areas = pd.read_csv(real_data / "dataviewer/onestop/ia.csv", na_filter=False)
    texts = areas[areas["participant_id"] == "l7_1090"].groupby("unique_paragraph_id")["IA_LABEL"]
    items = texts.agg(" ".join).rename_axis("id").reset_index(name="text")
    by_words = prepare_tables(tmp_path, items, gaze)
    by_id = prepare_tables(tmp_path, items, gaze, gaze_columns={"item": "unique_paragraph_id"})
    assert get_scanpaths(by_words) == get_scanpaths(by_id)
    expected = pd.to_numeric(gaze[0]["CURRENT_FIX_INTEREST_AREA_ID"], errors="coerce") - 1
    assert by_id.fixations["word"].fillna(-1).tolist() == expected.fillna(-1).tolist()
