"""The estimator interface, as a plugin uses it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from askance import AskanceError, Estimator, EstimatorSpec, ModelState, register_estimator
from askance.core.cache import compute_fingerprint
from askance.core.registry import ESTIMATORS, MODALITIES
from askance.core.system import SystemSpec
from askance.core.tables import assign_responses
from askance.data.recording_format import FIELDS, get_format_column
from askance.evaluation import splitters
from askance.evaluation.splitters import build_folds
from askance.models.factory import PipelineFactory
from askance.testing import check_estimator
from tests.helpers import NLI_MODEL, TINY_BERT, assign_three_folds, corrupt_items
from tests.systems import CORPUS, PARAMS, build_pipeline, build_store

ITEMS, READERS = CORPUS.items[:48], CORPUS.fixations["reader"].unique()[:3]
IDS, INDICES = ITEMS["id"], np.arange(len(ITEMS))
ANNOTATED = replace(
    CORPUS,
    fixations=CORPUS.fixations.query("item in @IDS and reader in @READERS").reset_index(drop=True),
    items=ITEMS.assign(
        group=[f"g{index % 3}" for index in INDICES],
        split=np.where(INDICES % 4, "train", "test"),
        utterance_clip="clip.mp4",
        **{get_format_column("utterance", field): 1.0 + INDICES % 2 for field in FIELDS},
    ),
)
FOLDS = assign_three_folds(ANNOTATED)
UNRECORDED_INPUTS = ("text", "audio", "video", "context", "recording_format", "predicted_gaze")
PROTOCOLS = ("", "@d1", "@d2", "@d3", "@split", "@given_split", "@unseen_reader", "@unseen_group")
SMALL_SETTINGS = {
    "fusion": {"epochs": 2, "shared_size": 16, "projection_size": 8},
    "gaze_predictor": {"model": "ridge"},
    "plm_as": {"encoder": TINY_BERT, "epochs": 1, "trained_layers": 1},
    "classical": {"embeddings": TINY_BERT, "epochs": 1},
    "best": {"encoders": [], "judges": []},
}
NLI_SETTINGS = {"encoders": [], "judges": [NLI_MODEL], "hypotheses": {"check": {"a": "It is."}}}
CHECKED_SYSTEMS = (
    *("majority", "length", "speaker", "reader", "naive_bayes", "svm", "mlp", "cnn:text+gaze"),
    "probe:text+gaze",
    *("fusion:text+gaze+predicted_gaze", "best", "zero_shot", "text_only", "plm_as", "multitask"),
)
EXEMPT_ESTIMATORS = {"recording_format"}  # it needs clips, and check_estimator's corpus has none


def hash_reachable(value, path):
    """Yield the path and hash of each value in the containers and attributes of `value`."""
    if isinstance(value, pd.DataFrame):
        yield path, compute_fingerprint(value.to_json())
    elif isinstance(value, np.ndarray):
        yield path, compute_fingerprint(value.tolist())
    elif isinstance(value, dict | list | tuple):
        for key, entry in value.items() if isinstance(value, dict) else enumerate(value):
            yield from hash_reachable(entry, f"{path}.{key}")
    elif type(value).__module__.startswith("askance"):
        yield from hash_reachable(vars(value), path)
    elif isinstance(value, str | int | float):
        yield path, value


class SpyClassifier(Estimator):
    """Records what each method receives."""

    def record_arguments(self, method, argument):
        self.received.update(hash_reachable([argument, self.context, self.settings], method))

    def prepare_inputs(self, samples):
        self.record_arguments("prepare_inputs", samples)
        return samples

    def tune_settings(self, get_training_set, seed):
        self.record_arguments("tune_settings", get_training_set())

    def fit(self, training_set, seed):
        self.record_arguments("fit", training_set)
        return self

    def predict_logits(self, samples):
        self.record_arguments("predict_logits", samples)
        return np.zeros((len(samples.rows if self.output_level == "row" else samples.items), 2))


def record_inputs(runtime, system, corpus, is_by_reader):
    """Return the hashes of what the spy receives in the first fold, and that fold."""
    if is_by_reader:
        responses = corpus.trials.merge(corpus.items, left_on="item", right_on="id")
        responses = responses.assign(answer=responses["label:sarcasm"])
        items = assign_responses(corpus.items.drop(columns="label:sarcasm"), "sarcasm", responses)
        corpus = replace(corpus, items=items)
    SpyClassifier.received = {}
    store = build_store(corpus, folds=FOLDS)
    if source := system.protocol.source:
        items = ANNOTATED.items.assign(text=ANNOTATED.items["text"] + " too")
        tables = build_store(replace(ANNOTATED, items=items), folds=FOLDS).tables
        tables = {(source, name): table for (_, name), table in tables.items()}
        store = replace(store, source=source, tables=store.tables | tables)
    task = store.load_task("toy", "sarcasm")
    pipeline = PipelineFactory(PARAMS, store, task, runtime).build_pipeline(system)
    fold = build_folds(task, PARAMS.folds, system.protocol, system.protocol.subset and 24)[0]
    estimator, training_set, samples = pipeline.prepare_fit(fold.split, pipeline.seeds[0])
    estimator.fit(training_set, pipeline.seeds[0]).predict_logits(samples)
    return SpyClassifier.received, fold


@pytest.mark.parametrize(
    ("inputs", "suffix", "is_by_reader"),
    [
        *((UNRECORDED_INPUTS, suffix, False) for suffix in (*PROTOCOLS, "@shuffled_gaze")),
        # These protocols change an item's rows, which hold the labels of a task by reader.
        *((UNRECORDED_INPUTS, suffix, True) for suffix in ("@d1", "@unseen_reader")),
        *(((name,), "", False) for name in ("text", "mean_gaze", "generated", "speaker")),
        (("text", "predicted_gaze"), "@from_other", False),
        ((*MODALITIES, "scanpaths", "fixations", "reader"), "", True),
        ((*MODALITIES, "scanpaths", "fixations"), "@unseen_reader", False),
        (("gaze",), "@d1", False),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, tuple) else None,
)
def test_estimator_inputs_are_independent_of_hidden_data(
    fp32, monkeypatch, inputs, suffix, is_by_reader
):
    # Without stratification, changed labels leave the same items in each split.
    sample = splitters.sample_stratified
    monkeypatch.setattr(
        splitters, "sample_stratified", lambda items, *rest: sample(items[["id"]], *rest)
    )
    register_estimator(EstimatorSpec("spy", SpyClassifier, get_inputs=lambda _: inputs))
    system = SystemSpec.parse(f"spy{suffix}")
    expected, fold = record_inputs(fp32, system, ANNOTATED, is_by_reader)

    test_ids = fold.split.samples.items["id"][~fold.split.training_mask]
    corrupted = corrupt_items(ANNOTATED, test_ids)
    renamed = {name: ANNOTATED.items[name] + "x" for name in {"speaker", "group"} - {*inputs}}
    fixations = (corrupted if system.uses_gaze else corrupt_items(ANNOTATED, IDS)).fixations
    corrupted = replace(
        corrupted,
        items=corrupted.items.assign(**renamed),
        fixations=ANNOTATED.fixations if system.reads_recorded_gaze else fixations,
    )
    actual, _ = record_inputs(fp32, system, corrupted, is_by_reader)

    methods = {path.partition(".")[0] for path in actual}
    assert methods == {"prepare_inputs", "tune_settings", "fit", "predict_logits"}
    assert [path for path in expected | actual if actual.get(path) != expected.get(path)] == []


@pytest.mark.parametrize("suffix", ["", "@shuffled_gaze"])
def test_estimator_items_have_no_fold_or_part(fp32, suffix):
    """`fold` and `part` derive from an item's rank in the order of its labels."""
    columns = set()

    class ColumnSpy(SpyClassifier):
        def record_arguments(self, method, argument):
            columns.update(getattr(argument, "samples", argument).items)

    register_estimator(EstimatorSpec("spy", ColumnSpy, get_inputs=lambda _: ["gaze"]))
    pipeline, folds = build_pipeline(fp32, f"spy{suffix}")
    pipeline.fit_predict(folds[0].split, pipeline.seeds[0])
    assert "id" in columns
    assert not columns & {"fold", "part"}


