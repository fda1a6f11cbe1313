"""Reporting of all the files that a corpus entry lacks, in one error."""

import pytest

from askance.core.config.corpora import CorpusEntry
from askance.core.errors import AskanceError
from askance.data.corpora.formats import list_missing_files
from askance.data.corpora.prepare import prepare_corpus
from tests.layouts import assert_corpus_equals, generate_tables, write_etsa1, write_zuco


def build_entry(name, directory, **settings):
    return CorpusEntry(format=name, folder=str(directory), gaze_from=name, **settings)


@pytest.mark.parametrize(
    ("name", "settings", "expected"),
    [
        ("etsa1", {}, [("Annotation.csv", "Joshi"), (".xml", "Translog-II.tar.gz")]),
        ("zuco_matlab", {}, [("_SR.mat", "osf.io"), ("sentiment_labels_task1.csv", "https://")]),
        (
            "tables",
            {"clips": ("mine",)},
            [("items.csv", "Check the name"), ("mine", "Put the clips")],
        ),
        ("mustardpp", {}, []),
        ("mustardpp", {"download": False}, [("mustard++_text.csv", "https://")]),
        ("mustardpp", {"clips": ("u", "c")}, [("/u.", "cfiltnlp"), ("/c.", "cfiltnlp")]),
    ],
)
def test_missing_files_are_listed_with_instructions(tmp_path, name, settings, expected):
    lines = list_missing_files(build_entry(name, tmp_path / "absent", **settings))
    for line, (file, source) in zip(lines, expected, strict=True):
        assert file in line
        assert source in line
        assert str(tmp_path / "absent") in line


def test_existing_files_are_not_listed(tmp_path):
    for directory in ("deep", "full", "bare"):
        (tmp_path / directory).mkdir()
    (tmp_path / "deep/Annotation.csv").touch()
    (tmp_path / "full/1.mp4").touch()
    logs, clips = list_missing_files(build_entry("etsa1", tmp_path, clips=("full", "bare")))
    assert ".xml" in logs
    assert "bare is empty" in clips


def test_prepare_reports_all_missing_files(tmp_path):
    incomplete = build_entry("zuco_matlab", tmp_path, clips=("u",))
    with pytest.raises(AskanceError) as error:
        prepare_corpus(incomplete, tmp_path / "unused")
    assert str(error.value).splitlines() == list_missing_files(incomplete)
    assert len(list_missing_files(incomplete)) == 3


def test_complete_release_is_prepared_from_entry_directory(tmp_path):
    items, fixations = generate_tables(0)
    write_etsa1(tmp_path / "etsa1", items, fixations)
    write_zuco(tmp_path / "zuco_matlab", items, fixations, "7.3")
    for name in ("etsa1", "zuco_matlab"):
        assert_corpus_equals(
            prepare_corpus(build_entry(name, tmp_path / name), tmp_path / "unused"),
            items,
            fixations,
        )
