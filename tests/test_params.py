import re
import shutil
from dataclasses import dataclass

import pytest
from ruamel.yaml import YAML

from askance.core.config import models
from askance.core.config.features import AudioSettings
from askance.core.config.loading import (
    dump_settings,
    load_params,
    parse_params,
    parse_settings,
    read_yaml,
)
from askance.core.errors import AskanceError
from askance.core.registry import ESTIMATORS, EstimatorSpec
from askance.core.system import References, SystemSpec, get_references
from askance.data.corpora.formats import validate_required_files
from askance.project.studies import apply_study, load_study_params
from tests.helpers import ROOT


@pytest.fixture
def project(tmp_path):
    shutil.copytree(ROOT / "studies", tmp_path / "studies")
    shutil.copy(ROOT / "params.yaml", tmp_path)
    apply_study("sample", tmp_path, force=True)
    return tmp_path


def set_nested_value(tree, dotted_key, value):
    *parents, key = dotted_key.split(".")
    for parent in parents:
        tree = tree[parent]
    tree[key] = value


def edit_params(project, changes):
    document = read_yaml(project / "params.yaml")
    for dotted_key, value in changes.items():
        set_nested_value(document, dotted_key, value)
    YAML().dump(document, project / "params.yaml")


def load_param_values(project):
    return dump_settings(load_params(project / "params.yaml"))


