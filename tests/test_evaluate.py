"""`askance evaluate`, its Python API, labels of readers, versions and a benchmark's folds."""

import json
import re
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import askance
from askance.core.config.evaluation import FoldSettings
from askance.core.errors import AskanceError
from askance.core.registry import ESTIMATORS
from askance.core.system import EvaluationProtocol
from askance.data.folds import assign_folds, compute_group_keys
from askance.evaluation.splitters import build_folds
from askance.project.dataframes import load_corpus
from askance.project.default_study import build_default_study
from tests.helpers import ROOT, TINY_BERT, build_task, compute_measures, run_command
from tests.lab import FIXATIONS, ITEMS, build_fixation_report
from tests.systems import CORPUS

SAMPLE = ROOT / "data/sample/read"
FAST = {"encoder": "tfidf", "settings": {"folds.count": 3, "compare.resamples": 200}}
READERS = pd.DataFrame(
    {"participant": [f"P{n:02}" for n in range(15)], "group": ["slow", "fast", "fast"] * 5}
)


def build_reader_fixations(slowing=1.0):
    """Return 15 readers, each with a third of one sample reader's trials on 60 items."""
    rows = FIXATIONS[FIXATIONS["item"].isin(ITEMS["id"][:60])]
    numbers = pd.factorize(rows["reader"])[0] + 5 * (pd.factorize(rows["item"])[0] % 3)
    durations = rows["duration_ms"] * np.where(numbers % 3, 1, slowing)
    return rows.assign(reader=READERS["participant"].to_numpy()[numbers], duration_ms=durations)


def load_reader_corpus(readers=READERS, **settings):
    options = {"labels": ["group"], "readers": readers, "settings": settings}
    return load_corpus(ITEMS[["id", "text"]][:60], build_reader_fixations(), **options)


def build_trial_folds(trials):
    """Two folds, in which test trials share readers and items with training trials."""
    roles = np.array(["train", "train", "test_a", "test_b", "val"])
    draws = np.random.default_rng(0).integers(5, size=len(trials))
    return pd.concat(trials.assign(fold=n, regime=roles[(draws + 2 * n) % 5]) for n in range(2))


def test_dataframes_and_files_give_same_result(tmp_path):
    build_fixation_report().rename(columns={"stim": "item"}).to_csv(
        tmp_path / "report.csv", index=False
    )
    expected = askance.evaluate(
        SAMPLE / "items.csv", SAMPLE / "fixations.csv", label="sarcasm", **FAST
    )
    items = askance.read_items(SAMPLE / "items.csv")
    fixations = askance.read_fixations(SAMPLE / "fixations.csv", items)
    assert (
        askance.evaluate(items.set_index("id"), fixations, label="sarcasm", **FAST).to_dict()
        == expected.to_dict()
    )
    assert (expected.verdict, expected.scope) == ("helps", "these readers")
    fall = expected.without_gaze["log_loss"] - expected.with_gaze["log_loss"]
    assert expected.gain_bits["low"] < fall == pytest.approx(expected.gain_bits["value"])
    actual = askance.compute_measures(askance.read_fixations(tmp_path / "report.csv", items), items)
    pd.testing.assert_frame_equal(
        *(
            table.set_index(["item", "reader"]).sort_index()
            for table in (actual, compute_measures(CORPUS))
        )
    )


