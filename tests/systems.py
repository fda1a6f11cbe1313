"""Small versions of every system, run on the sample corpus by the code that the stages run."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np

from askance.core.config.corpora import CorpusEntry
from askance.core.config.evaluation import FoldSettings
from askance.core.config.experiments import Experiment
from askance.core.config.models import (
    BestSettings,
    ClassicalSettings,
    FusionSettings,
    GazePredictorSettings,
    GeneratorSettings,
    PlmAsSettings,
)
from askance.core.config.params import GazeSettings, Params
from askance.core.registry import FEATURE_MODALITIES, MODALITIES
from askance.core.system import SystemSpec
from askance.data.memory_store import MemoryStore
from askance.evaluation.experiment import evaluate_systems
from askance.evaluation.metrics import build_classification_scorer
from askance.evaluation.splitters import build_folds
from askance.models.factory import PipelineFactory
from tests.helpers import TINY_BERT, assign_three_folds, build_feature_table, read_sample_corpus

CORPUS = read_sample_corpus()
FOLDS, THREE_FOLDS = assign_three_folds(CORPUS), FoldSettings(count=3)
IDS = CORPUS.items["id"]
IN_FIRST_FOLD = (FOLDS["fold"] == 0).to_numpy()
SARCASTIC = (CORPUS.items["label:sarcasm"] == "sarcastic").to_numpy()
NOISE = np.random.default_rng(0).normal(size=(len(IDS), 12)).astype(np.float32)
ALL = "fusion:" + "+".join(MODALITIES)
PARAMS = Params(
    study="test",
    corpora={"toy": CorpusEntry(format="tables", folder=".", gaze_from="toy")},
    folds=THREE_FOLDS,
    gaze=GazeSettings(select=5),
    gaze_predictor=GazePredictorSettings(
        model="ridge", seed_offsets=(0,), hidden_sizes=(32,), epochs=3
    ),
    fusion=FusionSettings(
        seed_offsets=(0,), shared_size=16, projection_size=8, epochs=2, patience=1, batch_size=32
    ),
    classical=ClassicalSettings(embeddings=TINY_BERT, seed_offsets=(0,), filters=8, epochs=2),
    plm_as=PlmAsSettings(
        encoder=TINY_BERT, seed_offsets=(0,), trained_layers=1, epochs=1, learning_rate=0.003
    ),
    generator=GeneratorSettings(
        corpora=("toy",), encoder=TINY_BERT, hidden_size=16, samples=2, epochs=1, batch_size=32
    ),
    best=BestSettings(seed_offsets=(0,), encoders=(), judges=()),
)


def build_store(corpus=CORPUS, vectors=NOISE, folds=FOLDS, **tables):
    """Return a store of `corpus` as "toy". `vectors` follow IDS, and `tables` replace its own."""
    features = build_feature_table(IDS, vectors, ("utterance", "context"))
    tables = dict.fromkeys((*FEATURE_MODALITIES, "predicted_gaze"), features) | tables
    return MemoryStore.from_corpus("toy", corpus, folds).add_tables("toy", tables)


def override_params(section, params=PARAMS, **settings):
    """Return `params` with other `settings` in `section`."""
    return replace(params, **{section: replace(getattr(params, section), **settings)})


def build_pipeline(runtime, name, store=None, params=PARAMS, label="sarcasm", **options):
    """Return the pipeline of the system `name`, and its folds under `options`."""
    store, system = store or build_store(), SystemSpec.parse(name)
    task = store.load_task("toy", label)
    pipeline = PipelineFactory(params, store, task, runtime).build_pipeline(system)
    return pipeline, build_folds(task, params.folds, system.protocol, **options)


def run_systems(
    runtime,
    *names,
    corpus=CORPUS,
    vectors=NOISE,
    label="sarcasm",
    store=None,
    params=PARAMS,
    with_baselines=True,
    **options,
):
    """Cross-validate `names`. Each option is a field of the entry, or of the first's settings."""
    fields = {key: options.pop(key) for key in ("recorded_items", "test_share") if key in options}
    entry = Experiment(corpus="toy", label=label, systems=names, **fields)
    if options:
        params = override_params(SystemSpec.parse(names[0]).spec.group, params, **options)
    return evaluate_systems(
        params, entry, store or build_store(corpus, vectors), runtime, with_baselines=with_baselines
    )[0]


def predict_systems(*arguments, **options):
    """Return the predictions of `run_systems`, without the baselines or calibration."""
    with patch("askance.evaluation.cross_validation.estimate_temperature", return_value=1):
        return run_systems(*arguments, with_baselines=False, **options).predictions


def compute_f1(predictions):
    return build_classification_scorer(predictions).summarize_scores()["macro_f1"]


def compute_f1_by_system(predictions):
    return {system: compute_f1(rows) for system, rows in predictions.groupby("system")}