@pytest.mark.parametrize(
    ("dotted_key", "value", "message"),
    [
        ("fusion.epoch", 3, "fusion.epoch: no such setting"),
        ("sead", 3, "sead: no such setting"),
        ("fusion.dropout", 1.5, "fusion.dropout must be less than 1; got 1.5"),
        ("plm_as.seed_offsets", [0, 0], r"distinct numbers from 0; got \[0, 0\]"),
        ("folds.count", 2, "folds.count must be at least 3; got 2"),
        ("video.selector", "catna", "'pyav' or 'katna'"),
        ("corpora.synthetic_read.gaze_from", "etsa2", "'etsa2' is not one of the corpora"),
        ("corpora.synthetic_read.scenes", [110004], "put it in quotes"),
        ("corpora.synthetic_read.clips", ["../elsewhere"], "inside folder"),
        ("experiments.fusion.synthetic_sarcasm.systems", ["fusion:gaze+text"], "in that order"),
        ("experiments.fusion.synthetic_sarcasm.systems", ["fusion:text@shuffled_gaze"], "no gaze"),
        ("experiments.fusion.synthetic_clips.systems", ["fusion:text"] * 2, "listed twice"),
        ("experiments.plm_as.synthetic_sarcasm.systems", ["svm"], "models: text_only, plm_as"),
        (
            "experiments.plm_as.synthetic_sarcasm.systems",
            ["plm_as:random"],
            "must start with one of plm_as, ",
        ),
        ("experiments.plm_as.synthetic_sarcasm.systems", ["plm_as@split@d2"], "in this order"),
        ("experiments.plm_as.synthetic_sarcasm.systems", ["plm_as@from_a"], "under .*transfer"),
        ("experiments.transfer.synthetic_sentiment.systems", ["plm_as"], "@from_synthetic_read"),
        ("experiments.fusion.synthetic_sarcasm.systems", ["fusion:gaze@d3"], "predicted_gaze"),
        ("experiments.fusion.synthetic_clips.systems", ["fusion:*", "fusion:text"], "twice"),
        ("experiments.predictors.synthetic.systems", ["bert"], "'ffnn', 'cnn'"),
        ("experiments.transfer.synthetic_sentiment.repeats", 4, "plm_as.seed_offsets has 3"),
        ("experiments.predictors.synthetic.repeats", 2, "gaze_predictor.seed_offsets has 1"),
        ("experiments.fusion.synthetic_clips.recorded_items", 9, "synthetic_clips: .* has @d1"),
        ("experiments.fusion.synthetic_clips.test_share", 0.5, "unless a system has @split"),
        ("experiments.plm_as.synthetic_sarcasm.systems", ["plm_as@d3"], "sarcasm: .* in D3"),
        ("experiments.plm_as.synthetic_sarcasm.systems", ["text_only@d1@split"], "differ in"),
        ("experiments.plm_as.synthetic_sarcasm.systems", ["text_only@no_gaze"], "is for best"),
        (
            "experiments.plm_as.synthetic_sarcasm.systems",
            ["plm_as:natural_order+generated"],
            "must start with one of plm_as, ",
        ),
        ("exports.sarcasm.system", None, "a label needs a system"),
        ("exports.sarcasm.system", "svm", "cannot be exported: only fusion, "),
        ("exports.sarcasm.system", "fusion:*", "one combination"),
        ("exports.sarcasm.system", "best@shuffled_gaze", "only a control"),
        ("generator.corpora", ["etsa2"], "'etsa2' is not one of the corpora"),
        ("fusion.search.dropout", [0.1, 2], "fusion.search.dropout must be less than 1; got 2"),
        ("fusion.search.batch_size", [2], "fusion.search.batch_size must be at least 3; got 2"),
        ("fusion.learning_rate", 0, "fusion.learning_rate must be greater than 0; got 0"),
        ("fusion.betas", [0.5, 1], r"fusion: betas must be .*; got \[0.5, 1.0\]"),
        ("gaze_encoder.epochs", 0, "gaze_encoder.epochs must be at least 1; got 0"),
        ("gaze_encoder.adapter_learning_rate", 0, "rate must be greater than 0; got 0"),
        ("compare.confidence", 0.4, "compare.confidence must be at least 0.5; got 0.4"),
        ("audio.max_frequency_hz", 20_000, "must be at most 11025; got 20000"),
        (
            "corpora.synthetic_read.exclude",
            {"fixations_under_ms": 80, "fixations_over_ms": 50},
            "fixations_over_ms must be at least 80.0; got 50",
        ),
        ("corpora.synthetic_read", {"format": "tables"}, "synthetic_read.folder is required"),
        ("precision", "fp16", "precision must be 'auto', 'fp32' or 'bf16'; got 'fp16'"),
        ("study", "a; b", "study: a name must match .*; got 'a; b'"),
        ("corpora.synthetic_read.scenes", "with_clip", "scenes must be a list"),
        ("experiments.plm_as", None, "plm_as must be a mapping"),
    ],
)
def test_invalid_params_error_names_setting(dotted_key, value, message):
    values = load_study_params("sample", ROOT)
    set_nested_value(values, dotted_key, value)
    with pytest.raises(AskanceError, match=message):
        parse_params(values, "params.yaml")


@pytest.fixture
def plugin_values(monkeypatch):
    """The sample's params, with an experiment on an estimator that is registered for one test."""
    monkeypatch.setitem(ESTIMATORS, "forest", EstimatorSpec("forest", "unused:Forest", ("text",)))
    values = load_study_params("sample", ROOT)
    entry = {"corpus": "synthetic_read", "label": "sarcasm", "systems": ["forest:text"]}
    values["experiments"]["custom"] = {"trees": entry}
    return values | {"estimators": {"forest": {"depth": 3, "seed_offsets": [0, 5]}}}


def test_plugin_estimator_gets_settings_and_seeds(plugin_values):
    plugin_values["experiments"]["custom"]["trees"]["repeats"] = 2
    params = parse_params(plugin_values | {"seed": 10}, "params.yaml")
    [system] = params.experiments.custom["trees"].parse_systems()
    assert params.get_settings(system) == [{"depth": 3, "seed_offsets": [0, 5]}]
    assert params.get_seeds(system) == [10, 15]


