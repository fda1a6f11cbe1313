"""Exported models, loaded and called through the public API and the CLI."""

import csv
import json
import shutil
import warnings
from dataclasses import replace
from importlib import import_module

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import softmax
from typer.testing import CliRunner

import askance
from askance.cli.app import app
from askance.core.config.experiments import ExportSettings
from askance.core.config.loading import parse_params
from askance.core.errors import AskanceError
from askance.core.paths import get_table_path
from askance.core.tables import read_table
from askance.data import user_input
from askance.data.store import CorpusStore
from askance.evaluation.cross_validation import calibrate_pipeline
from askance.inference.export import ClassifierExport
from askance.models.persistence import save_model
from tests.helpers import NLI_MODEL, RESNET, ROOT, TINY_BERT, WHISPER, run_command
from tests.systems import override_params

pytestmark = pytest.mark.slow

SHORT_TRAINING = {"seed_offsets": [0], "epochs": 1, "patience": None}
FINE_TUNING = SHORT_TRAINING | {"encoder": TINY_BERT, "learning_rate": 0.01}
GAZE_CORPUS = {"format": "tables", "folder": str(ROOT / "data/sample/read"), "gaze_from": "read"}
CLIP_CORPUS = GAZE_CORPUS | {
    "folder": str(ROOT / "data/sample/filmed"),
    "clips": ["utterance", "context"],
}
PARAMS = parse_params(
    {
        "study": "mine",
        "precision": "fp32",
        "device": "cpu",
        "corpora": {"read": GAZE_CORPUS, "filmed": CLIP_CORPUS},
        "exports": {
            "sarcasm": {"corpus": "read", "label": "sarcasm", "system": "best"},
            "text": {"corpus": "read", "label": "sentiment", "system": "text_only"},
            "recorded_gaze": {"corpus": "read", "label": "sarcasm", "system": "fusion:text+gaze"},
            "gaze": {"corpus": "read", "label": "gaze"},
        },
        "folds": {"count": 3},
        "compare": {"resamples": 100},
        "text": {"encoder": TINY_BERT},
        "video": {"encoder": RESNET, "max_frames": 1},
        "gaze_predictor": SHORT_TRAINING | {"hidden_sizes": [8]},
        "generator": FINE_TUNING | {"corpora": ["read"], "hidden_size": 8, "samples": 2},
        "plm_as": FINE_TUNING | {"trained_layers": 1},
        "fusion": SHORT_TRAINING
        | {
            "shared_size": 8,
            "projection_size": 4,
            "batch_size": 8,
            "epochs": 4,
            "learning_rate": 0.005,
        },
        "best": {"encoders": [TINY_BERT], "judges": [NLI_MODEL], "speech_encoders": [WHISPER]},
    },
    "params.yaml",
)
FIXATIONS = pd.DataFrame({"item": [1], "reader": "x", "word": 0, "duration_ms": 200})
TABLE_STAGES = ("prepare", "folds", "text", "audio", "video", "gaze", "readings", "gaze_predictor")


def run_stages(key, *names, params=PARAMS):
    for name in names:
        import_module(f"stages.{name}").main(params, key)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.setenv("ASKANCE_CACHE", str(root / "cache"))
        run_stages("read", *TABLE_STAGES, "generator")
        for name in PARAMS.exports:
            run_stages(name, "export")
    return root


@pytest.fixture(autouse=True)
def _enter_project(project, _isolate_cache, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setenv("ASKANCE_CACHE", str(project / "cache"))


def load_export(name):
    return askance.load(f"models/mine/{name}", precision="fp32", device="cpu")


def invoke_cli(*arguments):
    result = CliRunner().invoke(
        app, [*map(str, arguments), "--precision", "fp32"], catch_exceptions=False
    )
    return result.exit_code, result.output


def assert_reload_matches(directory, runtime, system, corpus="read", **overrides):
    """Assert that the first fold's model, saved and loaded, gives its cross-validation outputs."""
    params = PARAMS
    for section, settings in overrides.items():
        params = override_params(section, params, **settings)
    entry = ExportSettings(
        corpus=corpus, label="sarcasm", system=system, recorded_items=60 if "@d" in system else None
    )
    export = ClassifierExport(params, entry, CorpusStore(), runtime)
    pipeline, split = export.pipeline, export.folds[0].split
    expected = softmax(pipeline.fit_predict(split, pipeline.seeds[0]).logits, axis=1)
    metadata = {"label": "sarcasm", "corpus": corpus, "toy": False, "cleans_text": True}
    save_model(directory, export.fit_state(split).with_metadata(**metadata, temperature=1), "")

    samples = split.samples.select_items(~split.training_mask)
    items, trials = samples.items, samples.rows.loc[samples.row_has_gaze, ["item", "reader"]]
    fixations = trials.merge(read_table(get_table_path(corpus, "fixations")))
    fixations["item"] = pd.Index(items["id"]).get_indexer(fixations["item"]) + 1
    fixations["reader"] = f"{corpus}/" + fixations["reader"]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "this model reads no")
        predictions = askance.load(directory, precision="fp32", device="cpu").predict(
            items["text"],
            context=items["context"],
            clips=items["utterance_clip"],
            context_clips=items["context_clip"],
            fixations=fixations,
        )
    # Cross-validation repeats an item for each reader, even if its gaze is not an input.
    is_by_reader = samples.row_has_gaze & pipeline.system.reads_recorded_gaze
    expected = expected[is_by_reader | ~samples.rows["item"].duplicated()]
    assert expected.std(axis=0)[0] > 1e-3
    actual = [list(prediction["probabilities"].values()) for prediction in predictions]
    assert actual == pytest.approx(expected, abs=2e-5)