def test_scikit_learn_classifier_gets_verdict_without_registration():
    names = set(ESTIMATORS)
    settings = FAST["settings"] | {"text.encoder": TINY_BERT}
    result = askance.evaluate(
        ITEMS,
        FIXATIONS,
        label="sarcasm",
        estimator=LogisticRegression(alpha=100),
        settings=settings,
    )
    assert result.verdict == "helps"
    assert result.predictions.query("system == 'estimator:text'")["seed"].nunique() == 3
    assert set(ESTIMATORS) == names
    assert "<td>estimator:text+gaze</td>" in result._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"estimator": "probe:text"}, "must read intact gaze"),
        ({"estimator": "probes"}, "no registered estimator"),
        ({"estimator": LogisticRegression}, "an instance of a scikit-learn classifier"),
        ({"label": "absent"}, "neither in the gaze files nor in the DataFrame items"),
        ({"settings": {"folds.counts": 3}}, "folds.counts: no such setting"),
        ({"readers": READERS}, "a label that the items lack; got none"),
        ({"estimator": "plm_as"}, "needs a pretrained encoder"),
        ({"estimator": "probe:text+gaze@encoder_a", "encoder": TINY_BERT}, "needs encoders.a"),
    ],
)
def test_invalid_arguments_name_cause(options, message):
    with pytest.raises(AskanceError, match=message):
        askance.evaluate(ITEMS, FIXATIONS, **{"label": "sarcasm"} | FAST | options)


def test_trial_measures_are_rejected_as_gaze():
    with pytest.raises(AskanceError, match="must hold fixations"):
        askance.evaluate(ITEMS, compute_measures(CORPUS), label="sarcasm")


def test_binned_label_and_words_from_one_are_read_as_in_file():
    items = ITEMS.assign(level=pd.cut(ITEMS.index % 10, [-1, 4, 9]))
    corpus = load_corpus(items, FIXATIONS.assign(word=FIXATIONS["word"] + 1), labels=["level"])
    assert set(corpus.items["label:level"]) == {"(-1, 4]", "(4, 9]"}
    assert corpus.fixations["word"].equals(CORPUS.fixations["word"])


def test_label_of_readers_is_found_in_new_readers():
    items = ITEMS[["id", "text"]][:60]
    result = askance.evaluate(
        items, build_reader_fixations(2), label="group", readers=READERS, **FAST
    )
    assert (result.verdict, result.scope) == ("helps", "new readers")
    scores = result.tables["scores"].set_index(["system", "metric"])["value"]
    assert scores["probe:text+gaze@encoder_tfidf", "auroc:by_reader"] > 90
    assert scores["reader", "auroc"] < 60


def test_label_of_readers_tests_each_trial_once_on_new_reader_and_text():
    corpus = load_reader_corpus()
    folds = build_folds(build_task(corpus, "group"), FoldSettings(count=3))
    tested = pd.concat(fold.test_rows for fold in folds)[["item", "reader"]]
    assert sorted(tested.to_numpy().tolist()) == sorted(corpus.trials.to_numpy().tolist())
    for fold in [*folds, *(fold.build_inner_fold(0) for fold in folds)]:
        for column in ("item", "reader"):
            assert not set(fold.test_rows[column]) & set(
                fold.split.training_set.samples.rows[column]
            )
    readers = folds[0].split.training_set.readers
    for training, test in zip(*folds[0].split.training_set.split_rows(5, 0), strict=True):
        assert not set(readers[training]) & set(readers[test])
    assert not build_default_study("own", corpus, TINY_BERT)["experiments"]["plm_as"]


def test_label_of_items_that_each_reader_saw_one_class_of_holds_out_readers():
    is_sarcastic = FIXATIONS["item"].isin(ITEMS["id"][ITEMS["sarcasm"] == "sarcastic"])
    fixations = FIXATIONS.assign(reader=FIXATIONS["reader"] + is_sarcastic.astype(str))
    task = build_task(load_corpus(ITEMS, fixations, labels=["sarcasm"]))
    assert {
        fold.test_rows["scope"].iloc[0] for fold in build_folds(task, FoldSettings(count=3))
    } == {"new readers"}


@pytest.mark.parametrize(
    ("readers", "message"),
    [
        (READERS[1:], "no row for P00"),
        (pd.concat([READERS, READERS[:1].assign(group="fast")]), "conflicting rows.*P00"),
        (READERS.rename(columns={"participant": "who"}), "needs a column named reader"),
    ],
)
def test_invalid_participants_table_is_rejected(readers, message):
    with pytest.raises(AskanceError, match=message):
        load_reader_corpus(readers)


