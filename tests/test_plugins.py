"""Registering, running, exporting and loading a plugin's estimator."""

import json
import sys
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.neighbors import KNeighborsClassifier

import askance
from askance import AskanceError, Estimator, EstimatorSpec, ModelState, register_estimator
from askance.core.config.loading import parse_params
from askance.core.plugins import load_plugins
from askance.core.registry import ESTIMATORS
from askance.core.system import References, SystemSpec, get_references
from askance.inference.export import export_model
from tests.helpers import ROOT, run_command
from tests.systems import CORPUS, PARAMS, SARCASTIC, compute_f1_by_system, predict_systems

WORDS_SPEC = EstimatorSpec("words", f"{__name__}:WordCountClassifier", exportable=True)
PROCESS_STATE_SCRIPT = """
import gc, json, os, sys

# These libraries set environment variables when they are imported.
import numpy, sklearn, torch, torch._dynamo
from transformers import logging

def get_state():
    return {
        "threads": [torch.get_num_threads(), torch.get_num_interop_threads()],
        "torch_rng": torch.get_rng_state().tolist(),
        "numpy_rng": [numpy.asarray(value).tolist() for value in numpy.random.get_state()],
        "logging": [logging.get_verbosity(), logging.is_progress_bar_enabled()],
        "gc": [gc.get_threshold(), gc.isenabled()],
        **os.environ,
    }

def record_changes(step):
    actual = get_state()
    changes[step] = [key for key in expected | actual if actual.get(key) != expected.get(key)]

torch.set_num_threads(2)
expected, changes = get_state(), {}
import askance
[getattr(askance, name) for name in askance.__all__]
record_changes("import")
models = [askance.load(directory, device="cpu") for directory in sys.argv[1:]]
record_changes("load")
for model in models:
    model.predict("Oh, great.")
record_changes("predict")
print(json.dumps(changes))
"""


class NeighborsClassifier(askance.SklearnEstimator):
    def build_model(self, seed):
        return KNeighborsClassifier(self.settings["neighbors"])


class WordCountClassifier(Estimator):
    """Its state uses keys that `model.json` also has at the top level."""

    METADATA = (("classes", 7), ("seed", "abc"), ("system", None), ("temperature", 0))

    def fit(self, training_set, seed):
        weights = training_set.class_probabilities / training_set.class_sizes
        self.means = training_set.samples.word_counts @ weights
        return self

    def predict_logits(self, samples):
        return -self.settings["scale"] * abs(samples.word_counts[:, None] - self.means)

    def get_state(self):
        return ModelState(dict(self.METADATA), {"classes": self.means})

    def load_state(self, state):
        assert state.metadata == dict(self.METADATA)
        self.means = state.arrays["classes"]


@pytest.fixture(scope="module")
def model_directory(tmp_path_factory, fp32):
    """Export the estimator `words`, which is unregistered afterwards."""
    root, corpus_directory = tmp_path_factory.mktemp("project"), str(ROOT / "data/sample/read")
    values = {
        "study": "mine",
        "corpora": {"read": {"format": "tables", "folder": corpus_directory, "gaze_from": "read"}},
        "estimators": {"words": {"scale": 0.3}},
        "exports": {"words": {"corpus": "read", "label": "sarcasm", "system": "words"}},
        "folds": {"count": 3},
        "compare": {"resamples": 100},
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        patch.setenv("ASKANCE_CACHE", str(root / "cache"))
        patch.setitem(ESTIMATORS, "words", WORDS_SPEC)
        params = parse_params(values, "params.yaml")
        for stage in ("prepare", "folds", "gaze"):
            import_module(f"stages.{stage}").main(params, "read")
        export_model(params, "words", fp32)
    return root / "models/mine/words"


@pytest.fixture
def _install_plugin(tmp_path, monkeypatch):
    """Put a distribution that registers `words` on `sys.path`."""
    metadata_directory = tmp_path / "words_plugin-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: words-plugin\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text("[askance.plugins]\nwords = words_plugin")
    (tmp_path / "words_plugin.py").write_text(
        f"import askance, {__name__}\naskance.register_estimator({__name__}.WORDS_SPEC)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.chdir(tmp_path)
    yield
    sys.modules.pop("words_plugin", None)


def test_gaze_plugin_has_references_and_shuffled_control(fp32):
    register_estimator(EstimatorSpec("knn", NeighborsClassifier, modalities=("text", "gaze")))
    assert get_references("knn:text+gaze") == References(
        "knn:text", ("knn:text+gaze@shuffled_gaze",)
    )
    assert get_references("knn:gaze@d2") == References("length@d2", ("knn:gaze@d2@shuffled_gaze",))
    assert get_references("knn:text") is None
    with pytest.raises(ValueError, match="no gaze to shuffle"):
        SystemSpec.parse("knn:text@shuffled_gaze")

    fixations = CORPUS.fixations.copy()
    fixations.loc[fixations["item"].isin(CORPUS.items["id"][SARCASTIC]), "duration_ms"] *= 5
    predictions = predict_systems(
        fp32,
        "knn:gaze",
        "knn:gaze@shuffled_gaze",
        corpus=replace(CORPUS, fixations=fixations),
        params=replace(PARAMS, estimators={"knn": {"neighbors": 5, "seed_offsets": [0]}}),
    )
    scores = compute_f1_by_system(predictions)
    assert scores["knn:gaze"] > 90
    assert scores["knn:gaze@shuffled_gaze"] < 70


def test_exported_plugin_round_trips_colliding_state_keys(model_directory):
    register_estimator(WORDS_SPEC)
    model = askance.load(model_directory, device="cpu")
    predictions = model.predict(["Oh, great.", "so " * 12])

    word_counts = CORPUS.items["words"].map(len)
    means = [word_counts[~SARCASTIC].mean(), word_counts[SARCASTIC].mean()]
    logits = -0.3 * abs(np.array([[2], [12]]) - means) / model.metadata["temperature"]
    assert model.classes == ["not_sarcastic", "sarcastic"]
    assert isinstance(model.metadata["seed"], int)
    actual = [list(prediction["probabilities"].values()) for prediction in predictions]
    assert actual == pytest.approx(softmax(logits, axis=1))


def test_load_rejects_unregistered_estimator(model_directory):
    with pytest.raises(AskanceError, match=r"'words' names no registered .* import its plugin"):
        askance.load(model_directory)


@pytest.mark.usefixtures("_install_plugin")
def test_load_plugins_imports_entry_points():
    assert "words" not in ESTIMATORS
    load_plugins()
    load_plugins()  # a second call must not register it again
    assert ESTIMATORS["words"] is WORDS_SPEC


@pytest.mark.usefixtures("_install_plugin")
def test_load_imports_entry_points(model_directory):
    assert "words" not in ESTIMATORS
    assert len(askance.load(model_directory, device="cpu").predict("Oh, great.")) == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "fusion"}, "'fusion' is already registered"),
        ({"name": "my:model"}, "must be letters, digits and _"),
        ({"modalities": ("eeg",)}, r"modalities must be among .* got \('eeg',\)"),
        ({"group": "fusion"}, "cannot set group or settings_keys"),
        ({"settings_keys": ("fusion",)}, "cannot set group or settings_keys"),
    ],
)
def test_register_estimator_rejects_invalid_spec(fields, message):
    expected = ESTIMATORS.copy()
    with pytest.raises(AskanceError, match=message):
        register_estimator(replace(WORDS_SPEC, **fields))
    assert expected == ESTIMATORS