def test_every_registered_estimator_is_checked():
    checked = {SystemSpec.parse(name).model for name in CHECKED_SYSTEMS}
    assert checked | EXEMPT_ESTIMATORS == set(ESTIMATORS)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name == "zero_shot"))
        for name in CHECKED_SYSTEMS
    ],
)
def test_builtin_passes_check_estimator(name):
    check_estimator(name, SMALL_SETTINGS | ({"best": NLI_SETTINGS} if name == "zero_shot" else {}))


class CentroidClassifier(Estimator):
    """Passes every check. Each subclass adds one fault."""

    def fit(self, training_set, seed):
        weights = training_set.class_probabilities / training_set.class_sizes
        self.centroids = training_set.samples.item_features["text"].T @ weights
        self.bias = np.random.default_rng(seed).normal(size=2)
        return self

    def predict_logits(self, samples):
        return samples.item_features["text"] @ self.centroids + self.bias

    def get_state(self):
        return ModelState({"bias": self.bias.tolist()}, {"centroids": self.centroids})

    def load_state(self, state):
        self.bias, self.centroids = state.metadata["bias"], state.arrays["centroids"]


def standardize_text(samples):
    vectors = samples.item_features["text"]
    return samples.add_item_features(text=(vectors - vectors.mean(axis=0)) / vectors.std(axis=0))


class WrongShapeClassifier(CentroidClassifier):
    def predict_logits(self, samples):
        return super().predict_logits(samples)[:, :1]


class NanClassifier(CentroidClassifier):
    def predict_logits(self, samples):
        logits = super().predict_logits(samples)
        logits[-1, 0] = np.nan
        return logits


class UnseededClassifier(CentroidClassifier):
    def fit(self, training_set, seed):
        return super().fit(training_set, None)


class BatchScalingClassifier(CentroidClassifier):
    def predict_logits(self, samples):
        return super().predict_logits(standardize_text(samples))


class CorpusScalingClassifier(CentroidClassifier):
    def prepare_inputs(self, samples):
        return standardize_text(samples)


class LossyStateClassifier(CentroidClassifier):
    def get_state(self):
        return super().get_state().with_metadata(bias=[0, 0])


def test_check_estimator_accepts_correct_plugin():
    register_estimator(EstimatorSpec("plugin", CentroidClassifier, ("text",), exportable=True))
    check_estimator("plugin:text")


@pytest.mark.parametrize(
    ("estimator_class", "error", "message"),
    [
        (WrongShapeClassifier, AskanceError, r"must return the shape \(\d+, 2\)"),
        (NanClassifier, AskanceError, "must have a finite maximum; got nan"),
        (UnseededClassifier, AssertionError, "two fits with one seed differ"),
        (BatchScalingClassifier, AssertionError, "depend on other test items"),
        (CorpusScalingClassifier, AssertionError, "depend on other test items"),
        (LossyStateClassifier, AssertionError, "the loaded model differs"),
    ],
)
def test_check_estimator_rejects_faulty_plugin(estimator_class, error, message):
    register_estimator(EstimatorSpec("plugin", estimator_class, ("text",), exportable=True))
    with pytest.raises(error, match=message):
        check_estimator("plugin:text")