def test_plugin_estimator_without_settings_gets_default_seeds(plugin_values):
    params = parse_params(plugin_values | {"seed": 42, "estimators": {}}, "params.yaml")
    system = SystemSpec.parse("forest:text")
    assert (params.get_settings(system), params.get_seeds(system)) == ([{}], [42, 100_042, 200_042])


@pytest.mark.parametrize(
    ("dotted_key", "value", "message"),
    [
        ("estimators.forrest", {}, "estimators.forrest names no estimator"),
        ("estimators.fusion", {}, "estimators.fusion names no estimator"),
        ("estimators.majority", {}, "estimators.majority names no estimator"),
        ("estimators.forest", 3, "estimators.forest must be a mapping.*; got 3"),
        ("estimators.forest.seed_offsets", 3, "forest.*seed_offsets must list integers; got 3"),
        ("estimators.forest.seed_offsets", [0.5], r"forest.*must list integers; got \[0.5\]"),
        ("estimators.forest.seed_offsets", [], r"forest.*distinct numbers from 0; got \[\]"),
        ("estimators.forest.seed_offsets", [1, 1], r"forest.*distinct .*; got \[1, 1\]"),
        ("estimators.forest.seed_offsets", [-1], r"forest.*numbers from 0; got \[-1\]"),
        ("experiments.custom.trees.repeats", 3, "trees asks for 3 .*forest.seed_offsets has 2"),
        ("experiments.custom.trees.systems", ["forrest"], "no registered estimator.* forest"),
        ("experiments.custom.trees.systems", ["forest:gaze"], "then any of text"),
        ("experiments.custom.trees.systems", ["svm"], "belongs under experiments.classical"),
        ("experiments.custom.trees.corpus", "etsa2", "'etsa2' is not one of the corpora"),
        ("experiments.plm_as.synthetic_sarcasm.systems", ["forest:text"], "under .*custom"),
    ],
)
def test_invalid_plugin_params_error_names_setting(plugin_values, dotted_key, value, message):
    set_nested_value(plugin_values, dotted_key, value)
    with pytest.raises(AskanceError, match=message):
        parse_params(plugin_values, "params.yaml")


@pytest.mark.parametrize("precision", ["auto", "fp32", "bf16"])
def test_valid_precision_is_accepted(precision):
    values = load_study_params("sample", ROOT) | {"precision": precision}
    assert parse_params(values, "params.yaml").precision == precision


@dataclass(frozen=True, kw_only=True)
class PluginSettings(models.PlmAsSettings):
    epochs: int = 3


@pytest.mark.parametrize(
    "cls",
    [
        models.GazePredictorSettings,
        models.FusionSettings,
        models.ClassicalSettings,
        models.PlmAsSettings,
        models.GeneratorSettings,
        models.GazeEncoderSettings,
        PluginSettings,
    ],
)
def test_overridden_defaults_inherit_constraints(cls):
    values = {"epochs": 0, "patience": 0, "batch_size": 0, "learning_rate": 0}
    values |= {"weight_decay": -1, "warmup": 1, "dropout": 1}
    with pytest.raises(AskanceError) as error:
        parse_settings(cls, values)
    assert re.findall(r"(\w+) must be", str(error.value)) == list(values)
    assert parse_settings(cls, dump_settings(cls())) == cls()


def test_parse_settings_validates_single_section():
    assert parse_settings(AudioSettings, {"mel_unit": "power"}) == AudioSettings(mel_unit="power")
    with pytest.raises(AskanceError, match=r"^max_frequency_hz must be at least 2000; got 5$"):
        parse_settings(AudioSettings, {"max_frequency_hz": 5})
    with pytest.raises(AskanceError, match=r"^layers has no effect without an encoder"):
        parse_settings(AudioSettings, {"layers": [2]})


def test_exponent_notation_parses_as_number(project):
    path = project / "params.yaml"
    path.write_text(path.read_text().replace("learning_rate: 0.0005", "learning_rate: 2e-5"))
    assert read_yaml(path)["gaze_predictor"]["learning_rate"] == 0.00002


