"""ZuCo's MATLAB release, on generated files of both versions."""

import shutil

import numpy as np
import pytest

from askance.core.errors import AskanceError
from askance.data.corpora import zuco, zuco_matlab
from tests.layouts import (
    MATLAB_VERSIONS,
    assert_corpus_equals,
    build_zuco_sentence,
    generate_tables,
    tables,
    write_matlab,
    write_zuco,
)

ITEMS, FIXATIONS = tables(
    [("1", "A fine film about an empty café", "1"), ("2", "Dull;", "-1"), ("3", "It opens", "0")],
    [
        ("1", "ZAB", None, 240),
        ("1", "ZAB", 1, 56),
        ("1", "ZAB", 5, 400),
        ("1", "ZAB", 0, 180),
        ("2", "ZAB", 0, 120),
        ("3", "ZDN", 1, 300),
    ],
)


@pytest.fixture(params=MATLAB_VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def release(tmp_path, version):
    return write_zuco(tmp_path, ITEMS, FIXATIONS, version)


@pytest.fixture
def sentences():
    """ZAB's trials, for a test to modify and write."""
    rows = FIXATIONS[FIXATIONS["reader"] == "ZAB"]
    return [
        build_zuco_sentence(text, rows[rows["item"] == item]) for item, text, _ in ITEMS.to_numpy()
    ]


@pytest.fixture
def mat_path(release):
    return release / "Matlab files/resultsZAB_SR.mat"


def test_release_round_trips_with_short_and_off_text_fixations(release):
    corpus = zuco_matlab.read_zuco_matlab(release)
    assert_corpus_equals(corpus, ITEMS, FIXATIONS)
    assert corpus.fixations.loc[2, ["x", "y", "pupil"]].tolist() == [125, 75, 900]


@pytest.mark.parametrize("seed", range(10))
def test_random_release_round_trips(tmp_path, version, seed):
    items, fixations = generate_tables(seed)
    corpus = zuco_matlab.read_zuco_matlab(write_zuco(tmp_path, items, fixations, version))
    assert_corpus_equals(corpus, items, fixations)


def test_single_sentence_release_round_trips(tmp_path, version):
    items, fixations = ITEMS[:1], FIXATIONS[:4]
    corpus = zuco_matlab.read_zuco_matlab(write_zuco(tmp_path, items, fixations, version))
    assert_corpus_equals(corpus, items, fixations)


@pytest.mark.parametrize("null_value", [np.nan, np.empty(0)])
def test_missing_trial_may_lack_content(release, mat_path, sentences, version, null_value):
    sentences[1] = dict.fromkeys(sentences[1], null_value)
    write_matlab(mat_path, sentences, version)
    assert_corpus_equals(zuco_matlab.read_zuco_matlab(release), ITEMS, FIXATIONS.drop(4))


def test_trial_may_have_no_fixations(release, mat_path, sentences, version):
    sentences[1]["allFixations"] = dict.fromkeys(sentences[1]["allFixations"], np.empty(0))
    write_matlab(mat_path, sentences, version)
    assert_corpus_equals(zuco_matlab.read_zuco_matlab(release), ITEMS, FIXATIONS.drop(4))


def test_spurious_digits_and_uint8_durations_are_normalized(release, mat_path, sentences, version):
    sentences[0]["content"] = "A fine film about an emp11111ty café"
    sentences[0]["allFixations"]["duration"] = np.array([120, 28, 200, 90], np.uint8)
    write_matlab(mat_path, sentences, version)
    assert_corpus_equals(zuco_matlab.read_zuco_matlab(release), ITEMS, FIXATIONS)


def test_fixation_on_shared_edge_is_in_first_box(release, mat_path, sentences, version):
    sentences[0]["allFixations"]["x"][1] = 200
    write_matlab(mat_path, sentences, version)
    assert_corpus_equals(zuco_matlab.read_zuco_matlab(release), ITEMS, FIXATIONS)


def test_truncated_file_is_rejected(release, mat_path):
    content = mat_path.read_bytes()
    for length in {0, 10, 127, 130, *np.linspace(140, len(content) - 8, 25, dtype=int)}:
        mat_path.write_bytes(content[:length])
        with pytest.raises(AskanceError, match=r"ZAB_SR.mat is truncated .* Download it again"):
            zuco_matlab.read_zuco_matlab(release)


def test_html_file_is_rejected(release, mat_path):
    mat_path.write_text("<html>Too many requests</html>" * 20)
    with pytest.raises(AskanceError, match=r"ZAB_SR.mat .* not a MATLAB file"):
        zuco_matlab.read_zuco_matlab(release)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda trials: trials.pop(), "3 labels for the 2 sentences of .*ZAB_SR.mat. Use both"),
        (lambda trials: trials.append(trials[0]), "3 labels for the 4 sentences of .*ZAB_SR.mat"),
        (lambda trials: trials.reverse(), "out of order: .*ZAB_SR.mat has 'It opens'. Use both"),
        (
            lambda trials: [trial.pop("wordbounds") for trial in trials],
            "ZAB_SR.mat has no sentenceData.wordbounds. Use the file",
        ),
        (
            lambda trials: [trial.update(allFixations=np.nan) for trial in trials],
            "ZAB_SR.mat has no recorded trial. Remove it",
        ),
        (lambda trials: trials[1].update(wordbounds=np.nan), "ZAB_SR.mat, sentence 2: .* Use the"),
        (lambda trials: trials[0]["allFixations"].pop("x"), "ZAB_SR.mat, sentence 1: .*'x'"),
        (lambda trials: trials[0]["allFixations"].update(y=1.0), "ZAB_SR.mat, sentence 1: "),
    ],
)
def test_invalid_trials_are_rejected(release, mat_path, sentences, version, corrupt, message):
    corrupt(sentences)
    write_matlab(mat_path, sentences, version)
    with pytest.raises(AskanceError, match=message):
        zuco_matlab.read_zuco_matlab(release)


@pytest.mark.parametrize(
    ("label", "message"), [("4", "labels 'Dull;' as 4. Use -1, 0 or 1"), ("N", "has 2 labels for")]
)
def test_unknown_label_is_rejected(release, label, message):
    path = release / "sentiment_labels_task1.csv"
    path.write_text(path.read_text("utf-8").replace(";;-1", f";;{label}"), "utf-8")
    with pytest.raises(AskanceError, match=f"task1.csv {message}"):
        zuco_matlab.read_zuco_matlab(release)


def test_duplicate_reader_file_is_rejected(release, mat_path):
    shutil.copy(mat_path, release)
    with pytest.raises(AskanceError, match=r"ZAB_SR.mat are of the same reader. Keep one"):
        zuco_matlab.read_zuco_matlab(release)


@pytest.mark.slow
def test_real_export_round_trips_through_matlab(real_data, tmp_path):
    export = zuco.read_zuco_sr(real_data / "corpora/zuco_sr")
    items = export.items[["id", "text", "label:sentiment"]]
    write_zuco(tmp_path, items, export.fixations, "5")
    name = "sentiment_labels_task1.csv"
    shutil.copyfile(real_data / "corpora/zuco_sr" / name, tmp_path / name)
    assert_corpus_equals(zuco_matlab.read_zuco_matlab(tmp_path), items, export.fixations)