def test_participant_ids_match_loosely_and_empty_label_omits_reader():
    readers = READERS.assign(participant=[f"p{n}" for n in range(15)], group=READERS["group"][1:])
    rows = build_task(load_reader_corpus(readers), "group").samples.rows
    assert set(rows["reader"]) == set(READERS["participant"][1:])


def test_trial_folds_decide_training_and_test_rows():
    given = build_trial_folds(load_reader_corpus().trials)
    task = build_task(load_reader_corpus(trial_folds=given), "group")
    for fold in build_folds(
        task, FoldSettings(count=3), EvaluationProtocol(held_out="given_split")
    ):
        rows, split = given[given["fold"] == fold.split.index], fold.split
        test_rows = split.samples.select_items(~split.training_mask).rows
        assert (
            test_rows[["item", "reader"]].to_numpy().tolist()
            == fold.test_rows[["item", "reader"]].to_numpy().tolist()
        )
        for role, actual in {"train": split.training_set.samples.rows, "test": test_rows}.items():
            expected = rows[rows["regime"].str.startswith(role)]
            assert set(actual["item"] + actual["reader"]) == set(
                expected["item"] + expected["reader"]
            )
        assert set(fold.test_rows["regime"]) == {"a", "b"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[rows["reader"] != "P03"], "must list every trial.*P03"),
        (lambda rows: rows.replace("val", "tset"), "must start with.*'tset'"),
        (lambda rows: pd.concat([rows, rows[:1].assign(regime="dev")]), "two regimes"),
        (lambda rows: rows.replace("train", "val"), "fold 0 has no trial.*train"),
    ],
)
def test_invalid_trial_folds_are_rejected(change, message):
    trials = build_reader_fixations()[["item", "reader"]].drop_duplicates()
    with pytest.raises(AskanceError, match=message):
        load_reader_corpus(trial_folds=change(build_trial_folds(trials)))


@pytest.mark.parametrize("joined", ["frame+condition", "condition+frame"])
def test_versions_of_item_share_fold_and_cluster(joined):
    items = ITEMS[["text", "sarcasm"]].assign(frame=ITEMS.index // 2, condition=ITEMS.index % 2)
    corpus = load_corpus(items, [], labels=["sarcasm"], settings={"columns.id": joined})
    assert (
        assign_folds(corpus.items, FoldSettings()).groupby(items["frame"])["fold"].nunique() == 1
    ).all()
    for protocol in (EvaluationProtocol(), EvaluationProtocol(held_out="split")):
        fold = build_folds(build_task(corpus), FoldSettings(count=3), protocol)[0]
        assert fold.test_rows["cluster"].value_counts().min() >= 2


def test_groups_follow_chains_of_equal_texts_and_versions():
    items = pd.DataFrame({"text": [*"dccbbaxy"], "version_of": [*"112233", None, None]})
    assert compute_group_keys(items.astype("str")).tolist() == [*"aaaaaaxy"]


@pytest.mark.slow
def test_command_prints_json_and_writes_no_file(tmp_path):
    files = ["--items", SAMPLE / "items.csv", "--gaze", SAMPLE / "fixations.csv"]
    options = [
        "--text",
        "text",
        "--label",
        "sarcasm",
        "--encoder",
        TINY_BERT,
        "-S",
        "folds.count=3",
    ]
    (directory := tmp_path / "empty").mkdir()
    result = json.loads(
        run_command("askance", "evaluate", *files, *options, "--json", cwd=directory).stdout
    )
    assert list(result) == ["verdict", "scope", "gain_bits", "with_gaze", "without_gaze"]
    assert (result["verdict"], list(result["with_gaze"])) == (
        "helps",
        ["macro_f1", "auroc", "log_loss"],
    )
    assert not list(directory.iterdir())


@pytest.mark.slow
def test_api_page_example_runs():
    code = re.search(r"(?s)## Evaluate.*?```python\n(.*?)```", (ROOT / "docs/api.md").read_text())[
        1
    ]
    assert run_command(sys.executable, "-c", code, cwd=ROOT).stdout.startswith("helps {'value'")
