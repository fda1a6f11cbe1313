"""The report, on results in which every name and text contains HTML markup."""

import json
import os
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from askance.core.config.loading import parse_params
from askance.core.paths import get_output_path
from askance.core.tables import (
    EPOCHS,
    GAZE_PREDICTIONS,
    LABEL_PREDICTIONS,
    SCANPATH_TOTALS,
    write_table,
)
from askance.data.corpora.corpus import Corpus
from askance.data.gaze_corpus import GazeCorpus
from askance.data.measures.reader_statistics import compute_t_tests
from askance.data.measures.scanpaths import select_typical_scanpaths
from askance.evaluation.gaze_prediction import predict_held_out_gaze
from askance.evaluation.generator_evaluation import evaluate_generator
from askance.inference.model_card import render_model_card
from askance.models.gaze_regression import GazeRegressor
from askance.models.scanpath_generation import GeneratorTrainer
from askance.report.drawing import Axis, ScanpathDrawing
from askance.report.headlines import Headline
from askance.report.html import render_report
from askance.report.latex import render_latex
from askance.report.published import get_published_score
from askance.report.results import StudyResults
from askance.report.tables import build_score_tables
from tests.helpers import compute_measures, run_command
from tests.systems import CORPUS, PARAMS, build_store, run_systems

MARKUP = '"><script>{{7*7}}</script>&amp;' + "w" * 60
SYSTEMS = ["fusion:text", "fusion:text+gaze", "fusion:text+gaze@shuffled_gaze"]
STUDY_PARAMS = {
    "study": "toy",
    "corpora": {"toy": {"format": "tables", "folder": ".", "gaze_from": "toy", "note": MARKUP}},
    "experiments": {"fusion": {"a": {"corpus": "toy", "label": "sarcasm", "systems": SYSTEMS}}},
    "compare": {"resamples": 100},
}


@pytest.fixture(scope="module")
def findings_directory(fp32, tmp_path_factory):
    directory = tmp_path_factory.mktemp("findings")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        monkeypatch.setenv("ASKANCE_CACHE", str(tmp_path_factory.mktemp("cache")))
        write_findings(fp32)
    return directory


@pytest.fixture
def results(findings_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(findings_directory, tmp_path / "study"))
    return StudyResults(parse_params(STUDY_PARAMS, "params.yaml"))


def write_findings(fp32):
    items = CORPUS.items.assign(
        group=MARKUP, sarcasm_type=MARKUP, text=MARKUP + CORPUS.items["text"]
    )
    items["words"] = items["text"].str.split()
    items["label:sarcasm"] += MARKUP
    corpus = Corpus(items, CORPUS.fixations.assign(reader=MARKUP + CORPUS.fixations["reader"]))
    result = run_systems(
        fp32, *SYSTEMS, corpus=corpus, seed_offsets=(0, 1, 2), epochs=6, learning_rate=0.01
    )
    store, cnn = build_store(), GazeRegressor.from_settings(PARAMS.gaze_predictor, fp32, "cnn")
    gaze = predict_held_out_gaze(GazeCorpus.from_store(store, "toy"), {"cnn": cnn.fit_predict}, [0])
    totals = evaluate_generator(GeneratorTrainer(PARAMS, store, fp32), "toy")
    for stage, key, name, table, schema in [
        ("fusion", "a", "predictions", result.predictions, LABEL_PREDICTIONS),
        ("fusion", "a", "epochs", result.epochs, EPOCHS),
        ("gaze_predictor", "toy", "predictions", gaze, GAZE_PREDICTIONS),
        ("generator", "toy", "predictions", totals, SCANPATH_TOTALS),
        (
            "audit",
            "toy",
            "sentences",
            pd.DataFrame({"warning": [True], "sentence": "A leak" + MARKUP}),
            {},
        ),
        ("describe", "toy", "items", items[["id", "text", "group", "sarcasm_type"]], {}),
        ("describe", "toy", "t_tests", compute_t_tests(items, compute_measures(corpus)), {}),
        ("describe", "toy", "scanpaths", select_typical_scanpaths(items, corpus.fixations), {}),
    ]:
        metadata = {"citation": MARKUP, "caveats": {}, "fleiss_kappa": 0.5}
        write_table(
            get_output_path("toy", stage, key, name), table.assign(corpus="toy"), schema, metadata
        )


class PageParser(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html.partition("</style>")[2])

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def test_report_is_self_contained_escaped_and_opens_with_headline(results):
    page = PageParser(render_report(results))
    gain, opening = results.tables["verdicts"].iloc[0], " ".join(page.text.split())[:600]
    assert "interval {gain_low:+.4f} to {gain_high:+.4f}: it helps.".format(**gain) in opening
    assert f"detectable gain is about {gain['detectable_bits']:.4f} bits" in opening
    assert (
        "Tested: 700 predictions, 140 items, 5 readers. Seeds: 42, 43, 44 for fusion" in page.text
    )
    assert page.tags.count("h2") == 11
    assert "script" not in page.tags
    assert not page.attributes & {"src", "href"}
    assert page.text.count(MARKUP) > 20


