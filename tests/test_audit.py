import json

import numpy as np
import pandas as pd
import pytest

from askance.core.tables import assign_responses
from askance.data.audit import audit_corpus, audit_file
from askance.data.corpora.formats import FORMATS
from askance.data.leakage import find_leaks
from tests.helpers import read_sample_corpus, run_command
from tests.lab import ITEMS, build_fixation_report, write_lab_files


def generate_noise(rng, count):
    categorical = {
        f"one of {size}": rng.integers(size, size=count) for size in (2, 5, 30, count // 2)
    }
    return pd.DataFrame(
        {
            **categorical,
            "number": rng.normal(size=count) * 100,
            "sparse": np.where(rng.random(count) < 0.1, "x", ""),
            "people": ["\n".join(rng.choice([*"ABCDEFGH"], 3)) for _ in range(count)],
        }
    )


@pytest.mark.parametrize("seed", range(30))
def test_random_columns_do_not_leak(seed):
    rng, count = np.random.default_rng(seed), [24, 100, 1000][seed % 3]
    priors = [[0.5, 0.5], [0.85, 0.15], [0.4, 0.3, 0.2, 0.1]][seed // 10]
    labels = pd.Series(rng.choice(len(priors), count, p=priors)).astype("str")
    assert find_leaks(generate_noise(rng, count), labels, pd.Series(range(count))) == []


def test_duplicate_texts_count_once():
    rng = np.random.default_rng(0)
    rows = np.arange(20).repeat(50)
    labels = pd.Series(rows % 2).astype("str")
    columns = generate_noise(rng, 20).iloc[rows].reset_index(drop=True)
    assert find_leaks(columns, labels, pd.Series(rows)) == []


def test_leaks_of_every_view_are_sorted_by_macro_f1():
    rng, positive = np.random.default_rng(0), np.arange(400) % 2 == 0
    subset = rng.random(400) < 0.4
    codes = ["".join(rng.choice([*"abcdefgh"], 6)) for _ in positive]
    columns = {
        "value": np.where(positive ^ (rng.random(400) < 0.1), "web", "book"),
        "absence": np.where(positive, codes, "NA"),
        "format": [
            f"0:{index % 59:02}" + f".{index:03}" * int(is_marked)
            for index, is_marked in enumerate(positive & subset)
        ],
        "size": rng.uniform(1, 6, 400) + 3 * positive,
        "turns": [
            f"{code}\n{'-' if is_marked else 'B'}\n{code}"
            for code, is_marked in zip(codes, ~positive & subset, strict=True)
        ],
    }
    labels = pd.Series(np.where(positive, "yes", "no"))
    leaks = find_leaks(generate_noise(rng, 400).assign(**columns), labels, pd.Series(range(400)))
    views = {leak.column: leak.by for leak in leaks}
    assert set(views) == set(columns)
    assert sorted(leaks, key=lambda leak: -leak.macro_f1) == leaks
    assert all(views[name] == name for name in ("value", "absence", "format", "size"))
    assert (leaks[0].macro_f1, leaks[0].example[:11]) == (100, "200 of the ")


def test_audit_command_reports_duplicates_and_leaks(tmp_path):
    texts = [f"Text {index}" + " \\'" * (index % 2) for index in range(60)]
    texts += ["text 0!", "TEXT 1", "Unlabelled"]
    table = pd.DataFrame({"Text": texts, "Tone": [*"ab" * 30, "a", "a", ""]})
    table.to_csv(tmp_path / "a.csv", index=False)
    result = run_command(
        "askance", "audit", tmp_path / "a.csv", "--text", "text", "--label", "tone", "--json"
    )
    summary = json.loads(result.stdout)
    assert (summary["duplicate_texts"], summary["classes"]) == (2, {"a": 32, "b": 30})
    assert summary["contradictions"] == [["row 3", "row 63"]]
    assert [leak["column"] for leak in summary["leaks"]] == ["markup in Text"]


@pytest.mark.parametrize("template", ["[IRONIC] {}", "{} /s", "{} #not"])
def test_label_in_markup_or_context_is_detected(tmp_path, template):
    ironic = ITEMS["sarcasm"] == "sarcastic"
    table = ITEMS[["sarcasm"]].assign(
        text=ITEMS["text"].mask(ironic, ITEMS["text"].map(template.format)),
        context=ITEMS["sarcasm"] + " context " + ITEMS["id"],
    )
    table.to_csv(tmp_path / "a.csv", index=False)
    leaks = audit_file(tmp_path / "a.csv", "text", "sarcasm").leaks["sarcasm"]
    assert {leak.column: leak.macro_f1 for leak in leaks} == {"context": 100, "markup in text": 100}


def test_findings_name_leaking_column_and_label(tmp_path):
    table = ITEMS[["text", "sarcasm"]]
    for extra_columns, expected in [
        ({"source": ITEMS["sarcasm"]}, 'Column "source" leaks label sarcasm by its value'),
        ({}, "No column leaks label sarcasm."),
    ]:
        table.assign(**extra_columns).to_csv(tmp_path / "a.csv", index=False)
        findings = audit_file(tmp_path / "a.csv", "text", "sarcasm").format_findings()
        [is_warning] = [flag for flag, sentence in findings if sentence.startswith(expected)]
        assert is_warning == bool(extra_columns)


def test_unnamed_column_is_audited(tmp_path):
    ITEMS.sort_values("sarcasm", ignore_index=True)[["text", "sarcasm"]].to_csv(tmp_path / "a.csv")
    leaks = audit_file(tmp_path / "a.csv", "text", "sarcasm").leaks["sarcasm"]
    assert [leak.column for leak in leaks] == ["column 1"]


@pytest.mark.parametrize(("exception_count", "is_leak"), [(1, True), (0, False)])
def test_reader_identity_leaks_responses_but_not_label_of_readers(exception_count, is_leak):
    corpus = read_sample_corpus()
    trials = corpus.fixations[["item", "reader"]].drop_duplicates()
    is_first = (trials["reader"] == "r1") ^ (np.arange(len(trials)) < exception_count)
    responses = trials.assign(answer=np.where(is_first, "a", "b"))
    items = assign_responses(corpus.items, "sarcasm", responses)
    audit = audit_corpus(
        items, corpus.columns, corpus.fixations, corpus.reported, corpus.mismatches
    )
    assert audit.classes["sarcasm"] == responses["answer"].value_counts().to_dict()
    leaks = {leak.column: leak.macro_f1 for leak in audit.leaks["sarcasm"]}
    assert (leaks.get("reader", 0) > 99) == is_leak


def test_audit_command_reports_missing_clips_and_gaze(tmp_path):
    write_lab_files(tmp_path)
    (tmp_path / "clips/train_1.mp4").unlink()
    report = build_fixation_report(ITEMS[1:60])
    misspelt = (report["stim"] == "train_3") & (report["CURRENT_FIX_INTEREST_AREA_ID"] == 1)
    report.loc[misspelt, "CURRENT_FIX_INTEREST_AREA_LABEL"] = "Zzz"
    drifted = (report["stim"] == "train_4") & (report["RECORDING_SESSION_LABEL"] == "r2")
    report.loc[drifted, "CURRENT_FIX_INTEREST_AREA_ID"] = None
    report.to_csv(tmp_path / "gaze.csv", index=False)
    arguments = (
        "audit stimuli.xlsx --text Reply --label Ironic --gaze gaze.csv --clips clips --json"
    )
    overrides = ["-S", "columns.id=Stimulus", "-S", "gaze_columns.item=stim"]
    summary = json.loads(
        run_command("askance", *arguments.split(), *overrides, cwd=tmp_path).stdout
    )
    assert summary["missing_clips"] == summary["missing_gaze"] == ["train_1"]
    assert summary["misaligned_gaze"] == ["train_3 'Zzz'"]
    assert summary["gaze_off_text"] == ["train_4 by r2"]
    assert [leak["column"] for leak in summary["leaks"]] == ["List"]


@pytest.mark.parametrize(
    ("name", "text", "duplicates", "leaks"),
    [
        ("mustardpp/mustard++_text.csv", "sentence", 10, {"END_TIME"}),
        ("etsa2/text_and_annorations.csv", "text", 0, {"Aspect", "Source", "markup in Text"}),
    ],
)
def test_documented_leaks_are_detected_in_real_tables(
    real_data, tmp_path, name, text, duplicates, leaks
):
    table = pd.read_csv(real_data / "corpora" / name, dtype=str, na_filter=False)
    noise = generate_noise(np.random.default_rng(0), len(table))
    table.join(noise).to_csv(tmp_path / "a.csv", index=False)
    summary = audit_file(tmp_path / "a.csv", text, "sarcasm").build_summary("Sarcasm")
    assert summary["duplicate_texts"] == duplicates
    assert leaks <= {leak["column"] for leak in summary["leaks"]} <= {*table, "markup in Text"}


def test_mustardpp_context_speakers_leak_is_detected(real_data):
    corpus = FORMATS["mustardpp"].read(real_data / "corpora/mustardpp")
    tables = (corpus.items, corpus.columns, corpus.fixations, corpus.reported, corpus.mismatches)
    leaks = {leak.column: leak for leak in audit_corpus(*tables).leaks["sarcasm"]}
    assert "with a '-' in it are 0" in leaks["context_speakers"].example
    assert leaks["end_time"].by == "format"


def test_mustard_has_690_scenes(real_data):
    items = FORMATS["mustard"].read(real_data / "corpora/mustard").items
    assert items["label:sarcasm"].value_counts().to_dict() == {"0": 345, "1": 345}