@pytest.mark.parametrize(
    ("system", "overrides"),
    [
        ("best", {}),
        ("best@no_gaze", {"best": {"judges": ()}}),
        ("text_only", {}),
        ("multitask", {}),
        ("plm_as", {}),
        ("plm_as", {"plm_as": {"trained_layers": None}}),
        ("plm_as:natural_order", {"plm_as": {"trained_layers": 0}}),
        ("plm_as:generated", {}),
        ("plm_as:generated+natural_order", {}),
        ("fusion:gaze", {}),
        ("fusion:text+predicted_gaze", {"fusion": {"scaling": "max_abs", "test_dropout": True}}),
        ("fusion:text+gaze@no_context@d1", {}),
        ("fusion:text+gaze+predicted_gaze", {"gaze_predictor": {"net_per_measure": True}}),
        *(
            ("fusion:predicted_gaze", {"gaze_predictor": {"model": model}})
            for model in ("cnn", "svm", "ridge", "length")
        ),
    ],
)
def test_reloaded_model_matches_cross_validation(tmp_path, fp32, system, overrides):
    assert_reload_matches(tmp_path, fp32, system, **overrides)


def test_reloaded_multimodal_model_matches_cross_validation(tmp_path, fp32):
    run_stages("filmed", *TABLE_STAGES)
    assert_reload_matches(tmp_path, fp32, "fusion:text+audio+video+predicted_gaze", "filmed")
    model, clip = askance.load(tmp_path), ROOT / "data/sample/filmed/none.mp4"
    with pytest.raises(AskanceError, match="needs a clip, and these texts have none: 1"):
        model.predict("Oh.", context="Hi.")
    with pytest.raises(AskanceError, match=r"do not exist: .*none\.mp4"):
        model.predict("Oh.", context="Hi.", clips=clip, context_clips=clip)


@pytest.mark.parametrize(
    ("system", "audio"),
    [
        ("best:text+audio+video", {}),
        ("best:text+audio@no_gaze", {"separate_vocals": True, "max_frequency_hz": 4000}),
        ("fusion:audio", {"encoder": WHISPER, "layers": (2, 1)}),
    ],
)
def test_reloaded_clip_model_matches_cross_validation(tmp_path, fp32, system, audio):
    run_stages(
        "filmed", *TABLE_STAGES, params=replace(PARAMS, audio=replace(PARAMS.audio, **audio))
    )
    assert_reload_matches(tmp_path, fp32, system, "filmed")
    with pytest.raises(AskanceError, match="needs a clip, and these texts have none: 1"):
        askance.load(tmp_path).predict("Oh.", context="Hi." if "best" in system else None)


def test_fold_temperature_is_fitted_without_test_items(fp32, monkeypatch):
    export = ClassifierExport(PARAMS, PARAMS.exports["text"], CorpusStore(), fp32)
    pipeline, fold, input_ids = export.pipeline, export.folds[0], []
    fit_predict = pipeline.fit_predict

    def record_ids(split, seed, **options):
        input_ids.append({*split.samples.items["id"], *split.auxiliary_trials["item"]})
        return fit_predict(split, seed, **options)

    monkeypatch.setattr(pipeline, "fit_predict", record_ids)
    _, rows = calibrate_pipeline(pipeline, [fold])
    uncalibrated = softmax(fit_predict(fold.split, pipeline.seeds[0]).logits, axis=1)
    assert input_ids[1] == set(fold.split.training_set.samples.items["id"])
    assert not np.allclose(np.stack(rows["probabilities"]), uncalibrated)