def test_study_round_trip_preserves_every_byte(project):
    before = (project / "params.yaml").read_text()
    apply_study("public", project)
    assert load_param_values(project) == load_study_params("public", ROOT)
    comments = re.findall("#.*", before)
    assert len(comments) > 5
    assert re.findall("#.*", (project / "params.yaml").read_text()) == comments
    apply_study("sample", project)
    assert (project / "params.yaml").read_text() == before


def test_study_switch_writes_valid_yaml_for_emptied_mapping(project):
    (project / "studies/bare.yaml").write_text(
        "corpora: {mine: {format: tables, folder: lab, gaze_from: mine}}"
    )
    apply_study("bare", project)
    assert read_yaml(project / "params.yaml") == load_study_params("bare", project)


def test_study_switch_discards_edits_only_if_forced(project):
    edit_params(project, {"seed": 200, "corpora.synthetic_read.scenes": ["train_1"]})
    before = (project / "params.yaml").read_text()
    with pytest.raises(AskanceError, match=r"(?s)seed: 200.*scenes.*--force"):
        apply_study("public", project)
    assert (project / "params.yaml").read_text() == before
    edit_params(project, {"fusion.misspelt": 1})
    apply_study("public", project, force=True)
    assert load_param_values(project) == load_study_params("public", ROOT)


@pytest.mark.parametrize(
    "changes",
    [{"study": "my_run"}, {"experiments.plm_as": None}, {"corpora": None}, {"fusion": [1]}, None],
)
def test_forced_study_switch_repairs_invalid_params(project, changes):
    edit_params(project, changes) if changes else (project / "params.yaml").write_text("")
    apply_study("sample", project, force=True)
    assert read_yaml(project / "params.yaml") == load_study_params("sample", ROOT)


def test_apply_study_restores_key_required_by_dvc(project):
    path = project / "params.yaml"
    path.write_text(re.sub(r"device: .*\n", "", path.read_text()))
    apply_study("sample", project)
    assert read_yaml(path)["device"] == "auto"


def test_study_switch_preserves_user_corpora_with_dependencies(project):
    apply_study("public", project)
    experiment = {"corpus": "mine", "label": "sarcasm", "systems": ["fusion:text"]}
    entry = {"format": "tables", "folder": "lab", "gaze_from": "etsa2"}
    edit_params(project, {"corpora.mine": entry, "experiments.fusion.mine": experiment})
    apply_study("sample", project)
    params = load_param_values(project)
    assert set(params["corpora"]) == {"synthetic_read", "synthetic_filmed", "mine", "etsa2"}
    assert params["experiments"]["fusion"]["mine"].items() >= experiment.items()


def test_unknown_study_error_lists_valid_names(project):
    with pytest.raises(AskanceError, match="public, sample"):
        apply_study("pubic", project)


def test_unknown_format_error_lists_valid_names():
    params = load_study_params("sample", ROOT)
    params["corpora"]["synthetic_read"]["format"] = "etsa3"
    params["corpora"]["synthetic_read"].pop("gaze")
    with pytest.raises(AskanceError, match=r"no format 'etsa3'\. Choose from copco, etsa1, etsa2"):
        validate_required_files(parse_params(params, ROOT))


def test_references_remove_or_shuffle_gaze():
    system = "fusion:text+video+predicted_gaze"
    assert get_references(system) == References("fusion:text+video", (system + "@shuffled_gaze",))
    assert get_references("fusion:gaze@d2").without_gaze == "length@d2"
    assert get_references("cnn:text+gaze@split") == References(
        "cnn:text@split", ("cnn:text+gaze@split@shuffled_gaze",)
    )
    assert get_references("plm_as@from_a").controls[0] == "plm_as:random_words@from_a"
    assert [get_references(name) for name in ("fusion:text", system + "@shuffled_gaze")] == [
        None,
        None,
    ]
