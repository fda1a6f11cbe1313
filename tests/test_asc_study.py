"""From a lab's ASC files, with no table of items, to a corpus, a study and a verdict."""

import re
import shutil

import pandas as pd
import pytest

from askance.core.errors import AskanceError
from askance.project.dataframes import load_corpus
from tests.exports import format_asc, format_fixation, write_files
from tests.helpers import ROOT, TINY_BERT, run_command
from tests.lab import DISTINCT_ITEMS, FIXATIONS, write_asc_files

SETTINGS = {
    "trial_start": "SYNCTIME",
    "trial_end": "RESPONSE",
    "gaze_columns.item": "item+condition",
    "exclude.trials": [{"practice": 1}],
}


@pytest.fixture
def lab(tmp_path):
    write_asc_files(tmp_path)
    return tmp_path


@pytest.mark.parametrize("item", ["item+condition", None])
def test_items_and_fixations_come_from_asc_files(lab, item):
    settings = (
        SETTINGS | {"gaze_columns.item": item} | ({} if item else {"columns.version_of": "item"})
    )
    corpus = load_corpus(None, lab / "asc", labels=["condition"], settings=settings)
    assert set(corpus.items["text"]) == set(DISTINCT_ITEMS["text"])
    assert corpus.items["version_of"].value_counts().max() == 2
    keys, columns = ["text", "reader"], ["text", "reader", "sarcasm", "word", "duration_ms"]
    items = corpus.items.rename(columns={"label:condition": "sarcasm"})
    actual, expected = (
        fixations.merge(items, left_on="item", right_on="id")[columns]
        .sort_values(keys, kind="stable", ignore_index=True)
        .astype({"word": float, "duration_ms": float})
        for fixations, items in ((corpus.fixations, items), (FIXATIONS, DISTINCT_ITEMS))
    )
    pd.testing.assert_frame_equal(actual, expected)
    assert (
        corpus.removed["fixations_outside_trials"]
        == len(corpus.trials) + corpus.removed["listed_trials"]
    )


def test_missing_area_file_is_not_taken_for_unknown_item(lab):
    (lab / "runtime/r1/IA_3.ias").unlink()
    with pytest.raises(AskanceError, match=r"IA_3\.ias, which does not exist"):
        load_corpus(None, lab / "asc", settings=SETTINGS | {"exclude.unknown_items": True})


def test_eyetrack_versions_share_item_and_item_table_restores_letters(tmp_path):
    def format_trial(time, name, text):
        boxes = (f"{n} 1 {letter} {10 * n} 0 {10 * n + 10} 50" for n, letter in enumerate(text))
        rows = [f"MSG\t{time} TRIALID {name}", *(f"MSG\t{time} REGION CHAR {box}" for box in boxes)]
        return rows + [format_fixation(time + 300 * n, 200, x) for n, x in enumerate((5, 65, 105))]

    trials = (
        format_trial(0, "E1I7D0", "Podr amos ir ya"),
        format_trial(5000, "E2I7D0", "Podr amos ir no"),
    )
    paths = write_files(tmp_path, {"r1.asc": format_asc(*trials)})
    assert load_corpus(None, paths).items["version_of"].tolist() == ["7", "7"]
    items = pd.DataFrame(
        {"id": ["E1I7D0", "E2I7D0"], "text": ["Podríamos ir ya", "Podríamos ir no"]}
    )
    assert load_corpus(items, paths).fixations["word"].tolist() == [0, 0, 1] * 2


@pytest.mark.slow
def test_guide_gives_verdict_and_self_contained_study(lab):
    guide = (ROOT / "docs/own-data.md").read_text().partition("## From ASC files")[2]
    script = re.search(r"```console\n(.*?)\n```", guide, re.DOTALL)[1]
    process = run_command("bash", "-ec", f"{script} --encoder tfidf", cwd=lab)
    assert re.search(r"excluded \d+ fixations outside trials", process.stdout)
    assert "helps" in process.stdout
    init = script.partition("askance evaluate")[2]
    run_command("bash", "-ec", f"askance init study {init} --encoder {TINY_BERT}", cwd=lab)
    shutil.rmtree(lab / "runtime")
    run_command("python", "-m", "stages", "prepare", "own", cwd=lab / "study")
    assert '"items": 50' in (lab / "study/metrics/prepare/own.json").read_text()