def test_unknown_input_name_is_rejected():
    register_estimator(replace(WORDS_SPEC, get_inputs=lambda _: ["text", "labels"]))
    with pytest.raises(ValueError, match=r"declares the inputs \['labels'\]\. Choose from text"):
        SystemSpec.parse("words")


@pytest.mark.slow
def test_import_load_and_predict_preserve_process_state():
    directories = [ROOT / "tests/fixtures/format_1" / name for name in ("multitask", "gaze")]
    run = run_command(sys.executable, "-c", PROCESS_STATE_SCRIPT, *directories)
    assert json.loads(run.stdout) == {"import": [], "load": [], "predict": []}


@pytest.mark.parametrize("recorded_input", ["scanpaths", "fixations"])
def test_hidden_fixations_do_not_reach_plugin_that_imputes_gaze(fp32, recorded_input):
    options = {"modalities": ("gaze",), "get_inputs": lambda _: ["gaze", recorded_input]}
    register_estimator(EstimatorSpec("both", NeighborsClassifier, **options))
    with pytest.raises(AskanceError, match="both:gaze@d1 needs gaze for every item"):
        predict_systems(fp32, "both:gaze@d1", recorded_items=30)


def test_system_cannot_be_its_own_reference():
    options = {"modalities": ("text",), "get_inputs": lambda _: ["text", "scanpaths"]}
    register_estimator(EstimatorSpec("circular", NeighborsClassifier, **options))
    with pytest.raises(ValueError, match="no reference without gaze"):
        SystemSpec.parse("circular:text")


def test_wildcard_expands_only_to_valid_variants():
    options = {"modalities": ("text", "gaze"), "variants": (("text",), ("text", "gaze"))}
    register_estimator(EstimatorSpec("limited", NeighborsClassifier, **options))
    systems = SystemSpec.parse("limited:*").expand_wildcard(("text", "gaze"))
    assert list(map(str, systems)) == ["limited:text", "limited:text+gaze"]


def test_scikit_learn_class_is_rejected_as_target(fp32):
    register_estimator(EstimatorSpec("bare", KNeighborsClassifier))
    with pytest.raises(AskanceError, match="must subclass Estimator or SklearnEstimator"):
        predict_systems(fp32, "bare")


def test_import_error_names_plugin_file_and_line(tmp_path):
    (tmp_path / "plugins").mkdir()
    (tmp_path / "plugins/broken.py").write_text("\nopen('lexicon.txt')\n")
    (tmp_path / "params.yaml").write_text("study: test")
    stderr = run_command("askance", "scores", cwd=tmp_path, check=False).stderr
    assert 'broken.py", line 2' in stderr
    assert "lexicon.txt" in stderr
    assert "Traceback" not in stderr


@pytest.mark.slow
def test_cache_key_covers_module_that_registers_estimator(tmp_path):
    (tmp_path / "wrapper.py").write_text(
        "import askance\n"
        "def register(build):\n"
        "    class Wrapped(askance.SklearnEstimator):\n"
        "        build_model = staticmethod(build)\n"
        "    askance.register_estimator(askance.EstimatorSpec('tree', Wrapped, ('gaze',)))\n"
    )
    script = """
from sklearn.tree import DecisionTreeClassifier
from askance.core.runtime import Runtime
from tests.systems import compute_f1, predict_systems
import wrapper
wrapper.register(lambda seed: DecisionTreeClassifier(max_depth={}, random_state=seed))
print(compute_f1(predict_systems(Runtime.select("cpu"), "tree:gaze")))
"""
    scores = set()
    for depth in (1, 9):
        (tmp_path / "tree.py").write_text(script.format(depth))
        scores.add(run_command(sys.executable, tmp_path / "tree.py", PYTHONPATH=ROOT).stdout)
    assert len(scores) == 2