def test_report_lists_pending_stages(results):
    page = PageParser(
        render_report(StudyResults(results.params, ["fusion@a", "gaze_predictor@toy", "report"]))
    )
    assert "compared with its reference without gaze yet" in page.text
    assert "out of date: fusion@a, gaze_predictor@toy." in page.text
    assert "fusion:text" not in page.text


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.slow
def test_report_fits_360_pixel_viewport(results, tmp_path):
    """A window cannot be made this narrow, so the page is measured in a frame."""
    html = json.dumps(render_report(results).replace("<details", "<details open")).replace(
        "</", "<\\/"
    )
    (tmp_path / "viewport.html").write_text(
        f"""<iframe width="360"></iframe><script>
        const frame = document.querySelector("iframe");
        frame.onload = () => {{
          const page = frame.contentDocument.documentElement;
          document.body.textContent = `sizes ${{page.scrollWidth}} ${{page.scrollHeight}}`;
        }};
        frame.srcdoc = {html};
        </script>"""
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom" + " no-sandbox" * (os.geteuid() == 0)
    arguments = [f"--{flag}" for flag in (*flags.split(), f"user-data-dir={tmp_path / 'profile'}")]
    dom = run_command("chromium", *arguments, (tmp_path / "viewport.html").as_uri()).stdout
    width, height = map(int, re.search(r"sizes (\d+) (\d+)", dom).groups())
    assert width <= 360
    assert height > 3000


def test_differences_name_each_reference(results):
    controls = ["plm_as:random_words", "plm_as@shuffled_gaze"]
    systems = ["best", "best@no_gaze", "best@shuffled_gaze", "plm_as", "text_only", *controls]
    rows = results.label_predictions.query("system == 'fusion:text'")
    predictions = pd.concat([rows.assign(system=name) for name in systems], ignore_index=True)
    path = get_output_path("toy", "fusion", "a", "predictions")
    write_table(path, predictions, LABEL_PREDICTIONS)
    html = render_report(StudyResults(results.params)).replace("<wbr>", "")
    assert re.findall(r"<span>over (.+?)</span>", html) == [
        *("best@no_gaze", "its shuffled control"),
        *("text_only", "plm_as:random_words", "its shuffled control"),
    ]


def test_headline_explains_gain_matched_by_control():
    gain = {"system": "fusion:text+predicted_gaze", "scope": "these readers", "gain_bits": 0.02}
    gain |= {"corrected_verdict": "no evidence", "corrected_low": 0.01, "corrected_high": 0.03}
    assert Headline(gain, []).sentence == (
        "For these readers, predicted gaze gains +0.0200 bits for each prediction, interval "
        "+0.0100 to +0.0300: no evidence that it helps, since it does not beat every control."
    )


def test_latex_escapes_text_and_has_equal_rows(results):
    [table] = build_score_tables(results.tables)
    latex = render_latex([replace(table, label=r"a_b & \input{c} 5%")], 0.95)
    assert r"a\_b \& \textbackslash{}input\{c\} 5\%" in latex
    rows = [line for line in latex.splitlines() if line.endswith(r"\\")]
    assert {row.count(" & ") for row in rows} == {5}
    assert len(rows) == 1 + len(table.systems + table.baselines)


@pytest.mark.parametrize(
    ("corpus", "system", "expected"),
    [
        ("mustardpp", "fusion:text", "69.0"),
        ("mustardpp", "fusion:audio@paper_audio", "64.5"),
        ("mustardpp", "fusion:text+gaze@d2@split", "82.9"),
        ("mustardpp", "fusion:text+predicted_gaze@d3@split@authors", "69.7"),
        ("mustardpp", "fusion:text+gaze@d2@shuffled_gaze", ""),
        ("mustardpp", "fusion:text@unseen_group", ""),
        ("etsa2", "fusion:text+gaze@d2", ""),
    ],
)
def test_published_score_matches_only_equivalent_system(corpus, system, expected):
    score = {"corpus": corpus, "label": "sarcasm", "system": system, "metric": "macro_f1"}
    assert get_published_score(score) == expected


@pytest.mark.parametrize("seed", range(20))
def test_axes_and_scanpaths_stay_within_figure_bounds(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(seed % 3 - 1, size=seed % 4) * 10.0 ** rng.integers(-3, 3)
    axis = Axis.from_values(values)
    assert 2 <= len(axis.ticks) <= 8
    assert all(0 <= axis.to_percent(value) <= 100 for value in [0, *values])
    words = ["x" * length for length in rng.geometric(0.08, 30)]
    drawing = ScanpathDrawing.from_scanpath(
        words, rng.integers(30, size=50), rng.lognormal(5, 2, 50)
    )
    circles = pd.DataFrame(drawing.fixations, columns=["x", "y", "r", "is_regression"])
    assert circles.eval(f"r <= x <= {drawing.width} - r and r <= y <= {drawing.height}").all()
    assert all(left + width <= drawing.width for _, left, _, width in drawing.words)


@pytest.mark.parametrize("label", ["sarcasm", "gaze"])
def test_model_card_quotes_metadata_verbatim(label):
    card = render_model_card(
        {
            "label": label,
            "corpus": "irony",
            "system": "best",
            "toy": False,
            "items": 40,
            "classes": [MARKUP, "no"],
            "generator": {"corpora": [MARKUP, "no"], "encoder": "bert", "revision": "abc"},
            "words": {"fewest": 3, "most": 9},
            "confidence": 0.95,
            "scores": {"macro_f1": {"value": 70, "low": 60, "high": 80}},
            "notes": [MARKUP],
        }
    )
    assert card.startswith(f"# {label.capitalize()} model\n\n")
    assert f" {MARKUP}, no. " in card
    assert ("fitted on 40 items of `irony`" in card) == (label == "sarcasm")
    assert "3 to 9 words" in card
    assert "95% intervals" in card
    assert "| macro_f1 | 70.000 | 60.000 | 80.000 |" in card
    assert card.endswith(f"\n\n- `bert@abc`\n\n## Data\n\n- {MARKUP}\n")