def test_model_directory_has_no_pickle_and_card_lists_scores(project):
    directory = project / "models/mine/sarcasm"
    names = {file.name for file in directory.iterdir()}
    assert names == {"README.md", "model.json", "weights.safetensors"}
    metadata = json.loads((directory / "model.json").read_text())
    card = (directory / "README.md").read_text()
    assert metadata["format_version"] == 2
    assert f"{metadata['scores']['ece']['value']:.3f}" in card
    assert f"{TINY_BERT}@{metadata['features']['text']['revision']}" in card
    assert "toy" not in card


def test_sample_study_model_has_toy_warning(project):
    run_stages("text", "export", params=replace(PARAMS, study="sample"))
    assert "toy" in (project / "models/sample/text/README.md").read_text()
    run = run_command("askance", "predict", "models/sample/text", "Lovely.", "--json")
    assert run.stderr.startswith("warning: models/sample/text is a toy")
    [prediction] = json.loads(run.stdout)
    assert list(prediction) == ["text", "label", "probabilities"]
    assert list(prediction["probabilities"]) == ["negative", "neutral", "positive"]


def test_text_is_cleaned_before_prediction():
    raw_text = "  It\u2019s \u201cgreat\u201d,\n really "
    [first], [second] = map(load_export("text").predict, (raw_text, 'It\'s "great", really'))
    assert first == second | {"text": raw_text}


@pytest.mark.parametrize(
    ("name", "texts", "options", "message"),
    [
        ("text", ["Fine.", " \n"], {}, "have no text: 2"),
        ("text", [], {}, "no texts"),
        ("text", pd.DataFrame({"text": ["Fine."]}), {}, "a list of texts, or one column"),
        ("text", ROOT / "README.md", {}, "goes to predict_table"),
        ("text", "caf\udce9", {}, "not valid UTF-8"),
        (
            "recorded_gaze",
            "Fine.",
            {"fixations": FIXATIONS.assign(word="x")},
            "word is 'x', not a whole",
        ),
        ("recorded_gaze", "Fine.", {"fixations": FIXATIONS.assign(reader=None)}, "have no reader"),
        (
            "recorded_gaze",
            "Fine.",
            {"fixations": FIXATIONS.assign(word=1)},
            "a word that the text does not",
        ),
        ("text", ["Fine.", None], {}, "not strings: 2"),
        ("text", ["Fine.", "so " * 600], {}, "512 tokens .* shorten or split them: 2"),
        ("sarcasm", ["Fine.", "so " * 600], {}, "512 tokens .* shorten or split them: 2"),
        ("gaze", ["so " * 8 + "!" * 600], {}, "512 tokens"),
        ("gaze", ["Fine."], {"samples": 0}, "samples must be from 1"),
        ("sarcasm", ["Oh.", "No."], {"context": "Hi"}, "one context for each of the 2"),
        ("recorded_gaze", ["Fine."], {}, "needs the turns before"),
        ("recorded_gaze", "Fine.", {"context": "Well?"}, "needs recorded fixations"),
        (
            "recorded_gaze",
            "Fine.",
            {"fixations": pd.DataFrame({"item": [1]})},
            "no column named reader",
        ),
    ],
)
def test_invalid_input_is_rejected(name, texts, options, message):
    with pytest.raises(AskanceError, match=message):
        load_export(name).predict(texts, **options)


def test_unused_input_emits_warning():
    with pytest.warns(UserWarning, match="reads no context"):
        load_export("text").predict("Fine.", context=["Well?"])


@pytest.mark.parametrize(
    ("file", "corrupt", "message"),
    [
        ("weights.safetensors", lambda data: data[:-9], "damaged"),
        ("weights.safetensors", lambda data: data[:-1] + bytes([data[-1] ^ 1]), "damaged"),
        ("weights.safetensors", None, "damaged"),
        ("model.json", lambda data: data[:-9], "damaged"),
        ("model.json", lambda _: b"[]", "damaged"),
        ("model.json", lambda data: data.replace(b"positive", b"negative"), "edited"),
        ("model.json", lambda data: data.replace(b'version": 2', b'version": 3'), "Upgrade"),
        ("model.json", None, "is not a model"),
    ],
)
def test_corrupt_or_newer_model_is_rejected(tmp_path, file, corrupt, message):
    path = shutil.copytree("models/mine/text", tmp_path / "copy") / file
    path.write_bytes(corrupt(path.read_bytes())) if corrupt else path.unlink()
    with pytest.raises(AskanceError, match=message):
        askance.load(path.parent)


def test_table_output_preserves_order_and_escapes_text(tmp_path, monkeypatch):
    monkeypatch.setattr(user_input, "_CHUNK_WORD_COUNT", 25)
    texts = ["=1+1", "Oh, great.", "NA", "-5", "Fine \x1b[2J."]
    table = pd.DataFrame(
        {"ID": ["007", "b", "c", "d", "@e"], " Text": texts, "context": "Hi\nWell?"}
    )
    table.to_csv(tmp_path / "in.csv", sep=";", index=False, encoding="utf-16")
    lines = [
        f"{item},{reader},0,{ms}"
        for ms, item in enumerate(table["ID"][::-1], 200)
        for reader in "xy"
    ]
    (tmp_path / "gaze.csv").write_text("\n".join(["item,reader,word,duration_ms", *lines]))
    arguments = (
        "predict",
        "models/mine/recorded_gaze",
        "--table",
        tmp_path / "in.csv",
        "--fixations",
        tmp_path / "gaze.csv",
    )
    predictions = json.loads(invoke_cli(*arguments, "--json")[1])
    assert [(row["id"], row["reader"]) for row in predictions] == [
        (i, r) for i in table["ID"] for r in "xy"
    ]
    [last] = load_export("recorded_gaze").predict(
        texts[-1], context=["Hi", "Well?"], fixations=FIXATIONS
    )
    assert predictions[-2]["probabilities"] == pytest.approx(last["probabilities"], abs=1e-5)

    assert "\x1b" not in invoke_cli(*arguments)[1]
    invoke_cli(*arguments, "-o", tmp_path / "out.csv")
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines()))[::2]
    assert [row["text"] for row in rows[:4]] == ["'=1+1", *texts[1:4]]
    assert [row["id"] for row in rows] == ["007", "b", "c", "d", "'@e"]
    original = (tmp_path / "in.csv").read_bytes()
    assert invoke_cli(*arguments, "-o", tmp_path / "in.csv")[0] == 2
    assert (tmp_path / "in.csv").read_bytes() == original


def test_all_chunks_are_validated_before_first_prediction(tmp_path, monkeypatch):
    monkeypatch.setattr(user_input, "_CHUNK_WORD_COUNT", 25)
    (tmp_path / "in.csv").write_text("text\n" + "Fine.\n" * 4 + "so " * 600)
    with pytest.raises(AskanceError, match="split them: 5"):
        load_export("text").predict_table(tmp_path / "in.csv")


def test_gaze_command_returns_unscaled_measures_and_plot(tmp_path):
    short, long = (
        "Oh $5 \\frac <b> and $6 too",
        "What a perfectly lovely day this turned out to be.",
    )
    arguments = ("gaze", "models/mine/gaze", short, long, "--json", "--samples", 3)
    first, second = json.loads(invoke_cli(*arguments, "--plot", tmp_path / "a.png")[1])
    trials = read_table(get_table_path("read", "trials"))
    assert second["measures"]["mean_fixation_ms"] == pytest.approx(
        trials["mean_fixation_ms"].mean(), rel=0.2
    )
    assert 0 <= first["measures"]["fixation_count"] < second["measures"]["fixation_count"]
    assert list(map(len, second["scanpaths"])) == list(map(len, second["durations_ms"]))
    assert load_export("gaze").predict(long, samples=3)[0]["scanpaths"] == second["scanpaths"]
    assert (
        load_export("gaze").predict(long, samples=3, seed=1)[0]["scanpaths"] != second["scanpaths"]
    )
    assert Image.open(tmp_path / "a.png").convert("L").getextrema()[0] < 50
    with pytest.raises(AskanceError, match="Call it with askance gaze"):
        invoke_cli("predict", "models/mine/gaze", "Oh.")


def test_gaze_is_consistent_outside_training_lengths():
    word, sentence, page = load_export("gaze").predict(
        ["Wow", "It is a fine day for a walk.", "It is a fine day for a walk. " * 12 + "so " * 40]
    )
    assert (word["measures"]["visited_word_count"], word["measures"]["mean_regression_words"]) == (
        1,
        None,
    )
    assert min(sentence["measures"].values()) >= 0
    measures = page["measures"]
    assert measures["fixation_count"] == pytest.approx(
        136 * measures["fixations_per_word"], rel=0.01
    )
    assert measures["skip_rate"] < 0.6
    assert all(max(path) > 125 and np.diff(path).max() <= 20 for path in page["scanpaths"])


def test_table_path_as_text_is_rejected(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.csv").write_text("text\nFine.")
    code, output = invoke_cli("predict", "any", "in.csv")
    assert (code, "in.csv is a file" in output) == (2, True)
